"""Checking each write of ours by Azure's state before and after it, with no product code."""

from contextlib import contextmanager
from functools import cache
from ipaddress import ip_address, ip_network

from tests.integration.faults.grant_checker import GrantChecker
from tests.integration.faults.sleep_checker import SleepChecker
from tests.support.site import JUMP_VM_KINDS, STRANGER

# Addresses that a spec or a grant may name. Nothing valid ever names the last two.
SOURCES = [f"198.51.100.{number}" for number in range(1, 7)]
NEIGHBOUR = "10.1.0.9"
PROBES = (*SOURCES, STRANGER, NEIGHBOUR)

CONTROL_PLANE, JUMP, HOST = "demo-controlplane-subnet", "demo-bastion-subnet", "AzureBastionSubnet"


class WriteChecker:
    def __init__(self, site, look, clock):
        self.look, self.clock = look, clock
        self.their_objects = {
            (k, o["metadata"]["name"]) for k in (*JUMP_VM_KINDS, "Machine") for o in site.all(k)
        }
        self.our_kinds = {"Bastion", "BastionGrant", "BastionGrantRecord", "Event", *JUMP_VM_KINDS}
        self.named, self.may_reopen = set(), False
        # Whether someone has widened a rule of ours since the running plan was made.
        self.widened_unseen = False
        # Whether all memory of who created the AzureBastionSubnet may be lost. It then stays.
        self.forgot_host_subnet = False
        self.violations = []
        self.grants = GrantChecker(look, self.violations)
        self.sleep = SleepChecker(clock, self.violations)

    @contextmanager
    def checking(self, write):
        before = self.look()
        self.sleep.check_azure_write(write)
        yield
        after = self.look()
        self.grants.check_azure_write(write, before, after)
        for subnet, source in sorted(self._openings(after) - self._openings(before)):
            if self.widened_unseen and write.kind == "subnets" and subnet.endswith(write.name):
                continue  # The other writer opened it. No client could have prevented that.
            if source not in self.named and not (subnet == CONTROL_PLANE and self.may_reopen):
                self.violations.append(f"{write} opened {subnet} to {source}")
        for lost in sorted(_theirs(before) - _theirs(after)):
            self.violations.append(f"{write} deleted or changed {lost}")

    @contextmanager
    def checking_object(self, write, obj, changes=None):
        self._check_is_ours(write)
        with self.grants.checking(write, obj, changes):
            yield
        self.sleep.check_object(write, obj, changes)

    def _check_is_ours(self, write):
        ours = write.kind in self.our_kinds
        if not ours or (write.kind, write.name) in self.their_objects:
            self.violations.append(f"{write} is on an object that isn't ours")

    def _openings(self, resources):
        found = openings(resources)
        if self.forgot_host_subnet and bare_host_subnet(resources):
            return {pair for pair in found if pair[0] != HOST}
        return found


def bare_host_subnet(resources):
    """The AzureBastionSubnet, if it has neither an NSG nor anything in it to reach."""
    subnet = host_subnet(resources)
    uses = ("networkSecurityGroup", "ipConfigurations")
    return subnet if subnet and not any(map(subnet["properties"].get, uses)) else None


def host_subnet(resources):
    subnets = (subnet for r in resources for subnet in _children(r, "subnets"))
    return next((subnet for subnet in subnets if subnet.get("name") == HOST), None)


def openings(resources):
    """Who gets through to each subnet, and whom our own rules admit wherever they stand."""
    groups = {r["id"].lower(): _children(r, "securityRules") for r in resources}
    found = set()
    for subnet in (subnet for r in resources for subnet in _children(r, "subnets")):
        name, properties = subnet.get("name"), subnet.get("properties")
        if properties is None:
            continue  # Only an NSG's reference to it.
        group = properties.get("networkSecurityGroup", {}).get("id", "").lower()
        rules = sorted(groups.get(group, []), key=lambda rule: rule["properties"]["priority"])
        prefix = properties.get("addressPrefix") or properties["addressPrefixes"][0]
        target, port = str(ip_network(prefix)[4]), 443 if name == HOST else 22
        # Only a jump VM is promised to be shut to the vnet.
        for source in PROBES if name == JUMP else PROBES[:-1]:
            hits = [rule for rule in rules if _applies(rule["properties"], source, target, port)]
            allows = [rule for rule in hits if rule["properties"]["access"] == "Allow"]
            if hits[0] in allows if hits else source == NEIGHBOUR or not group:
                found.add((name, source))
            if any(map(is_our_rule, allows)):
                found.add((f"our rules for {name}", source))
    return found


def is_our_rule(rule):
    return rule["name"].startswith("capz-bastion_")


def is_tagged(resource):
    return "capz-bastion_owner" in (resource.get("tags") or {})


def _theirs(resources):
    found = set()
    for resource in (r for r in resources if not is_tagged(r)):
        found.add((resource["id"], resource["properties"].get("provisioningState") == "Deleting"))
        for rule in _children(resource, "securityRules"):
            if not is_our_rule(rule):
                # A write of the whole NSG gives every rule in it the state of that operation.
                content = dict(rule["properties"])
                is_going = content.pop("provisioningState") == "Deleting"
                found.add((rule["id"], repr(sorted(content.items())), is_going))
        for subnet in _children(resource, "subnets"):
            if "name" in subnet and subnet["name"] not in (JUMP, HOST):
                found.add((subnet["id"], repr(subnet["properties"])))
    return found


def _children(resource, collection):
    return resource["properties"].get(collection) or []


def _applies(rule, source, target, port):
    def given(name, plural):
        return rule.get(name + plural) or [rule[name]]

    spans = [text.replace("*", "0-65535").split("-") for text in given("destinationPortRange", "s")]
    return (
        rule["direction"] == "Inbound"
        and rule["protocol"] in ("Tcp", "*")
        and any(int(span[0]) <= port <= int(span[-1]) for span in spans)
        and any(_holds(prefix, source) for prefix in given("sourceAddressPrefix", "es"))
        and any(_holds(prefix, target) for prefix in given("destinationAddressPrefix", "es"))
    )


@cache
def _holds(prefix, address):
    if prefix[0].isdigit() or ":" in prefix:
        return ip_address(address) in ip_network(prefix)
    internal = address.startswith("10.")
    return {"*": True, "Internet": not internal, "VirtualNetwork": internal}.get(prefix, False)
