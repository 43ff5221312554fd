"""Every mistake that shows in the spec alone, found before anything is observed."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.spec import AzureBastionSpec, BastionConfig, Metadata, PublicIPSpec, SshAccess
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model import ids
from capz_bastion.model.addresses import FAMILY, AddressSet, is_world, parse_range
from capz_bastion.model.keys import parse_keys
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.nsg.rules import (
    RuleSide,
    allow_listed,
    indexed,
    ingress_rule,
    written_rules,
)
from capz_bastion.planner.resources.public_ips import dns_label
from capz_bastion.reasons import Reason

_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS}(\.{_DNS})*/)?{_WORD}")
_LABEL_VALUE = re.compile(f"({_WORD})?")
_DNS_LABEL = re.compile(r"[a-z][a-z0-9-]{1,61}[a-z0-9]")
# These decide which controller a Machine belongs to.
_RESERVED_LABELS = (
    marks.OWNER_LABEL,
    marks.CLUSTER_NAME,
    marks.CONTROL_PLANE,
    marks.DEPLOYMENT_NAME,
    marks.TOPOLOGY_OWNED,
    "cluster.x-k8s.io/set-name",
    "machine-template-hash",
)


def check_spec(spec: BastionConfig, path: str) -> list[Finding]:
    """Raise all errors at once, or return the warnings."""
    at = f"{path}.{spec.strategy}"
    access = spec.azure_machine or spec.control_plane_node
    errors: list[Finding] = []
    if access:
        errors += _access(access, at)
    if member := spec.azure_machine or spec.azure_bastion:
        errors += _dns_name(member.public_ip, f"{at}.publicIP.dnsName")
        for field, text in indexed(f"{at}.subnet.cidrBlocks", member.subnet.cidr_blocks).items():
            errors += _caught(parse_range, text, field)
    if machine := spec.azure_machine:
        errors += _caught(parse_keys, indexed(f"{at}.sshPublicKeys", machine.ssh_public_keys))
        errors += _metadata(machine.metadata, f"{at}.metadata")
        if (machine.subnet.name or "").lower() in ("azurebastionsubnet", "gatewaysubnet"):
            cause = "Azure allows no VM in a subnet of that name"
            errors.append(
                Finding(Reason.INVALID_VALUE, cause, "choose another", f"{at}.subnet.name")
            )
    if spec.azure_bastion:
        errors += _azure_bastion(spec.azure_bastion, at)
    SpecError.check(errors)
    return list(_open_to_world(access, at)) if access else []


def move_warnings(subject: PlanInput) -> list[Finding]:
    """For `plan` alone: it is true of every healthy jump VM, so it has no place in a status."""
    machine = subject.spec.azure_machine
    if not machine or machine.machine_ref or not machine.replicas or subject.suspended:
        return []
    cause = "jump VMs never become Nodes, so they block `clusterctl move` until suspended"
    fix = "run `capz-bastion suspend --wait` before a move, and `resume` after it"
    return [Finding(Reason.BLOCKS_MOVE, cause, fix, subject.member_path)]


def _caught(check: Callable[..., object], *arguments: Any) -> tuple[Finding, ...]:
    try:
        check(*arguments)
    except SpecError as error:
        return error.findings
    return ()


def _access(access: SshAccess, at: str) -> Iterator[Finding]:
    yield from _caught(allow_listed, access.allowed_cidrs, at)
    seen = set()
    for index, written in enumerate(access.security_group.ingress_rules):
        field = f"{at}.securityGroup.ingressRules[{index}]"
        if errors := _caught(ingress_rule, written, field):
            yield from errors
        elif not any(ingress_rule(written, field).bodies()):
            cause = "its source and its destination are of different IP families"
            yield Finding(Reason.INVALID_CIDR, cause, "use one family", field)
        if written.name.lower() in seen:
            cause = f"an earlier rule is also named {written.name}"
            yield Finding(Reason.DUPLICATE_RULE, cause, "rename it", f"{field}.name")
        seen.add(written.name.lower())


def _open_to_world(access: SshAccess, at: str) -> Iterator[Finding]:
    admitted, field = AddressSet(), ""
    for rule in written_rules(access, at):
        if rule.admits(22) and is_world(admitted := admitted | rule.source.known):
            field = rule.at
            break
    if field.endswith("allowedCIDRs"):
        items = indexed(field, access.allowed_cidrs).items()
        field = next(
            (at for at, text in items if is_world(RuleSide.parse({at: text}).known)), field
        )
    if field:
        cause = "this opens port 22 to much or all of the internet"
        yield Finding(Reason.OPEN_TO_WORLD, cause, "list your own ranges, or use grants", field)


def _dns_name(public_ip: PublicIPSpec, field: str) -> Iterator[Finding]:
    if public_ip.dns_name and not _DNS_LABEL.fullmatch(dns_label(public_ip)):
        fix = "use 3 to 63 letters, digits and dashes, starting with a letter"
        yield Finding(
            Reason.INVALID_VALUE, "this is not a DNS label that Azure accepts", fix, field
        )


def _metadata(metadata: Metadata, at: str) -> Iterator[Finding]:
    fix = "use at most 63 letters, digits, _ . and -, with a letter or digit at each end"
    for key in metadata.annotations:
        if not _KEY.fullmatch(key.lower()):
            yield Finding(
                Reason.INVALID_VALUE, "this is not a valid key", fix, f"{at}.annotations[{key}]"
            )
    for key, value in metadata.labels.items():
        field = f"{at}.labels[{key}]"
        if key in _RESERVED_LABELS:
            cause = "this label says which controller runs a Machine"
            yield Finding(Reason.RESERVED_LABEL, cause, "remove it", field)
        elif not _KEY.fullmatch(key) or not _LABEL_VALUE.fullmatch(value):
            yield Finding(Reason.INVALID_VALUE, "this is not a valid label", fix, field)


def _azure_bastion(spec: AzureBastionSpec, at: str) -> Iterator[Finding]:
    if errors := _caught(allow_listed, spec.allowed_cidrs, at):
        yield from errors
    elif spec.allowed_cidrs and not allow_listed(spec.allowed_cidrs, at).source.known & FAMILY[4]:
        cause = "the host has a public IPv4 address, which none of these sources can reach"
        yield Finding(Reason.INVALID_CIDR, cause, "add a public IPv4 range", f"{at}.allowedCIDRs")
    if spec.enable_tunneling and spec.sku == "Basic":
        cause = "the Basic SKU has no tunnelling"
        yield Finding(
            Reason.CONFLICTING_FIELDS, cause, "set sku: Standard", f"{at}.enableTunneling"
        )
    if spec.existing and not (
        ids.is_id(spec.existing.id) and ids.type_of(spec.existing.id) == "bastionhosts"
    ):
        cause = "this is not the resource ID of an Azure Bastion host"
        fix = "copy the ID from `az network bastion list`"
        yield Finding(Reason.INVALID_VALUE, cause, fix, f"{at}.existing.id")
