"""One reconcile pass: read the live state, ask the planner, execute its plan and write status.

The controller calls `reconciler` for one cluster at a time. That keeps the `spec_copy` up to date,
runs `bastion` for each Bastion, and then updates the `grants`. Start reading at `bastion`.

`observe` answers the planner's queries. `executor` runs steps in the background, and `apply`
turns one step into one request. `reader` gives commands the same reads without any write.
"""
