"""Every path to a machine's SSH and RDP ports, and who gets in by each. No I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from capz_bastion.audit.machines import AuditedMachine
from capz_bastion.audit.report import AccessPath, ExposureLevel, RuleVerdict
from capz_bastion.model.addresses import FAMILY, PRIVATE, PUBLIC, AddressSet, is_world
from capz_bastion.model.azure import IpConfiguration, NetworkInterface
from capz_bastion.network.exposure import Exposure, merged_by_rule
from capz_bastion.network.nsg import Flow
from capz_bastion.network.reachability import Frontend, LookUp, flows_at, frontends, vnet_of

PORTS = (22, 3389)
PRIVATE_NETWORK = "private network"


def access_paths(machine: AuditedMachine, look_up: LookUp) -> Iterator[AccessPath]:
    for port in PORTS:
        if not machine.nics:
            yield AccessPath(machine.name, port, "unknown", "NICs that can't be read")
        for nic in machine.nics:
            for frontend in frontends(nic, port, look_up):
                yield _public_path(machine.name, port, frontend)
            for config in nic.ip_configurations:
                yield _private_path(machine.name, port, nic, config, look_up)


def _public_path(machine: str, port: int, frontend: Frontend) -> AccessPath:
    admitted, to_world = frontend.exposure.admitted, frontend.exposure.to_world
    level: ExposureLevel = "restricted" if admitted else "closed"
    if to_world != "closed":
        level = "world" if to_world == "open" else "unknown"
    rules = _verdicts(admitted or frontend.flows)
    return AccessPath(machine, port, level, frontend.via, frontend.address, frontend.port, rules)


def _private_path(
    machine: str, port: int, nic: NetworkInterface, config: IpConfiguration, look_up: LookUp
) -> AccessPath:
    vnet, flows = vnet_of(config, look_up).ranges_with_peers, flows_at(nic, config, port, look_up)
    private = [replace(f, sources=s) for f in flows if (s := f.sources & (PRIVATE | vnet))]
    admitted = Exposure([private]).admitted
    # A gateway may add ranges to the VirtualNetwork tag, so each rule that allows the tag also has
    # an "unknown" flow from outside the vnet. Leave those out, or nearly every row would have one.
    allowing = {(f.security_group, f.rule) for f in admitted if f.verdict == "open"}
    outside = [f for f in admitted if f.verdict == "unknown" and not f.sources & vnet]
    shown = [f for f in admitted if not (f in outside and (f.security_group, f.rule) in allowing)]
    level: ExposureLevel = "private" if admitted else "closed"
    rules = _verdicts(shown or private)
    return AccessPath(machine, port, level, PRIVATE_NETWORK, config.private_address, port, rules)


def _verdicts(flows: Iterable[Flow]) -> tuple[RuleVerdict, ...]:
    return tuple(
        RuleVerdict(f.verdict, _describe(f.sources), f.security_group, f.rule, f.priority)
        for f in merged_by_rule(flows)
    )


def _describe(sources: AddressSet) -> tuple[str, ...]:
    """The CIDRs, or a phrase where it would take dozens of them."""
    if is_world(sources):
        everyone = any(PUBLIC & family <= sources for family in FAMILY.values())
        return ("Internet" if everyone else "much of the Internet",)
    if any(PRIVATE & family <= sources for family in FAMILY.values()):
        return ("any private address", *(sources - PRIVATE).cidrs())
    return tuple(sources.cidrs())
