"""One reconcile pass: read the live state, ask the planner, execute its plan and write status.

The controller calls `reconciler` for one cluster at a time. That keeps the `spec_copy` up to date,
runs `bastion` for each Bastion, and then updates the `grants`. Start reading at `bastion`.

`observe` answers the planner's queries, logged in through `identity`. `metadata` saves the
inventory, `executor` runs steps in the background, `apply` turns one into a request, and `status`
reports. `sets` writes the Bastions of BastionSets, in a pass of its own. `reader`,
`suspension` and `maintenance` serve commands, not the controller.
"""
