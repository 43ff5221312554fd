"""Our Kubernetes API: the Bastion and BastionGrant resources, and what we store on them.

Specs, statuses and the inventory are pydantic models. The CRDs and docs/fields.md are generated
from those models. Everything here is a public or stored format, and every other layer builds on it.
"""
