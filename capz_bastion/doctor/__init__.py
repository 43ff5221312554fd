"""Finding out why somebody cannot get in. `walk` takes the hops in order; each has a module."""
