"""Checks of the spec's fields that several strategies share. None needs the observed state."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from capz_bastion.api.parse import indexed
from capz_bastion.api.spec import PublicIPSpec, SshAccess
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.addresses import AddressSet, is_world, parse_range
from capz_bastion.planner.nsg.rules import RuleSide, allowed_cidrs_rule, ingress_rule, written_rules
from capz_bastion.planner.resources.public_ips import dns_label
from capz_bastion.reasons import Reason

_DNS_LABEL = re.compile(r"[a-z][a-z0-9-]{1,61}[a-z0-9]")


def errors_of(parser: Callable[..., object], *arguments: Any) -> tuple[Finding, ...]:
    try:
        parser(*arguments)
    except SpecError as error:
        return error.findings
    return ()


def check_ssh_access(access: SshAccess, at: str, *other_errors: Finding) -> list[Finding]:
    """Raise the mistakes in the rules together with `other_errors`, or return the warnings."""
    SpecError.check([*_rule_errors(access, at), *other_errors])
    admitted, field = AddressSet(), ""
    for rule in written_rules(access, at):
        if rule.admits(22) and is_world(admitted := admitted | rule.source.known):
            field = rule.field
            break
    if field.endswith("allowedCIDRs"):
        items = indexed(field, access.allowed_cidrs).items()
        field = next((f for f, text in items if is_world(RuleSide.parse({f: text}).known)), field)
    cause = "this opens port 22 to much or all of the internet"
    fix = "list your own ranges, or use grants"
    return [Finding(Reason.OPEN_TO_WORLD, cause, fix, field)] if field else []


def _rule_errors(access: SshAccess, at: str) -> Iterator[Finding]:
    yield from errors_of(allowed_cidrs_rule, access.allowed_cidrs, at)
    seen = set()
    for index, written in enumerate(access.security_group.ingress_rules):
        field = f"{at}.securityGroup.ingressRules[{index}]"
        if errors := errors_of(ingress_rule, written, field):
            yield from errors
        elif not any(ingress_rule(written, field).bodies()):
            cause = "its source and its destination are of different IP families"
            yield Finding(Reason.INVALID_CIDR, cause, "use one family", field)
        if written.name.lower() in seen:
            cause = f"an earlier rule is also named {written.name}"
            yield Finding(Reason.DUPLICATE_RULE, cause, "rename it", f"{field}.name")
        seen.add(written.name.lower())


def public_ip_errors(public_ip: PublicIPSpec, at: str) -> Iterator[Finding]:
    if public_ip.dns_name and not _DNS_LABEL.fullmatch(dns_label(public_ip)):
        cause = "this is not a DNS label that Azure accepts"
        fix = "use 3 to 63 letters, digits and dashes, starting with a letter"
        yield Finding(Reason.INVALID_VALUE, cause, fix, f"{at}.publicIP.dnsName")


def subnet_errors(cidr_blocks: list[str], at: str) -> Iterator[Finding]:
    for field, text in indexed(f"{at}.subnet.cidrBlocks", cidr_blocks).items():
        yield from errors_of(parse_range, text, field)
