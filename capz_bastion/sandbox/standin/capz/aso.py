"""Which Azure resource each of a namespace's ASO objects stands for.

CAPZ builds groups, vnets, subnets, NAT gateways and Bastion hosts through Azure Service Operator.
It names an object after its resource alone, and uses one that another cluster owns as it is.
"""

import re

from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER
from capz_bastion.sandbox.standin.objects import Json, dig, name_of
from capz_bastion.sandbox.standin.world import AsoObject, World


def resolve(world: World, azure_cluster: Json, resource_id: str) -> str:
    """The ID of what the resource's object stands for. If there is none, the cluster makes it."""
    *_, parent, kind, name = resource_id.lower().split("/")
    if kind == "subnets":
        name = f"{parent}-{name}"
    key = world.namespace, kind, re.sub(r"[^a-z0-9-]+", "-", name).strip("-")
    ours = AsoObject(name_of(azure_cluster), azure_cluster["metadata"]["uid"], resource_id)
    held = world.aso_objects.get(key)
    # An object goes with its owner. Reading the owner brings another pass when that happens.
    if held and held.uid != ours.uid:
        owner = world.get(AZURE_CLUSTER, held.owner)
        if dig(owner, "metadata", "uid") == held.uid:
            return held.resource_id
    world.aso_objects[key] = ours
    return resource_id
