"""Pure planning: a spec and what was observed go in, a plan comes out."""
