"""Access for people, within a pass: verifying names, recording, and issuing certificates.

`people` puts the parts in order. Records and keys on nodes are written in the background, so
their state outlives a pass, and closing waits for neither.
"""
