"""The stand-in for Cluster API: ownership, Machines, rollouts and the order of deletion."""
