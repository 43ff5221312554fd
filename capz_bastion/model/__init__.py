"""Plain values that describe a cluster, with no I/O.

It holds typed views of Azure's resources and of Cluster API's and CAPZ's objects, resource IDs,
the names that we choose, address sets and SSH keys. The planner and the commands share them.
"""
