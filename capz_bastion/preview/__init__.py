"""The library behind `plan`: it runs the controller's planner and reports, but never writes.

- `offline` plans from files alone. `loading` reads them, `clusters` and `desired` find the
  clusters and bastions in them, and `assumptions` stands in for Azure and Kubernetes.
  `unknown_network` keeps guesses about a network that CAPZ doesn't build out of the result.
- `live` plans against a management cluster, after `edits` has applied any files in memory.
- Both add the plan's `effect` on `exposure` and `cost`, the `access` that people get and a
  `forecast` of the controller's status, and return a `report` for `render`.
- `sets` works out which Bastions the BastionSets would write, so that both can plan those too.
- `trust_patches` serves `trust`, which reads the same files.
"""
