"""The `doctor` command: why a user can't connect through the bastion, and how to fix it.

It only reads. `diagnose` runs the checks, and `report` groups their results by hop. `install`,
`policy`, `controller`, `identity`, `sets`, `conditions` and `grants` check the management cluster.
`path` follows a connection through Azure, using `hosts`, `nsgs`, `routing`, `logins` and `keys`,
and `idle` where an on-demand bastion has no host. `machines` adds what CAPZ says of a machine.
`commands` writes the suggested fixes. `standing` gives `status` a short form of the same.
"""
