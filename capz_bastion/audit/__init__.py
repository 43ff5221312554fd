"""The `audit` command: who can reach SSH and RDP on each machine, and which machines trust a key.

It only reads. `fleet` runs the audit: for each cluster it finds the `machines` in Azure, and then
their `exposure`, `grants` and `people`, or one of their `keys`. Last it searches for `leftovers` of
deleted clusters. The result is a `report`, which `formats` renders. NSGs are evaluated by
`capz_bastion.network`, as they are for the planner.
"""
