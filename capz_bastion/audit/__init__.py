"""Who can reach SSH and RDP across a fleet, and who trusts a key. Start at `fleet.py`."""
