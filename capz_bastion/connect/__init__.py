"""The library behind `ssh`, `tunnel`, `ssh-config`, `targets`, `grant` and `revoke`.

It runs on the user's machine, and writes nothing but BastionGrants. `endpoints` and `targets` read
where to connect, `routes` chooses the hops, `ssh_config` writes them down for OpenSSH, and
`session` runs ssh or az. A value from the cluster passes `sanitize` before either program sees it.
"""
