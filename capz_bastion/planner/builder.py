"""Collecting a plan's steps, inventory entries and warnings, and telling what is ours."""

import re
from collections.abc import Iterable
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.inventory import Component, Inventory, InventoryEntry, ResourceKind
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, merged
from capz_bastion.errors import BastionError, Finding, SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.azure import AzureResource, VirtualNetwork
from capz_bastion.model.capi import JUMP_VM_KINDS, AzureMachine, capz_says
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import K, Observed
from capz_bastion.planner.plan import Plan, Step, Verb, key_of
from capz_bastion.reasons import Reason

DIFFERS = "It differs from the spec"


class PlanBuilder:
    """Needs no spec, so it can plan a removal when the spec is invalid or gone."""

    def __init__(self, owner: ClusterKey, inventory: Inventory, observed: Observed) -> None:
        self.owner, self.inventory, self.observed = owner, inventory, observed
        self.steps: dict[str, Step] = {}
        self.entries: dict[object, InventoryEntry] = {}
        self.warnings: list[Finding] = []
        self.stuck: list[Finding] = []
        # The name of each resource that has an operation under way, by its key.
        self.busy: dict[str, str] = {}

    def add(self, step: Step) -> None:
        self.steps[step.key] = step

    def track(self, entry: InventoryEntry) -> None:
        """List the entry in the next inventory. Entries that aren't tracked are pruned."""
        self.entries[entry.key] = entry

    def track_attachment(self, kind: ResourceKind, to: str, by: Component, what: str) -> None:
        """Track the ID of `what` a component has attached `to` a borrowed resource."""
        entry = InventoryEntry(kind=kind, id=to, component=by, ownership="attachment", linked=what)
        self.track(entry)

    def stored_entry(self, resource_id: str, ownership: str = "owned") -> InventoryEntry | None:
        """The resource's entry in the stored inventory."""
        entries = (entry for entry in self.inventory.entries if entry.ownership == ownership)
        return next((entry for entry in entries if ids.same(entry.id, resource_id)), None)

    def warn(self, reason: Reason, cause: str, fix: str = "", field: str = "") -> None:
        self.warnings.append(Finding(reason, cause, fix, field))

    def is_ours(self, resource: AzureResource | None) -> bool:
        return resource is not None and resource.owner_tag == str(self.owner)

    def is_our_host(self, resource_id: str) -> bool:
        """Whether the resource is a jump VM's NIC, or an Azure Bastion host that we built."""
        if ids.type_of(resource_id) == "networkinterfaces":
            return self.is_nic_of_our_machine(resource_id) or self._outlived_machine(resource_id)
        if self.stored_entry(resource_id) is None:
            return False
        # Whatever named the host was read earlier, so the host may be gone by now.
        live = self.observed.resource(AzureResource, resource_id)
        return live is None or self.is_ours(live)

    def is_nic_of_our_machine(self, resource_id: str) -> bool:
        """Whether CAPZ made this NIC for an AzureMachine that has our label."""
        if ids.type_of(resource_id) != "networkinterfaces":
            return False
        machines = self.our_objects(AzureMachine)
        if name := self._jump_machine_named_in(resource_id):
            machines = [*machines, *filter(None, [self.our_object_confirmed(AzureMachine, name)])]
        return any(self._has_nic(machine, resource_id) for machine in machines)

    def _has_nic(self, machine: AzureMachine, nic_id: str) -> bool:
        # Without the AzureCluster we don't know the resource group, so CAPZ's tag stands in.
        return ids.same(machine.nic_name, ids.last(nic_id)) and self._is_capzs_or_gone(nic_id)

    def _outlived_machine(self, nic_id: str) -> bool:
        """CAPZ drops an AzureMachine before its NIC when it deletes the resource group whole.

        A NIC may also go, with its AzureMachine, between two reads of one pass.
        """
        name = self._jump_machine_named_in(nic_id)
        if not name or self.observed.object(AzureMachine, name):
            return False
        return self._is_capzs_or_gone(nic_id)

    def _jump_machine_named_in(self, nic_id: str) -> str:
        """Only says where to look. Cluster API names a machine after its deployment."""
        pattern = rf"({re.escape(self.owner.jump_vm_prefix)}-[0-9]+-[a-z0-9-]*[a-z0-9])-nic"
        return match[1] if (match := re.fullmatch(pattern, ids.last(nic_id).lower())) else ""

    def _is_capzs_or_gone(self, nic_id: str) -> bool:
        nic = self.observed.resource(AzureResource, nic_id)
        return nic is None or nic.tag(marks.CAPZ_OWNER_TAG_PREFIX + self.owner.cluster) == "owned"

    def our_objects(self, kind: type[K]) -> list[K]:
        return self.observed.objects(kind, {marks.OWNER_LABEL: self.owner.cluster})

    def our_object(self, kind: type[K], name: str) -> K | None:
        return next((obj for obj in self.our_objects(kind) if obj.name == name), None)

    def our_object_confirmed(self, kind: type[K], name: str) -> K | None:
        """Like `our_object`. A listing can lag, so a read by name has to confirm an absence."""
        live = self.our_object(kind, name) or self.observed.object(kind, name)
        return live if live and live.labels.get(marks.OWNER_LABEL) == self.owner.cluster else None

    def wait_if_busy(self, resource_id: str, live: AzureResource | None) -> bool:
        """Whether an operation is under way on the resource. If so, its dependents are blocked."""
        if busy := live is not None and live.busy:
            self.busy[resource_id.lower()] = ids.last(resource_id)
        return busy

    def finish(self) -> Plan:
        return Plan(
            steps=self.ordered_steps(),
            entries=tuple(sorted(self.entries.values(), key=lambda entry: entry.key)),
            warnings=tuple(dict.fromkeys(self.warnings)),
            busy=tuple(self.busy),
            stuck=tuple(self.stuck),
        )

    def ordered_steps(self) -> tuple[Step, ...]:
        """The steps, each after those that it depends on, and blocked if any of those is."""
        done: dict[str, Step] = {}
        for step in self.steps.values():
            self._visit(step, done)
        return tuple(done.values())

    def _visit(self, step: Step, done: dict[str, Step]) -> Step:
        if step.key not in done:
            earlier = [self._visit(other, done) for other in self._dependencies(step)]
            busy = (f"{name} to settle" for key, name in self.busy.items() if _uses(step, key))
            blockers = (step.blocked_by, *busy, *(other.blocked_by for other in earlier))
            keys, blocker = frozenset(s.key for s in earlier), next(filter(None, blockers), "")
            done[step.key] = replace(step, depends_on=keys, blocked_by=blocker)
        return done[step.key]

    def _dependencies(self, step: Step) -> list[Step]:
        """A step that depends on an NSG also depends on its component's rules in that NSG.

        A subnet doesn't wait for rules that need a VM's address, because the VM needs the subnet.
        """
        if not step.depends_on:
            return []
        return [
            other
            for other in self.steps.values()
            if other.key in step.depends_on
            or (
                other.kind == "SecurityRule"
                and step.kind != "SecurityRule"
                and other.lock_key in step.depends_on
                and other.component == step.component
                and not other.for_grant
                and not (other.blocked_by and step.kind == "Subnet")
            )
        ]


def _uses(step: Step, busy: str) -> bool:
    """We can't know what a rule that is being written will allow, so it blocks its NSG's users."""
    is_rule = ids.type_of(busy).endswith("/securityrules") and step.kind != "SecurityRule"
    return busy in step.depends_on or (is_rule and ids.top(busy) in step.depends_on)


class BastionBuilder(PlanBuilder):
    """A builder with a spec, which can also create and update resources."""

    def __init__(self, inputs: PlanInput, observed: Observed) -> None:
        super().__init__(inputs.owner, inputs.inventory, observed)
        self.inputs, self.cluster = inputs, inputs.cluster
        # The strategy's field, such as `spec.azureMachine`, for naming fields in errors.
        self.path = inputs.strategy_path

    def _has_nic(self, machine: AzureMachine, nic_id: str) -> bool:
        return ids.same(self.cluster.nic_id(machine), nic_id)

    def require_ready_cluster(self) -> None:
        if not self.cluster.ready:
            cause = f"the AzureCluster is not ready yet{capz_says(self.cluster.failure)}"
            raise Waiting(Reason.WAITING_FOR_NETWORK, cause)

    def vnet(self) -> VirtualNetwork:
        if (found := self.observed.resource(VirtualNetwork, self.cluster.vnet_id)) is None:
            cause = (
                f"vnet {self.cluster.vnet_name} doesn't exist yet{capz_says(self.cluster.failure)}"
            )
            raise Waiting(Reason.WAITING_FOR_NETWORK, cause)
        return found

    def may_own(self, resource_id: str, *, named: bool, field: str) -> bool:
        """True if the resource is ours or absent, False if the user `named` it for us to borrow."""
        live = self.observed.resource(AzureResource, resource_id)
        if live is None or self.is_ours(live):
            return True
        self.check_borrowable(live, field)
        if not named:
            cause = f"{live.name} already exists, and we didn't create it"
            raise SpecError(Reason.NOT_OWNED, cause, fix_for_taken_name(self.owner), field)
        return False

    def check_borrowable(self, live: AzureResource | None, field: str) -> None:
        if live and live.owner_tag and not self.is_ours(live):
            cause = f"{live.name} belongs to the bastion of {live.owner_tag}"
            raise SpecError(Reason.NOT_OWNED, cause, "choose another name", field)

    def ensure_resource(
        self,
        kind: ResourceKind,
        resource_id: str,
        component: Component,
        why: str,
        *,
        initial: Json,
        changes: Json | None = None,
        depends_on: Iterable[str] = (),
    ) -> None:
        """Create a tagged Azure resource from `initial`. Apply `changes` and our tags to it."""
        self.track(InventoryEntry(kind=kind, id=resource_id, component=component))
        live = self.observed.resource(AzureResource, resource_id) or AzureResource()
        changes = {**(changes or {}), "tags": self._tag_changes(live)}
        body = merged(live or {"location": self.cluster.location, **initial}, changes)
        if self.wait_if_busy(resource_id, live) or (body == live and live.succeeded):
            return
        if live:
            why = DIFFERS if live.succeeded else "Its last operation failed"
        verb: Verb = "update" if live else "create"
        etag, keys = body.pop("etag", ""), frozenset(map(str.lower, depends_on))
        self.add(Step(verb, kind, resource_id, component, why, body, etag, keys))

    def _tag_changes(self, live: AzureResource) -> Json:
        wanted = {k: v for k, v in self.cluster.tags.items() if not ids.same(k, marks.OWNER_TAG)}
        wanted[marks.OWNER_TAG] = str(self.owner)
        spelling = {key.lower(): key for key in live.tags}
        # Remove only tags that we set earlier: a policy may have added others.
        changes = {**dict.fromkeys(self.inventory.tags), **wanted}
        return {spelling.get(key.lower(), key): value for key, value in changes.items()}

    def find_object(self, kind: type[K], name: str) -> K | None:
        """Our object of that name, or one that the user has offered for adoption."""
        if (live := self.our_object(kind, name) or self.observed.object(kind, name)) is None:
            return None
        label = live.labels.get(marks.OWNER_LABEL)
        offered = live.annotations.get(marks.ADOPT, "false").lower() != "false"
        if label == self.owner.cluster or (offered and label is None):
            return live
        cause = f"{kind.__name__} {name} already exists, and we didn't create it"
        fix = f"delete it, or hand it over with the annotation {marks.ADOPT}=true"
        raise BastionError(Reason.NOT_OWNED, cause, fix, self.path)

    def ensure_object(
        self,
        kind: ResourceKind,
        wanted: Json,
        why: str,
        *,
        changes: Json,
        depends_on: Iterable[str] = (),
        blocked_by: str = "",
        replaces_vm: bool = False,
    ) -> None:
        """Create a jump VM's Kubernetes object as `wanted`, or apply `changes` to the live one."""
        name, component = KubeObject(wanted).name, Component.JUMP_VM
        self.track(InventoryEntry(kind=kind, id=name, component=component))
        live = self.find_object(JUMP_VM_KINDS[kind], name) or KubeObject()
        if live.deleting:
            self.busy[key_of(kind, name)] = name
            return
        labels = {marks.OWNER_LABEL: self.owner.cluster, marks.CLUSTER_NAME: self.owner.cluster}
        metadata = {
            "namespace": self.owner.namespace,
            "labels": labels | {marks.WATCH_FILTER: self.cluster.watch_filter},
            "ownerReferences": live.owners_with(self.inputs.owner_references) or None,
        }
        body = merged(merged(live, changes) if live else wanted, {"metadata": metadata})
        if body == live:
            return
        body["metadata"].pop("managedFields", None)
        verb: Verb = "update" if live else "create"
        why = DIFFERS if live and not replaces_vm else why
        step = Step(verb, kind, name, component, why, body, depends_on=frozenset(depends_on))
        self.add(replace(step, blocked_by=blocked_by, replaces_vm=replaces_vm))


def fix_for_taken_name(owner: ClusterKey) -> str:
    return (
        "name it here to borrow it, choose another name, or hand it over with the tag "
        f"{marks.OWNER_TAG}={owner}"
    )
