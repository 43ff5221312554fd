"""Planning for BastionSets. They write Bastions and nothing else.

Start at `planner`. `fleet` is what it knows of all clusters, and `membership` says which set serves
each. `changes` splits an edit into what goes out at once and what `rollout` paces. `status`
reports.
"""
