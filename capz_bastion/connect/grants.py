"""Asking for grants, using them and ending them. The controller does the rest."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import LONGEST_GRANT, BastionGrant, GrantSpec
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import Json
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import list_for_cluster, read_cluster_objects
from capz_bastion.clients.kube.kinds import BASTION, GRANT
from capz_bastion.connect import grant_states, revoking
from capz_bastion.connect.endpoints import access_rules, list_bastions
from capz_bastion.connect.grant_states import Notify, has_ended, retry, wait_until_usable
from capz_bastion.connect.local_grants import LocalGrant, new_key
from capz_bastion.connect.lookup import no_bastion
from capz_bastion.connect.reuse import own_grants
from capz_bastion.connect.waking import GrantTime, wake_notice
from capz_bastion.errors import BastionError, SpecError
from capz_bastion.model.addresses import parse_range
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.nsg.grants import grant_sources
from capz_bastion.reasons import Reason
from capz_bastion.text import duration_of, timestamp

TIMEOUT = grant_states.TIMEOUT
USUAL_DURATION = timedelta(hours=1)


@dataclass(frozen=True)
class _Request:
    owner: ClusterKey
    cidrs: list[str]
    duration: timedelta | None
    reason: str
    targets: Sequence[str]
    # False if the command can't use a certificate. One would be good for every node.
    with_key: bool = True
    # If set, the grant ends then at the latest, whatever it has to wait for.
    until: datetime | None = None

    def time(self, bastion: Bastion) -> GrantTime:
        longest = duration_of(access_rules(bastion).max_duration) or USUAL_DURATION
        duration = min(USUAL_DURATION, longest) if self.duration is None else self.duration
        if not timedelta(0) < duration <= LONGEST_GRANT:
            cause = "a grant lasts from a second to 24 hours"
            raise SpecError(Reason.GRANT_TOO_LONG, cause, "ask for a time in that range", "--for")
        return GrantTime.on(bastion, duration)

    def spec(self, bastion: Bastion, duration: timedelta) -> Json:
        """Without the user and the key. Raises if the controller would refuse it anywhere."""
        uses_ca = access_rules(bastion).uses_ca
        wake_only = not (self.cidrs or (uses_ca and self.with_key))
        if wake_only and not bastion.is_on_demand and uses_ca:
            cause = "a certificate gives no shell on a jump VM, so this grant would open nothing"
            raise SpecError(Reason.UNSUPPORTED_TARGET, cause, "give an address, or leave it out")
        if wake_only and not bastion.is_on_demand:
            cause = f"the bastion of {self.owner} gives no certificates, so a grant needs a source"
            raise SpecError(Reason.INVALID_CIDR, cause, "give an address, or `auto`")
        grant_sources(self.cidrs, "--from")
        # Rounded up, because the rule's description holds whole seconds.
        end = datetime.now(UTC) + duration + timedelta(seconds=0.999)
        spec = {
            "clusterName": self.owner.cluster,
            # Not merged: two neighbouring /24s would become one range that is too wide.
            "cidrs": list(dict.fromkeys(str(parse_range(text, "--from")) for text in self.cidrs)),
            "expiresAt": timestamp(min(end, self.until or end)),
            "reason": self.reason,
            **({"targets": list(self.targets)} if self.targets else {}),
            **({"wakeOnly": True} if wake_only else {}),
        }
        parse(GrantSpec, spec, "spec")
        return spec


def _silent(_: str) -> None:
    pass


async def open_grant(
    kube: Kube,
    owner: ClusterKey,
    cidrs: list[str],
    duration: timedelta | None,
    reason: str = "",
    timeout: float | None = None,
    *,
    targets: Sequence[str] = (),
    notify: Notify = _silent,
) -> BastionGrant:
    """Return the grant once it is in force. If that fails, delete the grant again.

    Without a duration it lasts an hour, or as long as the bastion allows. Without a timeout
    it waits for an on-demand bastion for as long as that takes to wake.
    """
    request = _Request(owner, cidrs, duration, reason, targets)
    grant, local, patience, time = await _create(kube, request, notify, temporary=False)
    try:
        seconds = patience if timeout is None else timeout
        return await _wait(kube, grant, local, seconds, notify, time, is_strict=timeout is not None)
    except BaseException:
        # A grant that we left behind could take effect later, without anyone noticing.
        await _finish_if_cancelled(revoking.delete(kube, grant, timeout or TIMEOUT))
        raise
    finally:
        local.release()


@asynccontextmanager
async def temporary_grant(
    kube: Kube,
    owner: ClusterKey,
    cidrs: list[str],
    reason: str = "",
    duration: timedelta | None = None,
    *,
    targets: Sequence[str] = (),
    notify: Notify = _silent,
    with_key: bool = True,
    until: datetime | None = None,
) -> AsyncIterator[BastionGrant]:
    """A new grant, which ends with this block, or with the last command that has joined it."""
    request = _Request(owner, cidrs, duration, reason, targets, with_key, until)
    grant, local, patience, time = await _create(kube, request, notify, temporary=True)
    async with using(kube, grant, local, patience, notify, None if until else time) as usable:
        yield usable


@asynccontextmanager
async def using(
    kube: Kube,
    grant: BastionGrant,
    local: LocalGrant,
    timeout: float,
    notify: Notify,
    time: GrantTime | None = None,
) -> AsyncIterator[BastionGrant]:
    """Wait for a grant that we have joined. End a temporary one if we are the last to leave."""
    # A plain grant works without its folder, and nobody can have joined it then.
    is_unshared = not local.exists
    try:
        grant = await _wait(kube, grant, local, timeout, notify, time)
    except BaseException:
        if local.leave() or is_unshared:
            await _finish_if_cancelled(revoking.delete(kube, grant, TIMEOUT))
        raise
    try:
        yield grant
    finally:
        if local.leave() or is_unshared:
            await _finish_if_cancelled(revoke(kube, [grant]))


def patience_for(run_command: bool, targets: Sequence[str]) -> float:
    return grant_states.RUN_COMMAND_TIMEOUT if run_command and targets else TIMEOUT


async def _create(
    kube: Kube, request: _Request, notify: Notify, *, temporary: bool
) -> tuple[BastionGrant, LocalGrant, float, GrantTime]:
    """The grant, its folder, which we have joined, and how long it may take to open and last."""
    owner = request.owner
    bastion = Bastion(await serving_bastion(kube, owner))
    rules, time = access_rules(bastion), request.time(bastion)
    spec = request.spec(bastion, time.duration + time.reserve)
    key = new_key() if rules.uses_ca and request.with_key else None
    if bastion.is_idle:
        notify(wake_notice(bastion))
    if user := await retry(TIMEOUT, kube.user_name):
        spec["user"] = user
    elif rules.needs_verified_user:
        cause = "this bastion needs your name, and the API server doesn't tell it"
        fix = "check that `kubectl auth whoami` works"
        raise BastionError(Reason.REQUESTER_UNVERIFIED, cause, fix)
    if key:
        spec["publicKey"] = key.public
    await own_grants(kube, owner)  # Removes the keys of grants that have ended.
    metadata = {"namespace": owner.namespace, "generateName": f"{owner.cluster[:50].rstrip('.')}-"}
    body = {"apiVersion": marks.API_VERSION, "kind": GRANT.name, "metadata": metadata, "spec": spec}
    creating = asyncio.ensure_future(kube.create(GRANT, body))
    try:
        grant = BastionGrant(await asyncio.shield(creating))
        local = LocalGrant.of(grant)
        try:
            local.save(kube.config.cluster.server, key, temporary=temporary)
        except BastionError:
            if key:
                raise
    except BaseException:
        await _finish_if_cancelled(revoking.delete(kube, BastionGrant(await creating), TIMEOUT))
        raise
    run_command = rules.node_login == "RunCommand"
    if run_command and grant.targets:
        machines = ", ".join(grant.targets)
        notify(f"Asking for Azure Run Command on {machines}, which can take a minute or more.")
    return grant, local, patience_for(run_command, grant.targets), time


async def _wait(
    kube: Kube,
    grant: BastionGrant,
    local: LocalGrant,
    timeout: float,
    notify: Notify,
    time: GrantTime | None,
    *,
    is_strict: bool = False,
) -> BastionGrant:
    """`time` is None for a grant that another command has asked for."""
    keep_alive = partial(time.keep_alive, kube) if time else None
    grant = await wait_until_usable(
        kube, grant, timeout, notify, times_waking=is_strict, while_waking=keep_alive
    )
    if time:
        grant = await time.start(kube, grant, notify)
    if local.has_key:
        local.save_certificate(grant.status.certificate)
    return grant


async def serving_bastion(kube: Kube, owner: ClusterKey) -> Bastion:
    first, *others = await _bastions(kube, owner)
    # Only a choice between two takes the right to read the Cluster.
    return (await read_cluster_objects(kube, owner)).serving or first if others else first


async def _bastions(kube: Kube, owner: ClusterKey) -> list[Bastion]:
    if not (found := await list_for_cluster(kube, BASTION, owner)):
        raise await no_bastion(kube, owner)
    return found


async def require_bastion(kube: Kube, owner: ClusterKey) -> None:
    await _bastions(kube, owner)


def is_current(grant: BastionGrant) -> bool:
    """False once it has ended and the controller has closed it."""
    return not has_ended(grant) or grant.may_be_open


async def list_grants(kube: Kube, namespace: str | None, cluster: str | None) -> list[BastionGrant]:
    """None stands for all namespaces or all clusters. Raises if nothing has the cluster's name."""
    found = [g for g in await kube.list(GRANT, namespace) if cluster in (None, g.cluster_name)]
    if cluster and not found:
        await list_bastions(kube, namespace, cluster)
    return sorted(found, key=lambda g: (g.namespace, g.cluster_name, g.created_at, g.name))


async def select_grants(
    kube: Kube, owner: ClusterKey, name: str | None, *, allow_several: bool
) -> list[BastionGrant]:
    """The grant of this name, or without a name those that haven't been closed."""
    found = await list_for_cluster(kube, GRANT, owner)
    if not found:
        # Otherwise a mistyped cluster name would look like a bastion without grants.
        await require_bastion(kube, owner)
    current = list(filter(is_current, found))
    selected = [g for g in found if g.name == name] if name else current
    choices = ", ".join(f"{g.name} ({' '.join([g.user, *g.cidrs]).strip()})" for g in current)
    if name and not selected:
        cause = f"{owner} has no grant {name}"
        raise BastionError(Reason.NOT_FOUND, cause, f"its grants are: {choices or 'none'}")
    if len(selected) > 1 and not allow_several:
        cause = f"{owner} has several grants: {choices}"
        raise BastionError(Reason.AMBIGUOUS, cause, "name one, or pass --all")
    return selected


async def revoke(kube: Kube, grants: Sequence[BastionGrant], timeout: float = TIMEOUT) -> None:
    """End the grants, and return once their rules are gone."""
    for revocation in await revoking.revoke_each(kube, grants, timeout):
        if revocation.error:
            raise revocation.error


async def _finish_if_cancelled(cleanup: Awaitable[None]) -> None:
    """Unlike a plain shield, this waits for the cleanup to end. A second signal interrupts it."""
    task = asyncio.ensure_future(cleanup)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        if (caller := asyncio.current_task()) and caller.cancelling() < 2:
            await task
        raise
