"""The library behind `ssh`, `tunnel`, `ssh-config`, `targets` and the commands for grants.

It runs on the user's machine, and writes nothing but BastionGrants. `endpoints` and `targets` read
where to connect, `routes` chooses the hops, `ssh_config` writes them down for OpenSSH, and
`session` runs ssh or az. A value from the cluster passes `sanitize` before either program sees it.

`needs` says which grant a command needs, `reuse` finds one that is open, and `grants` asks for a
new one. `local_grants` keeps their keys, and plain ssh runs `refresh` to get the certificate.
"""
