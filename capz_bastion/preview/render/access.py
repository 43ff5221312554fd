"""The part of a text report that says how people get in."""

from collections import Counter
from collections.abc import Iterator

from capz_bastion.api.spec import AccessSpec
from capz_bastion.model.node_groups import NodeGroup
from capz_bastion.preview.access import PeopleAccess
from capz_bastion.preview.report import listed

_NEW_NODES = {"trusted": "new nodes trust the CA", "untrusted": "new nodes don't trust the CA"}


def access_lines(access: PeopleAccess) -> Iterator[str]:
    """None for a bastion that leaves `access` at its defaults and has no grant in force."""
    spec = access.spec
    if spec.model_dump() == AccessSpec().model_dump() and not access.holders:
        return
    yield "Access:"
    yield f"  people log in with {_login(spec)}"
    if spec.node_login == "RunCommand":
        yield "  with Run Command, whoever may create a grant is root on the nodes"
    yield f"  a grant {', '.join(_rules(spec))}"
    if spec.uses_ca:
        yield from (f"  {group}: {_trust(group)}" for group in access.groups)
        if not access.groups:
            yield "  which nodes trust the CA is unknown: no bootstrap config was found"
    for where, fingerprints in access.static_keys.items():
        yield f"  static keys on {where}: {listed(fingerprints)}"
    for holder in access.holders or ():
        yield f"  {holder.who} holds grant {holder.grant} until {holder.expires_at}"


def _login(spec: AccessSpec) -> str:
    if spec.certificates:
        return "a certificate for each grant"
    return "static keys, and on nodes with a certificate" if spec.uses_ca else "static keys"


def _rules(spec: AccessSpec) -> Iterator[str]:
    yield f"lasts at most {spec.max_duration}"
    if spec.require_reason:
        yield "needs a reason"
    if spec.require_approval:
        yield "needs a second person's approval"
    if spec.grantable_cidrs is not None:
        ranges = spec.grantable_cidrs
        yield f"opens only sources in {listed(ranges)}" if ranges else "opens no source"


def _trust(group: NodeGroup) -> str:
    new = _NEW_NODES.get(group.new_nodes.state, f"unknown, since {group.new_nodes.evidence}")
    counts = Counter(trust.state for trust in group.machines.values())
    running = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    return f"{new}; running: {running}" if running else new
