"""The ways to provide a bastion, each behind the `Strategy` protocol of `base`.

A strategy checks its part of the spec, adds the steps for its hosts, and returns the NSG rules
that it needs. `select` picks the strategy for a spec. Grants, the SSH deny and pruning work the
same for all of them, so `planner.planner` does those.
"""
