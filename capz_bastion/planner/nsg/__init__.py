"""Our rules in network security groups (NSGs).

A strategy describes the `rules` that it wants, and `rule_sets` turns them into steps with free
`priorities`. `grants` and `public_ssh` add the rules for grants and the control plane's SSH deny.
"""
