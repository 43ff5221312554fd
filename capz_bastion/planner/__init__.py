"""Deciding what to do: a spec and the observed state go in, and a plan of steps comes out.

The planner has no client, clock or randomness. The controller executes its plans and the `plan`
command prints them. From the top down:

- `action` chooses between building, removing and waiting, and calls `planner` for the plan.
- `strategies` plan the hosts, `nsg` their rules, and `resources` their subnets and public IPs.
- `prune` removes what the inventory lists and the plan no longer wants.
- `builder` collects the steps, and `observed` answers questions about the live state.
"""
