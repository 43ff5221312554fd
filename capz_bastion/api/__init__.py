"""Our Kubernetes API: Bastions, their sets and grants, and what we store on them.

Specs, statuses and the inventory are pydantic models. The CRDs and docs/fields.md are generated
from them. Start at `spec`. `raw` and `meta` give typed views of JSON, on which `model` builds.
"""
