"""Removing what the record names and the plan no longer wants.

The record only says where to look. Each resource is removed because its live mark says that it
is ours, and its claim goes only once it is seen gone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.base import Json
from capz_bastion.api.inventory import DENY_COMPONENTS, InventoryEntry
from capz_bastion.api.meta import annotations_of, is_deleting
from capz_bastion.errors import Finding
from capz_bastion.model import ids
from capz_bastion.model.azure import (
    child,
    children,
    holder_of,
    link,
    merged,
    occupants_of,
    primary_config,
    tag,
)
from capz_bastion.planner.builder import PlanBuilder
from capz_bastion.planner.nsg.grants import is_grant_rule
from capz_bastion.planner.plan import KUBERNETES_KINDS, Step, key_of
from capz_bastion.planner.resources.public_ips import released
from capz_bastion.planner.resources.subnets import bears_our_mark
from capz_bastion.planner.strategies.jump_vm.manifests import Revision
from capz_bastion.reasons import Reason

_WHY = "it is no longer wanted"
# What each kind of claim may name, in the order of removal.
_TYPES = {
    ("MachineDeployment", "owned"): "",
    ("AzureMachineTemplate", "owned"): "",
    ("Secret", "owned"): "",
    ("BastionHost", "owned"): "bastionhosts",
    ("NetworkInterface", "attachment"): "networkinterfaces",
    ("PublicIP", "owned"): "publicipaddresses",
    ("Subnet", "owned"): "virtualnetworks/subnets",
    ("Subnet", "attachment"): "virtualnetworks/subnets",
    ("SecurityGroup", "owned"): "networksecuritygroups",
    ("SecurityRule", "rules"): "networksecuritygroups",
}


def sound_claims(draft: PlanBuilder) -> list[InventoryEntry]:
    """The record's claims in the order of removal, less any whose ID isn't what it says."""
    order = list(_TYPES)
    sound = [
        claim
        for claim in draft.record.claims
        if (expected := _TYPES.get((claim.kind, claim.holds))) is not None
        and (not expected or (ids.is_id(claim.id) and ids.type_of(claim.id) == expected))
    ]
    return sorted(sound, key=lambda c: (c.part in DENY_COMPONENTS, order.index((c.kind, c.holds))))


def our_rules(draft: PlanBuilder, claim: InventoryEntry) -> Iterator[tuple[str, Json]]:
    """The ID and JSON of each live rule that a claim on an NSG's rules stands for."""
    prefix = draft.owner.rule(claim.part)
    for rule in children(draft.world.azure(claim.id), "securityRules"):
        if rule["name"].lower().startswith(prefix):
            yield f"{claim.id}/securityRules/{rule['name']}", rule


def close_grants(
    draft: PlanBuilder, claim: InventoryEntry, has_ended: Callable[[Json], bool]
) -> None:
    for rule_id, rule in our_rules(draft, claim):
        if is_grant_rule(rule) and has_ended(rule) and not draft.hold_off(rule_id, rule):
            why = "its grant has ended"
            draft.add(Step("delete", "SecurityRule", rule_id, claim.part, why, for_grant=True))


@dataclass
class Pruner:
    draft: PlanBuilder
    # For each claim: what its removal waits for, apart from its own users.
    waits: Callable[[InventoryEntry], str] = lambda claim: ""
    cluster_is_going: bool = False

    def prune(self, claims: list[InventoryEntry]) -> None:
        """Plan the removal of each claim, and keep those on things that still exist."""
        self._remaining: list[InventoryEntry] = []
        for claim in claims:
            if self._remove(claim):
                self.draft.claim(claim)
                self._remaining.append(claim)

    def _remove(self, claim: InventoryEntry) -> bool:
        if claim.kind in KUBERNETES_KINDS:
            return self._object(claim)
        if claim.holds == "rules":
            return self._rules(claim)
        if claim.kind == "NetworkInterface":
            return self._nic_attachment(claim)
        return self._subnet(claim) if claim.kind == "Subnet" else self._tagged(claim)

    def _delete(self, claim: InventoryEntry, waits: str = "", guard: str = "") -> None:
        waits = self.waits(claim) or waits
        self.draft.add(
            Step("delete", claim.kind, claim.id, claim.part, _WHY, None, guard, waits=waits)
        )

    def _object(self, claim: InventoryEntry) -> bool:
        live = self.draft.standing_object(claim.kind, claim.id)
        if is_deleting(live):
            self.draft.busy[key_of(claim.kind, claim.id)] = claim.id
        elif live:
            in_use = claim.kind != "MachineDeployment" and self._is_in_use(claim)
            waits = "the VM that was built from it to go" if in_use else ""
            self._delete(claim, waits, live["metadata"]["uid"])
        return live is not None

    def _is_in_use(self, claim: InventoryEntry) -> bool:
        ours = self.draft.our_objects
        revisions = [
            *(Revision.of_deployment(deployment) for deployment in ours("MachineDeployment")),
            *(Revision.of(machine["spec"], None) for machine in ours("Machine")),
            *(
                Revision.of({}, annotations_of(m).get(marks.CLONED_FROM))
                for m in ours("AzureMachine")
            ),
        ]
        if claim.kind == "AzureMachineTemplate":
            return any(revision.template == claim.id for revision in revisions)
        # A host key stays as long as a VM of its replica has it.
        replica = claim.id.removesuffix("host-key")
        return any(
            r.secret == claim.id or (replica != claim.id and r.secret.startswith(replica))
            for r in revisions
            if self.draft.our_object("Secret", r.secret)
        )

    def _tagged(self, claim: InventoryEntry) -> bool:
        live = self.draft.world.azure(claim.id)
        if live is None:
            return False
        if not self.draft.is_ours(live):
            return self._leave(claim, "it doesn't carry our tag")
        users = [
            found["id"]
            for kind in ("subnets", "networkInterfaces")
            for found in children(live, kind)
        ]
        users += filter(None, [holder_of(live)])
        if claim.part == "capz" and users and not self.cluster_is_going:
            return self._leave(claim, "CAPZ's Azure Bastion uses it, and can't be removed")
        if not self.draft.hold_off(claim.id, live):
            self._delete(claim, self._held_by(claim, users))
        return True

    def _subnet(self, claim: InventoryEntry) -> bool:
        live = child(self.draft.world.azure(ids.top(claim.id)), "subnets", ids.last(claim.id))
        if live is None:
            return False
        if self.draft.hold_off(claim.id, live):
            return True
        if claim.holds == "attachment":
            return self._subnet_attachment(claim, live)
        if not bears_our_mark(self.draft, live):
            return self._leave(claim, "its NSG doesn't mark it as ours")
        self._delete(claim, self._held_by(claim, occupants_of(live)))
        return True

    def _subnet_attachment(self, claim: InventoryEntry, live: Json) -> bool:
        attached = link(live, "networkSecurityGroup")
        if not attached or not ids.same(attached, claim.linked):
            return False
        rules = claim.model_copy(update={"id": attached})
        if not self.draft.is_ours(self.draft.world.azure(attached)) and not any(
            our_rules(self.draft, rules)
        ):
            return self._leave(claim, "nothing shows that we attached its NSG")
        hosts = [ids.last(host) for host in occupants_of(live) if self.draft.is_our_host(host)]
        body = merged(live, {"etag": None, "properties": {"networkSecurityGroup": None}})
        waits = self.waits(claim) or (f"{hosts[0]} to go" if hosts else "")
        self._restore(claim, "detach our NSG", body, live, waits)
        return True

    def _nic_attachment(self, claim: InventoryEntry) -> bool:
        live = self.draft.world.azure(claim.id)
        if live is None or tag(live, marks.ATTACHED_TAG) != str(self.draft.owner):
            return self.draft.hold_off(claim.id, live)
        if not self.draft.hold_off(claim.id, live) and claim.id.lower() not in self.draft.steps:
            current = link(primary_config(live), "publicIPAddress")
            ours = ids.same(current, claim.linked) or self.draft.is_ours(
                self.draft.world.azure(current)
            )
            body = released(live, keep="" if ours else current)
            self._restore(claim, "detach our IP", body, live, self.waits(claim))
        return True

    def _restore(self, claim: InventoryEntry, why: str, body: Json, live: Json, waits: str) -> None:
        guard = live.get("etag", "")
        self.draft.add(
            Step("update", claim.kind, claim.id, claim.part, why, body, guard, waits=waits)
        )

    def _rules(self, claim: InventoryEntry) -> bool:
        rules = list(our_rules(self.draft, claim))
        if any(c.kind == "SecurityGroup" and ids.same(c.id, claim.id) for c in self._remaining):
            return bool(rules)  # They go with the NSG.
        if claim.part == "capz":
            return False  # Azure Bastion stops working without them.
        closing = claim.part in DENY_COMPONENTS
        # They guard the hosts, and mark the subnet as ours, so they outlast both.
        first = next((c for c in self._remaining if closing or _is_guarded(c, claim)), None)
        waits = self.waits(claim) or (f"{first.kind} {ids.last(first.id)} to go" if first else "")
        if closing and not self.draft.claims.keys() - {c.key for c in self._remaining}:
            why = "the bastion is going, and this is its last step"
        else:
            why, waits = _WHY, "" if closing else waits
        for rule_id, rule in rules:
            if self.draft.hold_off(rule_id, rule) or rule_id.lower() in self.draft.steps:
                continue
            self.draft.add(Step("delete", "SecurityRule", rule_id, claim.part, why, waits=waits))
        if closing and rules and not self.cluster_is_going:
            cause = f"without our deny in {ids.last(claim.id)}, CAPZ's rule opens port 22 again"
            self.draft.warn(
                Reason.REOPENS_SSH, cause, "restrict it in the AzureCluster's securityRules"
            )
        return bool(rules)

    def _held_by(self, claim: InventoryEntry, users: list[str]) -> str:
        """What a deletion waits for. A user that we won't remove needs the user's attention."""
        for user in users:
            known = any(ids.same(user, other.id) for other in self.draft.record.claims)
            if not (known or self.draft.is_our_host(user) or claim.part == "capz"):
                cause = f"{claim.kind} {ids.last(claim.id)} is used by {ids.last(user)}, not ours"
                fix = "move that away, or set deletionPolicy: Orphan to leave things standing"
                self.draft.stuck.append(Finding(Reason.IN_USE, cause, fix))
        return f"{ids.last(users[0])} to release it" if users else ""

    def _leave(self, claim: InventoryEntry, why: str) -> bool:
        cause = f"{claim.kind} {ids.last(claim.id)} is left standing: {why}"
        self.draft.warn(Reason.LEFT_BEHIND, cause, "delete it by hand once nothing needs it")
        return False


def _is_guarded(other: InventoryEntry, rules: InventoryEntry) -> bool:
    hosts = ("MachineDeployment", "BastionHost", "NetworkInterface", "Subnet")
    return other.part == rules.part and other.kind in hosts
