"""The azureMachine strategy: jump VMs that CAPZ builds for us, replaced one at a time.

Cluster API would replace all the Machines of one deployment at once, because none of them ever
becomes a Node. So each replica has a deployment of its own, and we take them in turn.
"""

from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json, dig
from capz_bastion.api.inventory import Replacement
from capz_bastion.api.meta import annotations_of
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import merged, private_addresses
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.nsg.rule_sets import RuleSet
from capz_bastion.planner.nsg.rules import ANYWHERE, Rule, written_rules
from capz_bastion.planner.plan import ConditionResult, key_of
from capz_bastion.planner.resources.public_ips import hold_public_ip
from capz_bastion.planner.resources.subnets import (
    Placement,
    SubnetRequest,
    outgoing_ranges,
    place_subnet,
)
from capz_bastion.planner.strategies.base import HOSTS_READY, StrategyResult, not_yet
from capz_bastion.planner.strategies.jump_vm import manifests
from capz_bastion.planner.strategies.jump_vm.bootstrap import login_keys, plan_bootstrap
from capz_bastion.planner.strategies.jump_vm.manifests import Revision
from capz_bastion.planner.strategies.jump_vm.replicas import (
    Replica,
    attach_address,
    replace_if_failed,
)
from capz_bastion.planner.strategies.jump_vm.sizes import check_zones, look_up, spread
from capz_bastion.planner.strategies.machine_ref import DENY_OTHER_SSH, plan_machine_ref
from capz_bastion.planner.strategies.vms import nic_id
from capz_bastion.reasons import Reason

# Azure's default rules admit the whole vnet and its peers.
_DENY_THE_REST = Rule(
    "deny", "Nothing else may come in", ANYWHERE, ("*",), protocol="*", access="Deny", final=True
)


@dataclass(frozen=True)
class _Target:
    """A replica, and what it ought to run."""

    replica: Replica
    revision: Revision
    derived_from: str

    @property
    def outdated(self) -> bool:
        live = self.replica.deployment
        return live is not None and Revision.of_deployment(live) != self.revision

    @property
    def arrived(self) -> bool:
        return self.replica.ready and self.replica.running == self.revision


def plan_azure_machine(build: BastionBuilder, spec: AzureMachineSpec) -> StrategyResult:
    if spec.machine_ref:
        return plan_machine_ref(build, spec, spec.machine_ref.name)
    check_zones(build, spec.failure_domains, build.cluster.zones, build.cluster.location)
    subnet = place_subnet(build, _subnet_request(build, spec))
    replicas = [
        Replica.observe(build, build.owner.replica(index), _public_ip(build, spec, index))
        for index in range(spec.replicas)
    ]
    targets = _targets(build, spec, subnet, replicas)
    replacements = _roll_out(build, spec, subnet, targets)
    for replica in replicas:
        attach_address(build, replica, subnet.security_group)
    rules = written_rules(spec, build.at)
    return StrategyResult(
        "jump",
        [replica.endpoint(build) for replica in replicas],
        _judge(build, targets),
        [_gate(build, subnet, replicas, rules)],
        has_ipv6=not spec.public_ip.enabled,
        replacements=replacements,
    )


def _subnet_request(build: BastionBuilder, spec: AzureMachineSpec) -> SubnetRequest:
    return SubnetRequest(
        part="jump",
        name=spec.subnet.name or f"{build.owner.jump}-subnet",
        named=spec.subnet.name is not None,
        cidr_blocks=spec.subnet.cidr_blocks,
        # Azure keeps five addresses of each subnet, so a /28 holds the most replicas there are.
        default_length=28,
        longest_length=29 if spec.replicas <= 3 else 28,
        # CAPZ gives every NIC an IPv6 address if the vnet has such a range.
        needs_ipv6=True,
        security_group=spec.security_group.name,
        default_security_group=f"{build.owner.jump}-nsg",
        security_group_field=f"{build.at}.securityGroup.name",
        route_table=spec.subnet.route_table.name if spec.subnet.route_table else None,
    )


def _public_ip(build: BastionBuilder, spec: AzureMachineSpec, index: int) -> str:
    if not spec.public_ip.enabled:
        return ""
    return hold_public_ip(build, spec.public_ip, f"{build.owner.jump}-pip", "jump", index=index)


def _gate(
    build: BastionBuilder, subnet: Placement, replicas: list[Replica], rules: list[Rule]
) -> RuleSet:
    nsg_id, shared = subnet.security_group, not subnet.owns_security_group
    if subnet.owned:
        closed = (*rules, _DENY_THE_REST)
        return RuleSet(
            nsg_id,
            "jump",
            subnet.ranges | outgoing_ranges(build, nsg_id),
            closed,
            exclusive=not shared,
            strict=shared,
        )
    # Others may live in a borrowed subnet, so the rules follow our VMs' addresses.
    machines = filter(None, (replica.azure_machine for replica in replicas))
    nics = (build.world.azure(nic_id(build, machine)) for machine in machines)
    addresses = AddressSet.of(address for nic in nics for address in private_addresses(nic))
    expected = replicas and not build.subject.suspended
    return RuleSet(
        nsg_id, "jump", addresses, (*rules, DENY_OTHER_SSH) if expected else (), strict=True
    )


def _users_templates(build: BastionBuilder, spec: AzureMachineSpec) -> dict[str, Json]:
    found = {}
    for index, reference in enumerate(spec.azure_machine_templates):
        name, field = reference.name, f"{build.at}.azureMachineTemplates[{index}].name"
        template = build.world.object("AzureMachineTemplate", name)
        if template is None:
            raise SpecError(
                Reason.NOT_FOUND, f"there is no AzureMachineTemplate {name}", "create it", field
            )
        found[name] = dig(template, "spec", "template", "spec") or {}
        if dig(found[name], "osDisk", "osType") == "Windows":
            cause = f"{name} is for Windows, and a jump VM needs cloud-init"
            raise SpecError(Reason.INVALID_VALUE, cause, "name a Linux template", field)
    return found


def _targets(
    build: BastionBuilder, spec: AzureMachineSpec, subnet: Placement, replicas: list[Replica]
) -> list[_Target]:
    """Add each replica's Secrets and template, and choose its zone."""
    keys, bases = login_keys(build, spec), _users_templates(build, spec)
    deployed = [replica.deployment for replica in replicas]
    origins = spread(list(bases), [annotations_of(d).get(marks.DERIVED_FROM) for d in deployed])
    image = spec.image and spec.image.wire()
    names, sizes = [], set[str]()
    for replica, origin in zip(replicas, origins, strict=True):
        base = bases.get(origin, {})
        bootstrap = plan_bootstrap(build, spec, keys, replica.name, replica.deployment)
        # Only the user's input is hashed, so that new defaults of ours replace no VM.
        inputs = [bootstrap.revision, spec.vm_size, image, base, (spec.subnet.name or "").lower()]
        name = f"{replica.name}-{digest(inputs)}"
        live = build.find_object("AzureMachineTemplate", name)
        size = dig(live, "spec", "template", "spec", "vmSize") or manifests.size_of(spec, base)
        arm64 = live is None and look_up(build, size).arm64
        template = manifests.machine_template(
            name, spec, base, ids.last(subnet.id), keys, arm64=arm64
        )
        # CAPZ makes a template immutable, so we only ever create it.
        build.own_object("AzureMachineTemplate", template, f"a {size} VM", changes={})
        names.append((bootstrap.secret, name))
        sizes.add(size)
    zones = _zones(build, spec, deployed, [template for _, template in names], sizes)
    return [
        _Target(replica, Revision(*named, zone), origin)
        for replica, named, zone, origin in zip(replicas, names, zones, origins, strict=True)
    ]


def _zones(
    build: BastionBuilder,
    spec: AzureMachineSpec,
    deployed: list[Json | None],
    templates: list[str],
    sizes: set[str],
) -> list[str]:
    revisions = [Revision.of_deployment(deployment or {}) for deployment in deployed]
    current = [revision.zone for revision in revisions]
    written = sorted(spec.failure_domains)
    unchanged = [revision.template for revision in revisions] == templates
    if unchanged and (not written or spread(written, current) == current):
        # Zones that come and go in Azure's catalogue are no reason to replace a VM.
        return current
    usable = list(build.cluster.zones)
    for size in sorted(sizes):
        offered = look_up(build, size).zones
        check_zones(
            build, spec.failure_domains, offered, f"size {size} in {build.cluster.location}"
        )
        usable = [zone for zone in usable if zone in offered]
    if written or not unchanged:
        # A replica that isn't being replaced anyway moves only if the user's list says so.
        fair = spread(written or usable, current)
        return [
            zone if written or revision.template != template else revision.zone
            for zone, revision, template in zip(fair, revisions, templates, strict=True)
        ]
    return current


def _roll_out(
    build: BastionBuilder, spec: AzureMachineSpec, subnet: Placement, targets: list[_Target]
) -> dict[str, Replacement]:
    queue = sorted((t for t in targets if t.outdated), key=lambda target: target.replica.ready)
    # A new VM that isn't healthy stops the rollout, which keeps the old ones as a way in.
    ahead = next((t for t in targets if not t.outdated and not t.arrived), None)
    ahead = ahead or next(iter(queue), None)
    replacements = {}
    for target in targets:
        replica, waits = target.replica, ""
        if target.outdated and ahead and ahead is not target and not build.subject.suspended:
            waits = f"the new VM of {ahead.replica.name} to be ready"
        _deploy(build, spec, subnet, target, waits)
        if not target.outdated and (tally := replace_if_failed(build, replica)):
            replacements[replica.name] = tally
    return replacements


def _deploy(
    build: BastionBuilder, spec: AzureMachineSpec, subnet: Placement, target: _Target, waits: str
) -> None:
    name, live, subject = target.replica.name, target.replica.deployment, build.subject
    settings = manifests.deployment_settings(subject, spec, name, live)
    if live and waits and merged(live, settings) != live:
        # Its turn to be replaced is no reason to hold back what changes in place.
        build.own_object("MachineDeployment", live, "", changes=settings)
        return
    changes = _overlay(
        settings, manifests.deployment_revision(subject, target.revision, target.derived_from)
    )
    revision = target.revision
    needs = [
        subnet.id.lower(),
        key_of("Secret", revision.secret),
        key_of("AzureMachineTemplate", revision.template),
    ]
    build.own_object(
        "MachineDeployment",
        merged(manifests.deployment(subject, name), changes),
        "its keys, size, image, subnet or zone changed" if live else "it runs one jump VM",
        changes=changes,
        needs=needs if live is None or target.outdated else (),
        waits=waits,
        replaces_vm=target.outdated,
    )


def _overlay(first: Json, second: Json) -> Json:
    """Two merge patches as one. Unlike applying one to the other, this keeps removals."""
    both = {k: _overlay(first[k], second[k]) for k in first.keys() & second.keys()}
    return first | second | both


def _judge(build: BastionBuilder, targets: list[_Target]) -> ConditionResult:
    if build.subject.suspended:
        left = len(build.our_objects("Machine"))
        if left:
            return not_yet(Reason.SUSPENDING, f"{left} jump Machine(s) are on their way out")
        return not_yet(Reason.SUSPENDED, "the jump VMs are gone", "run `capz-bastion resume`")
    if not targets:
        return ConditionResult(True, Finding(Reason.SCALED_TO_ZERO, "no jump VM is wanted"))
    for target in targets:
        if not target.replica.ready:
            return ConditionResult(False, target.replica.trouble(build))
        if not target.outdated and not target.arrived:
            return not_yet(Reason.WAITING_FOR_HOSTS, f"{target.replica.name} is being replaced")
    return HOSTS_READY
