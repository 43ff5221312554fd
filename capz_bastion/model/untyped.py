"""Untyped readers, for the commands that don't use the views yet."""

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet


def name_of(obj: Json) -> str:
    return str(dig(obj, "metadata", "name") or "")


def labels_of(obj: Json | None) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Json | None) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def owners_of(obj: Json) -> list[Json]:
    return dig(obj, "metadata", "ownerReferences") or []


def owner_name(obj: Json, kind: str) -> str | None:
    return next((owner["name"] for owner in owners_of(obj) if owner["kind"] == kind), None)


def is_deleting(obj: Json | None) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def reference_to(obj: Json) -> Json:
    """An owner reference that neither controls its object nor blocks the owner's deletion."""
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": name_of(obj),
        "uid": obj["metadata"].get("uid", ""),
    }


def with_owners(obj: Json, wanted: list[Json]) -> list[Json]:
    """The object's owner references, followed by those of `wanted` that it lacks."""
    present = {owner["uid"] for owner in owners_of(obj)}
    return owners_of(obj) + [owner for owner in wanted if owner["uid"] not in present]


def condition_of(obj: Json | None, kind: str) -> Json:
    conditions = dig(obj, "status", "conditions") or []
    return next((found for found in conditions if found.get("type") == kind), {})


def children(resource: Json | None, collection: str) -> list[Json]:
    return dig(resource, "properties", collection) or []


def child(resource: Json | None, collection: str, name: str) -> Json | None:
    found = (item for item in children(resource, collection) if ids.same(item["name"], name))
    return next(found, None)


def link(resource: Json | None, field: str) -> str:
    """The ID that a field refers to, or ""."""
    return dig(resource, "properties", field, "id") or ""


def values(resource: Json | None, singular: str, plural: str) -> list[str]:
    """ARM has many fields twice, for one value and for a list, and fills either."""
    one = dig(resource, "properties", singular)
    return dig(resource, "properties", plural) or ([one] if one else [])


def state_of(resource: Json | None) -> str:
    return dig(resource, "properties", "provisioningState") or "Succeeded"


def is_settled(resource: Json | None) -> bool:
    return resource is not None and state_of(resource) == "Succeeded"


def is_busy(resource: Json | None) -> bool:
    return state_of(resource) not in ("Succeeded", "Failed", "Canceled")


def power_of(vm: Json | None) -> str:
    """Such as `running` or `deallocated`, or "" if Azure doesn't say."""
    statuses = dig(vm, "properties", "instanceView", "statuses") or []
    codes = (str(status.get("code")).partition("PowerState/")[2] for status in statuses)
    return next(filter(None, codes), "")


def tag(resource: Json | None, name: str) -> str | None:
    tags: dict[str, str] = dig(resource, "tags") or {}
    return next((value for key, value in tags.items() if ids.same(key, name)), None)


def owner_of(resource: Json | None) -> str | None:
    return tag(resource, marks.OWNER_TAG)


def prefixes_of(subnet: Json | None) -> list[str]:
    return values(subnet, "addressPrefix", "addressPrefixes")


def ranges_of(subnet: Json | None) -> AddressSet:
    return AddressSet.of(prefixes_of(subnet))


def space_of(vnet: Json | None) -> AddressSet:
    return AddressSet.of(dig(vnet, "properties", "addressSpace", "addressPrefixes") or [])


def reach_of(vnet: Json | None) -> AddressSet:
    """The vnet and its peers: what the VirtualNetwork tag is known to cover."""
    reach = space_of(vnet)
    for peering in children(vnet, "virtualNetworkPeerings"):
        remote = dig(peering, "properties", "remoteAddressSpace", "addressPrefixes")
        reach |= AddressSet.of(remote or [])
    return reach


def occupants_of(subnet: Json | None) -> list[str]:
    """The NICs, hosts and load balancers that have an address in a subnet."""
    return sorted({ids.top(config["id"]) for config in children(subnet, "ipConfigurations")})


def holder_of(public_ip: Json | None) -> str:
    return ids.top(link(public_ip, "ipConfiguration") or link(public_ip, "natGateway"))


def primary_config(nic: Json | None) -> Json | None:
    configs = children(nic, "ipConfigurations")
    primary = (config for config in configs if dig(config, "properties", "primary"))
    return next(primary, configs[0] if configs else None)


def private_addresses(nic: Json | None) -> list[str]:
    found = (dig(c, "properties", "privateIPAddress") for c in children(nic, "ipConfigurations"))
    return [address for address in found if address]


def has(rule: Json, field: str, *wanted: str) -> bool:
    return str(dig(rule, "properties", field)).lower() in wanted


def priority_of(rule: Json) -> int:
    return int(rule["properties"]["priority"])
