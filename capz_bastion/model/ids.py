"""Azure resource IDs. Like most names in Azure, they are compared without regard to case."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass

_SEGMENT = r"(?!\.+(?:/|$))[\w.()-]+"
_ID = re.compile(
    rf"/subscriptions/({_SEGMENT})/resourceGroups/({_SEGMENT})"
    rf"(?:/providers/(Microsoft\.\w+)/(\w+)/({_SEGMENT})((?:/{_SEGMENT})*))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ResourceGroup:
    subscription: str
    name: str

    @property
    def id(self) -> str:
        return f"/subscriptions/{self.subscription}/resourceGroups/{self.name}"

    def network(self, collection: str, name: str) -> str:
        return f"{self.id}/providers/Microsoft.Network/{collection}/{name}"

    def virtual_machine(self, name: str) -> str:
        return f"{self.id}/providers/Microsoft.Compute/virtualMachines/{name}"


def is_id(text: str) -> bool:
    """Whether the text is a well-formed ID, and so safe to use as the path of a request."""
    return bool(_ID.fullmatch(text))


def same(left: str | None, right: str | None) -> bool:
    return (left or "").lower() == (right or "").lower()


def last(resource_id: str) -> str:
    return resource_id.rsplit("/", 1)[-1]


def group_of(resource_id: str) -> ResourceGroup:
    parts = resource_id.split("/")
    return ResourceGroup(parts[2], parts[4])


def top(resource_id: str) -> str:
    """The top-level resource: a subnet's vnet, a rule's NSG, an IP configuration's NIC."""
    return "/".join(resource_id.split("/")[:9])


def type_of(resource_id: str) -> str:
    """Such as `virtualnetworks/subnets`."""
    return "/".join(resource_id.lower().split("/")[7::2])


def is_security_group(resource_id: str) -> bool:
    """Whether it is an NSG's ID, or that of a rule in one."""
    return type_of(resource_id).startswith("networksecuritygroups")


def computer_name(resource_id: str) -> str:
    """Azure names a scale set's VM by the set and its number, in six digits of base 36."""
    instance = re.search(r"(?i)ScaleSets/([^/]+)/virtualMachines/([0-9]{1,9})$", resource_id)
    if instance:
        digits, number = string.digits + string.ascii_lowercase, int(instance[2])
        return instance[1] + "".join(digits[number // 36**n % 36] for n in range(5, -1, -1))
    return last(resource_id).replace("_", "-")


def distinct(resource_ids: Iterable[str]) -> list[str]:
    return list({resource_id.lower(): resource_id for resource_id in resource_ids}.values())
