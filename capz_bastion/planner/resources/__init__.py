"""Subnets and public IPs, which several strategies need.

Each is created, borrowed if the user named an existing one, or refused with a reason.
"""
