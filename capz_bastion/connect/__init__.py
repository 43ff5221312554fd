"""Getting in: targets, ssh configuration, tunnels and grants."""
