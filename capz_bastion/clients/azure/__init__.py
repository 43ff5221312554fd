"""The only code that calls Azure.

Callers get an `Arm` (client.py) from the `ArmPool` (pool.py). operations.py picks the SDK call for
a resource ID, `Arm` sends it within the rate budget, and polling.py waits for a write to finish.
"""
