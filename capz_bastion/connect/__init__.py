"""The library behind the commands that connect to machines, and those for grants.

It runs on the user's machine, and writes nothing but BastionGrants. `endpoints` and `targets` read
where to connect, `routes` chooses the hops, `ssh_config` writes them down for OpenSSH, and
`session` finds one that answers. A value from the cluster passes `sanitize` before ssh or az sees
it. `fan_out` and `remote` run commands on many machines, and `reconnect` keeps a tunnel open.

`needs` says which grant a command needs, `reuse` finds one that is open, and `grants` asks for a
new one. `entry` hands it to sessions. `local_grants` keeps the keys, and plain ssh runs `refresh`
to get the certificate.
"""
