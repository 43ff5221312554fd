"""Reading Azure resources, which we keep as the JSON that ARM returns."""

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet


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


def merged(live: Json, changes: Json) -> Json:
    """A JSON merge patch: mappings merge, None removes, and anything else replaces."""
    result = dict(live)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            below = merged(live.get(key) or {}, value)
            if below or key in live:
                result[key] = below
        else:
            result[key] = value
    return result
