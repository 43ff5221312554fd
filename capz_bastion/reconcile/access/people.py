"""The part of a pass that is about people: the CA, admitting grants, and what follows their end."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.grant_record import RecordSpec
from capz_bastion.api.inventory import Inventory
from capz_bastion.clients.kube.kinds import SECRET
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.planner.access import records
from capz_bastion.planner.access.authority import Authority, plan_authority
from capz_bastion.planner.access.node_script import removal_script
from capz_bastion.planner.closing import Closing
from capz_bastion.planner.observed import ObjectQuery
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.access.admission import Admission, renewal_of
from capz_bastion.reconcile.access.ledger import Change, Ledger
from capz_bastion.reconcile.access.node_keys import NodeKeys
from capz_bastion.reconcile.access.verifier import Verifier
from capz_bastion.reconcile.events import record_event
from capz_bastion.reconcile.grants import GrantReconciler
from capz_bastion.reconcile.identity import choose_access
from capz_bastion.reconcile.observe import Observer, Observers

log = logging.getLogger(__name__)

# About half an hour of trying. A line that stays admits nobody, because nothing is signed for it.
_MOST_REMOVAL_FAILURES = 12


@dataclass(frozen=True, slots=True)
class AccessState:
    """What outlives a pass."""

    verifier: Verifier
    ledger: Ledger
    node_keys: NodeKeys

    async def stop(self) -> None:
        await self.node_keys.stop()
        await self.ledger.stop()


@dataclass
class People:
    """For one cluster and one pass."""

    state: AccessState
    observers: Observers
    grants: GrantReconciler
    # None if the bastion has no CA, or it couldn't be read.
    authority: Authority | None = field(default=None, init=False)
    _wanted_keys: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.state.ledger.watch_filter = self.grants.objects.watch_filter
        self.state.ledger.track(self.grants.objects.grants)

    @property
    def next_renewal(self) -> datetime | None:
        due = filter(None, map(renewal_of, self.grants.active))
        return min((moment for moment in due if moment > self.grants.now), default=None)

    @property
    def has_lost_grants(self) -> bool:
        """Whether a record tells of a grant that is gone, and may have left its rule."""
        live = {grant.uid for grant in self.grants.objects.grants}
        lost = (record for record in self.state.ledger.records if record.grant_uid not in live)
        return any(map(records.awaits_closing, lost))

    async def admit(self) -> None:
        """Call this before any rule is planned. A grant that isn't admitted is refused."""
        objects, state = self.grants.objects, self.state
        if (bastion := objects.serving) is None or bastion.deleting or objects.deleting:
            return
        error = None
        try:
            self.authority = await self._ensure_ca(bastion)
        except BastionError as failure:
            error = failure
        ca = self.authority.ca if self.authority else None
        shared = self._observer(), state.ledger, state.node_keys
        await Admission(self.grants, bastion, *shared, ca, error, self._wanted_keys).run()
        if error := error or self.grants.verification.error:
            raise error

    def follow_up(self, closing: Closing | None) -> None:
        """Start to update the records, and to remove ended grants' keys. It waits for neither.

        `closing` is None if the pass was cut short before it had looked at the rules.
        """
        objects, ledger = self.grants.objects, self.state.ledger
        live = {grant.uid: grant for grant in (*objects.grants, *self.grants.grants)}
        for grant in live.values():
            ledger.note(grant.uid, *self._changes_for(grant))
        for record in ledger.records:
            if record.grant_uid not in live:
                ledger.note(record.grant_uid, *self._changes_without_grant(record, closing))
        self._remove_keys()

    def _observer(self) -> Observer:
        serving = self.grants.objects.serving
        inventory = serving.readable_inventory if serving else Inventory()
        return self.observers.get(choose_access(self.grants.objects, inventory)[0])

    async def _ensure_ca(self, bastion: Bastion) -> Authority | None:
        objects, kube, observer = self.grants.objects, self.observers.kube, self._observer()
        if objects.cluster is None or not bastion.uses_ca:
            return None
        if objects.is_paused(bastion):
            found = await observer.run(partial(Authority.observe, objects.owner))
            return found if found.live else None
        authority = await observer.run(partial(plan_authority, objects, bastion, self.grants.now))
        if (step := authority.step(objects.cluster.reference)) and step.body:
            written = await (kube.replace if authority.live else kube.create)(SECRET, step.body)
            # The plan, which comes next, must build on this key.
            observer.observed.answers[ObjectQuery(SECRET.name, step.id)] = written
            if authority.live is None and bastion.status.user_ca:
                message = f"Secret {step.id} was gone, so it has a new CA. Roll the nodes."
                await record_event(kube, bastion, Reason.CA_REPLACED, message, warn=True)
        return authority

    def _changes_for(self, grant: BastionGrant) -> list[Change]:
        grants, now = self.grants, self.grants.now
        verified = grants.verification.vouches_for(grant)
        changes: list[Change] = [partial(records.with_edits, grant, now, verified=verified)]
        # The mark may have come after this pass read the grant.
        if grant.moving or self.state.ledger.has_moved(grant.uid):
            return [*changes, partial(records.moved, now)]
        why = grants.review.refused.get(grant.name)
        if why is None or why.reason == Reason.WAITING:
            if grant.was_admitted:
                return [partial(records.opened, grant, now, (), verified=verified)]
            reason = Reason.PAUSED if grants.review.paused else Reason.WAITING
            return [*changes, partial(records.waiting, reason)]
        since = min(now, grant.ends_at) if grant.deleting else now
        changes.append(partial(records.not_open, why.reason, since))
        if grants.is_closed(grant.name):
            changes.append(partial(records.closed, now, grant.status.certificate_expires_at))
        return changes

    def _changes_without_grant(self, record: RecordSpec, closing: Closing | None) -> list[Change]:
        objects, now = self.grants.objects, self.grants.now
        if not (objects.cluster or objects.bastions):
            return [partial(records.left_behind, now)]
        # A later grant of the same name has taken over the rule.
        is_replaced = any(grant.name == record.grant for grant in self.grants.active)
        if (
            closing
            and closing.is_conclusive
            and (is_replaced or not closing.rules_of_grant(record.grant))
        ):
            return [partial(records.deleted, now), partial(records.closed, now, None)]
        return [partial(records.deleted, now)]

    def _remove_keys(self) -> None:
        ledger, keys = self.state.ledger, set[tuple[str, str]]()
        for record in ledger.records:
            uid = record.grant_uid
            # Unless this pass has found out, a grant that hasn't ended keeps what it has.
            wanted = () if record.ended_at else self._wanted_keys.get(uid, record.keys_on)
            for vm in record.keys_on:
                if vm not in wanted and self._is_removed(record, vm):
                    ledger.note(uid, partial(records.without_key_on, vm))
                else:
                    keys.add((uid, vm))
        self.state.node_keys.end_pass(keys)

    def _is_removed(self, record: RecordSpec, vm: str) -> bool:
        """Starts the removal if need be. Also true once there is no point in trying."""
        objects = self.grants.objects
        if objects.azure_cluster is None or objects.deleting or record.state == Reason.MOVED:
            return True
        with suppress(BastionError):
            vm_id = AzureClusterInfo.of(objects.azure_cluster).group.virtual_machine(vm)
            script, login = removal_script(record.grant_uid), self._observer().login
            run = self.state.node_keys.ensure(record.grant_uid, vm_id, script, login)
            if run.failures < _MOST_REMOVAL_FAILURES:
                is_gone = run.error and run.error.reason in (Reason.NO_VM, Reason.NOT_OWNED)
                return run.succeeded or bool(is_gone)
        log.warning("the line of grant %s stays on %s, where it admits nobody", record.grant, vm)
        return True
