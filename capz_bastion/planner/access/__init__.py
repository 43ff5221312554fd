"""Access for people: whose grant counts, the rules for grants, the CA, and the record.

These are the pure decisions. `reconcile.access` reads what they need and carries them out.
"""
