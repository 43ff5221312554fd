"""The only code that calls Azure."""
