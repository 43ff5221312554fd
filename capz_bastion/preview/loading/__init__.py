"""Reading a user's files into Kubernetes objects, with a file and a line for every error.

`files` reads the text, `documents` parses it, and `manifests` picks out the objects that `plan`
uses and validates them against `schemas`. `pasting` names the damage that copying does to YAML.
"""
