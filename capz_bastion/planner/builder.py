"""A plan while it is being made: steps, claims and warnings, and who owns what."""

from collections.abc import Iterable
from dataclasses import replace

from capz_bastion.api import marks
from capz_bastion.api.base import Json
from capz_bastion.api.inventory import Component, Inventory, InventoryEntry, ResourceKind
from capz_bastion.api.meta import annotations_of, is_deleting, labels_of, name_of, with_owners
from capz_bastion.errors import BastionError, Finding, SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.azure import is_busy, is_settled, merged, owner_of
from capz_bastion.model.names import ClusterKey
from capz_bastion.planner.inputs import PlanInput
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.plan import Step, Verb, key_of
from capz_bastion.reasons import Reason


class PlanBuilder:
    """Enough to remove things, which takes no spec."""

    def __init__(self, owner: ClusterKey, record: Inventory, world: Observed) -> None:
        self.owner, self.record, self.world = owner, record, world
        self.steps: dict[str, Step] = {}
        self.claims: dict[object, InventoryEntry] = {}
        self.warnings: list[Finding] = []
        self.stuck: list[Finding] = []
        self.busy: dict[str, str] = {}

    def add(self, step: Step) -> None:
        self.steps[step.key] = step

    def claim(self, claim: InventoryEntry) -> None:
        self.claims[claim.key] = claim

    def recorded(self, resource_id: str, holds: str = "owned") -> InventoryEntry | None:
        found = (c for c in self.record.claims if c.holds == holds and ids.same(c.id, resource_id))
        return next(found, None)

    def warn(self, reason: Reason, cause: str, fix: str = "", field: str = "") -> None:
        self.warnings.append(Finding(reason, cause, fix, field))

    def is_ours(self, resource: Json | None) -> bool:
        return owner_of(resource) == str(self.owner)

    def our_objects(self, kind: str) -> list[Json]:
        return self.world.objects(kind, {marks.OWNER_LABEL: self.owner.cluster})

    def our_object(self, kind: str, name: str) -> Json | None:
        return next((obj for obj in self.our_objects(kind) if name_of(obj) == name), None)

    def standing_object(self, kind: str, name: str) -> Json | None:
        """Like `our_object`, but absent only if a read by name agrees with the listing."""
        live = self.our_object(kind, name) or self.world.object(kind, name)
        return live if labels_of(live).get(marks.OWNER_LABEL) == self.owner.cluster else None

    def is_our_host(self, resource_id: str) -> bool:
        """Whether a NIC or an Azure Bastion host is one that we brought about."""
        if ids.type_of(resource_id) == "networkinterfaces":
            stem, _, rest = ids.last(resource_id).lower().partition(f"{self.owner.jump}-")
            return not stem and rest[:1].isdigit()
        return self.recorded(resource_id) is not None

    def hold_off(self, resource_id: str, live: Json | None) -> bool:
        """Whether an operation is under way on the resource. If so, what needs it waits."""
        if is_busy(live):
            self.busy[resource_id.lower()] = ids.last(resource_id)
        return is_busy(live)

    def ordered_steps(self) -> tuple[Step, ...]:
        """The steps, each after those that it needs, and waiting if any of those waits."""
        done: dict[str, Step] = {}

        def visit(step: Step) -> Step:
            if step.key not in done:
                needed = [visit(other) for other in self._needed_by(step)]
                busy = (
                    f"{name} to settle" for key, name in self.busy.items() if _awaits(step, key)
                )
                waits = next(filter(None, (step.waits, *busy, *(n.waits for n in needed))), "")
                done[step.key] = replace(step, needs=frozenset(n.key for n in needed), waits=waits)
            return done[step.key]

        for step in self.steps.values():
            visit(step)
        return tuple(done.values())

    def _needed_by(self, step: Step) -> list[Step]:
        # To need an NSG is to need the part's rules in it too, unless one is a rule oneself.
        with_rules = step.needs and step.kind != "SecurityRule"
        return [
            other
            for other in (self.steps.values() if step.needs else ())
            if other.key in step.needs
            or (
                with_rules
                and other.kind == "SecurityRule"
                and other.lane in step.needs
                and other.part == step.part
                and not other.for_grant
            )
        ]


def _awaits(step: Step, busy: str) -> bool:
    """A rule that is being written may turn out to be anything, so it holds up its NSG's users."""
    is_rule = ids.type_of(busy).endswith("/securityrules") and step.kind != "SecurityRule"
    return busy in step.needs or (is_rule and ids.top(busy) in step.needs)


class BastionBuilder(PlanBuilder):
    """A draft that also creates things."""

    def __init__(self, subject: PlanInput, world: Observed) -> None:
        super().__init__(subject.owner, subject.record, world)
        self.subject, self.cluster, self.at = subject, subject.cluster, subject.member_path

    def vnet(self) -> Json:
        found = self.world.azure(self.cluster.vnet_id)
        if found is None:
            raise Waiting(
                Reason.WAITING_FOR_NETWORK, f"vnet {self.cluster.vnet_name} doesn't exist yet"
            )
        return found

    def may_own(self, resource_id: str, *, named: bool, field: str) -> bool:
        """True if the resource is ours or absent, False if it is borrowed."""
        live = self.world.azure(resource_id)
        if live is None or self.is_ours(live):
            return True
        self.check_borrowable(live, field)
        if not named:
            raise SpecError(
                Reason.NOT_OWNED,
                f"{live['name']} already exists, and we didn't create it",
                f"name it here to borrow it, choose another name, or hand it over with the tag "
                f"{marks.OWNER_TAG}={self.owner}",
                field,
            )
        return False

    def check_borrowable(self, live: Json | None, field: str) -> None:
        if live and (other := owner_of(live)) and not self.is_ours(live):
            cause = f"{live['name']} belongs to the bastion of {other}"
            raise SpecError(Reason.NOT_OWNED, cause, "choose another name", field)

    def own(
        self,
        kind: ResourceKind,
        resource_id: str,
        part: Component,
        why: str,
        *,
        initial: Json,
        changes: Json | None = None,
        needs: Iterable[str] = (),
    ) -> None:
        """Create a tagged Azure resource from `initial`, or bring `changes` and tags to it."""
        self.claim(InventoryEntry(kind=kind, id=resource_id, part=part))
        live = self.world.azure(resource_id)
        changes = {**(changes or {}), "tags": self._tag_changes(live)}
        action: Verb = "update" if live else "create"
        body = merged(live or {"location": self.cluster.location, **initial}, changes)
        if self.hold_off(resource_id, live) or (body == live and is_settled(live)):
            return
        if live:
            why = "it differs from the spec" if is_settled(live) else "its last operation failed"
        guard, keys = body.pop("etag", ""), frozenset(need.lower() for need in needs)
        self.add(Step(action, kind, resource_id, part, why, body, guard, keys))

    def _tag_changes(self, live: Json | None) -> Json:
        wanted = {k: v for k, v in self.cluster.tags.items() if not ids.same(k, marks.OWNER_TAG)}
        wanted[marks.OWNER_TAG] = str(self.owner)
        spelling = {key.lower(): key for key in (live or {}).get("tags") or {}}
        # Only tags that we once set are removed: a policy may have added others.
        changes = {**dict.fromkeys(self.record.tags), **wanted}
        return {spelling.get(key.lower(), key): value for key, value in changes.items()}

    def find_object(self, kind: ResourceKind, name: str) -> Json | None:
        """Our object of that name, or one that the user has offered for adoption."""
        live = self.our_object(kind, name) or self.world.object(kind, name)
        holder = labels_of(live).get(marks.OWNER_LABEL)
        offered = annotations_of(live).get(marks.ADOPT, "false").lower() != "false"
        if live is None or holder == self.owner.cluster or (offered and holder is None):
            return live
        raise BastionError(
            Reason.NOT_OWNED,
            f"{kind} {name} already exists, and we didn't create it",
            f"delete it, or hand it over with the annotation {marks.ADOPT}=true",
            self.at,
        )

    def own_object(
        self,
        kind: ResourceKind,
        wanted: Json,
        why: str,
        *,
        changes: Json,
        needs: Iterable[str] = (),
        waits: str = "",
        replaces_vm: bool = False,
    ) -> None:
        """Create a Kubernetes object as `wanted`, or bring `changes` and our marks to it."""
        name = name_of(wanted)
        self.claim(InventoryEntry(kind=kind, id=name, part="jump"))
        live = self.find_object(kind, name)
        if is_deleting(live):
            self.busy[key_of(kind, name)] = name
            return
        labels = {marks.OWNER_LABEL: self.owner.cluster, marks.CLUSTER_NAME: self.owner.cluster}
        metadata = {
            "namespace": self.owner.namespace,
            "labels": labels | {marks.WATCH_FILTER: self.cluster.watch_filter},
            "ownerReferences": with_owners(live or {}, list(self.subject.owner_references)) or None,
        }
        body = merged(merged(live, changes) if live else wanted, {"metadata": metadata})
        if body == live:
            return
        if live and not replaces_vm:
            why = "it differs from the spec"
        body["metadata"].pop("managedFields", None)
        action: Verb = "update" if live else "create"
        self.add(
            Step(
                action,
                kind,
                name,
                "jump",
                why,
                body,
                "",
                frozenset(needs),
                waits,
                replaces_vm=replaces_vm,
            )
        )
