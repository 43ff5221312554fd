"""The library behind `collect`: one archive that explains why a machine is not a working Node.

`objects` reads what the management cluster knows, `node` what the machine itself has logged, and
`archive` writes it down. A node supplies only the text of a file, never its name or its size.
"""
