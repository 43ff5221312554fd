"""Admitting the grants that the rules permit: the finalizer, the record, then the certificate.

None of this needs Azure, so certificates are issued and renewed while Azure is down.
"""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant, NodeKey
from capz_bastion.clients.kube.client import NotFound
from capz_bastion.errors import BastionError, Finding, Transient
from capz_bastion.model import certificates
from capz_bastion.model.certificates import Certificate, UserCA
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.planner.access import records
from capz_bastion.planner.access.authority import node_key_digest
from capz_bastion.planner.access.logins import Logins, plan_logins
from capz_bastion.planner.access.node_script import install_script
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.access.ledger import Ledger
from capz_bastion.reconcile.access.node_keys import SLOW_SECONDS, NodeKeys
from capz_bastion.reconcile.grants import Credentials, GrantReconciler
from capz_bastion.reconcile.observe import Observer
from capz_bastion.reconcile.status import as_finding
from capz_bastion.text import timestamp

# A certificate is renewed with this much left, which outlasts a restart of the controller.
_RENEW_WITH = timedelta(seconds=150)
_AT_ONCE = 4
_RUN_COMMAND_FIX = (
    "check that the VM and its Azure agent run, and that the identity has the role from "
    "`capz-bastion manifests --azure-role {subscription} --run-command`"
)


@dataclass
class Admission:
    """For one cluster and one pass."""

    grants: GrantReconciler
    bastion: Bastion
    observer: Observer
    ledger: Ledger
    node_keys: NodeKeys
    # None if the bastion has no CA, or else the error says why it can't be used.
    ca: UserCA | None
    ca_error: BastionError | None
    # By the grant's UID: the VMs that should have its key.
    wanted_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)

    async def run(self) -> None:
        """One grant's error doesn't hold up the others. The first is raised at the end."""
        slots = asyncio.Semaphore(_AT_ONCE)

        async def admit(grant: BastionGrant) -> None:
            async with slots:
                await self._admit(grant)

        results = await asyncio.gather(*map(admit, self.grants.active), return_exceptions=True)
        for result in results:
            if result and not isinstance(result, NotFound):
                raise result

    async def _admit(self, grant: BastionGrant) -> None:
        is_paused, is_first = self.grants.review.paused, not grant.was_admitted
        if is_paused and is_first:
            return
        # More sources or time also wait for the record.
        is_edited = grant.generation != grant.status.observed_generation
        opens_more = is_first or (is_edited and not records.covers(self.ledger[grant.uid], grant))
        logins = None
        try:
            if grant.public_key and self.bastion.uses_ca:
                logins = await self.observer.run(partial(plan_logins, self.bastion, grant))
            if is_first and logins and logins.unusable:
                self.grants.refuse(grant.name, logins.unusable[0])
            elif not is_paused:
                await self.grants.add_finalizer(grant.name)
            if grant.name in self.grants.review.refused:
                return
            vms = logins.vms if logins else ()
            if opens_more or not set(vms) <= {key.name for key in grant.status.node_keys}:
                await self._record(grant, vms)
        except BastionError as error:
            if opens_more:
                self.grants.refuse(grant.name, _why_not_admitted(error))
            elif logins and error.reason == Reason.NOT_RECORDED:
                # Its certificate is still renewed, but no key goes where no record would find it.
                await self.grants.publish(grant.name, self._certificate(grant, logins))
            raise
        self.wanted_keys[grant.uid] = vms
        credentials = self._certificate(grant, logins) if logins else Credentials()
        if self.ca and not is_paused:
            credentials = self._with_node_keys(credentials, grant, vms, self.ca)
        await self.grants.publish(grant.name, credentials)

    async def _record(self, grant: BastionGrant, vms: tuple[str, ...]) -> None:
        verified = self.grants.verification.vouches_for(grant)
        opened = partial(records.opened, grant, self.grants.now, vms, verified=verified)
        try:
            await self.ledger.store(grant.uid, opened)
        except BastionError as error:
            cause = f"no grant opens without its record, which can't be written: {error}"
            fix = "apply this release's CRDs and roles, with `capz-bastion manifests`"
            raise BastionError(Reason.NOT_RECORDED, cause, fix) from None

    def _certificate(self, grant: BastionGrant, logins: Logins) -> Credentials:
        now, standing = self.grants.now, Credentials.of(grant)
        if self.ca is None or self.grants.verification.error:
            error = self.ca_error or self.grants.verification.error
            if grant.status.certificate_expires_at > timestamp(now) or error is None:
                return standing
            reason = Reason.OPENING if isinstance(error, Transient) else Reason.INVALID_CA
            return replace(standing, obstacle=Finding(reason, f"it has no certificate: {error}"))
        identity = certificates.key_id(grant.user, grant.namespace, grant.name)
        key = certificates.grant_key(grant.public_key)
        wanted = self.ca.describe(key, identity, logins.principals)
        due, held = renewal_of(grant), Certificate.read(standing.certificate)
        is_in_date = held and held.end and held.end <= grant.ends_at and not (due and due <= now)
        if held == wanted and is_in_date:
            return standing
        start = now - certificates.CLOCK_SKEW
        end = min(start + certificates.LIFETIME, grant.ends_at)
        certificate = self.ca.sign(wanted, start, end)
        return replace(standing, certificate=certificate, expires_at=timestamp(end))

    def _with_node_keys(
        self, credentials: Credentials, grant: BastionGrant, vms: tuple[str, ...], ca: UserCA
    ) -> Credentials:
        digest, before = node_key_digest(ca, grant), {k.name: k for k in grant.status.node_keys}
        keys, obstacles = list[NodeKey](), list[Finding]()
        for vm in vms:
            wanted = NodeKey(name=vm, digest=digest)
            obstacle = None if before.get(vm) == wanted else self._install(grant, vm, ca)
            if obstacle is None:
                keys.append(wanted)
            elif vm in before:
                keys.append(before[vm])  # It works until it is replaced.
            else:
                obstacles.append(obstacle)
        # A failure is reported once no other target is left to wait for.
        first = min(obstacles, key=lambda found: found.reason != Reason.OPENING, default=None)
        return replace(credentials, node_keys=keys, obstacle=credentials.obstacle or first)

    def _install(self, grant: BastionGrant, vm: str, ca: UserCA) -> Finding | None:
        """Why the key is not on the VM yet."""
        cluster = AzureClusterInfo.of(self.grants.objects.require_clusters()[1])
        script = install_script(grant.uid, ca.trusted, grant.ends_at)
        vm_id = cluster.group.virtual_machine(vm)
        run = self.node_keys.ensure(grant.uid, vm_id, script, self.observer.login)
        fix = _RUN_COMMAND_FIX.format(subscription=cluster.group.subscription)
        if run.error and (run.failures > 3 or not isinstance(run.error, Transient)):
            cause = f"Run Command can't install the key on {vm}: {run.error.findings[0].cause}"
            return Finding(Reason.RUN_COMMAND_FAILED, cause, fix, "spec.targets")
        if run.is_slow:
            cause = f"Run Command on {vm} has not finished within {SLOW_SECONDS} s"
            return Finding(Reason.RUN_COMMAND_FAILED, cause, fix, "spec.targets")
        installing = Finding(Reason.OPENING, f"Run Command is installing the key on {vm}")
        return None if run.succeeded else installing


def renewal_of(grant: BastionGrant) -> datetime | None:
    """When its certificate is due. None if it has none, or one that lasts as long as the grant."""
    end = (held := Certificate.read(grant.status.certificate)) and held.end
    return end - _RENEW_WITH if end and end < grant.ends_at.replace(microsecond=0) else None


def _why_not_admitted(error: BastionError) -> Finding:
    if isinstance(error, Transient):
        return Finding(Reason.WAITING, f"we will try again: {error}")
    return as_finding(error)
