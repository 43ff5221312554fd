"""The resource types that the fake knows, and how a resource is rendered as ARM's JSON."""

from dataclasses import replace

from ..ids import ResourceId
from ..store import Resource, Store
from ..wire import ArmError, Json
from . import (
    balancers,
    bastions,
    identities,
    interfaces,
    machines,
    networks,
    private_dns,
    public_ips,
    scale_sets,
    security,
)
from .base import Kind
from .types import BASTION_IP, VM

_MODULES = (
    balancers,
    bastions,
    identities,
    interfaces,
    machines,
    networks,
    private_dns,
    public_ips,
    scale_sets,
    security,
)
_KINDS: dict[str, Kind] = {kind.type.lower(): kind for module in _MODULES for kind in module.KINDS}


def kind_of(id: ResourceId) -> Kind:
    if kind := _KINDS.get(id.type.lower()):
        return kind
    raise ArmError("InvalidResourceType", f"The fake has no resource type for {id}.", 404)


def canonical(id: ResourceId) -> ResourceId:
    """Respell the types in a path as Azure does, and leave its names alone."""
    namespace, *types = kind_of(id).type.split("/")
    if not id.group and len(id.path) > 1:
        raise ArmError("InvalidResourceId", f"{id} names no resource group.", 404)
    path = list(id.path)
    path[::2] = types
    return replace(id, namespace=namespace, path=tuple(path))


def show(store: Store, resource: Resource) -> Json:
    id, kind = resource.id, kind_of(resource.id)
    properties = {"provisioningState": resource.provisioning_state, **resource.properties}
    if not id.is_child:
        properties["vmId" if id.type == VM else "resourceGuid"] = resource.hidden["guid"]
    for collection in kind.collections:
        properties[collection] = [show(store, child) for child in resource.members(collection)]
    for back in kind.back_references:
        if holders := store.referrers(id, *back.types):
            found = [{"id": _spell(holder, shouted=back.shouted)} for holder in holders]
            properties[back.name] = found if back.many else found[0]
    return {
        "id": _spell(id),
        "name": id.name,
        "type": id.type,
        "etag": store.roots[id.root.key].etag,
        **resource.envelope,
        "properties": properties | kind.derive(store, resource),
    }


def _spell(id: ResourceId, *, shouted: bool = False) -> str:
    if id.type == BASTION_IP:  # the one collection whose IDs don't use its property's name
        id = id.root.child("bastionHostIpConfigurations", id.name)
    return id.shouted() if shouted else str(id)
