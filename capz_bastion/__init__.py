"""A safe way in to Cluster API Azure (CAPZ) clusters: a controller and a CLI.

docs/architecture.md follows one bastion from YAML to Azure, and lists the packages by layer.
"""

from capz_bastion.compat import imports as _old_names

_old_names.install()
