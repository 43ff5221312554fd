"""Previewing BastionSets with the controller's own set planner.

`sources` has the sets from files and from the API server, and `outcomes` turns their plans into a
report and into the Bastions that would stand in the end. `offline` feeds them from files, `live`
from a whole fleet, and `one_cluster` from the one cluster that `--cluster` names.
"""
