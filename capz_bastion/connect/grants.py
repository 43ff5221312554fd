"""Asking for a grant and giving it back. It takes only the right to create and delete grants."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from capz_bastion.api import marks
from capz_bastion.api.grant import LONGEST_GRANT, GrantSpec
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import Json
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import list_for_cluster
from capz_bastion.clients.kube.kinds import BASTION, GRANT
from capz_bastion.errors import BastionError, SpecError, Transient, Waiting
from capz_bastion.model.addresses import parse_range
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import condition_of, name_of
from capz_bastion.planner.nsg.grants import grant_sources
from capz_bastion.reasons import Reason
from capz_bastion.text import timestamp

T = TypeVar("T")

PATIENCE = 120
# The reasons for which waiting can help. With any other, somebody has to act first.
_PASSING = (
    None,
    Reason.OPENING,
    Reason.AZURE_BUSY,
    Reason.AZURE_CHANGED,
    Reason.AZURE_THROTTLED,
    Reason.AZURE_UNAVAILABLE,
)
_CHECK_CONTROLLER = "check that the controller runs; `capz-bastion status` says what it is doing"


async def open_grant(
    kube: Kube,
    owner: ClusterKey,
    cidrs: list[str],
    duration: timedelta,
    reason: str = "",
    patience: float = PATIENCE,
) -> Json:
    """Return the grant once its rule is in force. One that doesn't get there is taken back."""
    if not timedelta(0) < duration <= LONGEST_GRANT:
        cause = "a grant lasts from a second to 24 hours"
        raise SpecError(Reason.GRANT_TOO_LONG, cause, "ask for a time in that range", "--for")
    grant_sources(cidrs, "--from")
    spec = {
        "clusterName": owner.cluster,
        # Not merged: two neighbouring /24s would become one range that is too wide.
        "cidrs": list(dict.fromkeys(str(parse_range(text, "--from")) for text in cidrs)),
        # Rounded up, because the rule's description holds whole seconds.
        "expiresAt": timestamp(datetime.now(UTC) + duration + timedelta(seconds=0.999)),
        "reason": reason,
    }
    parse(GrantSpec, spec, "spec")
    await require_bastion(kube, owner)
    metadata = {"namespace": owner.namespace, "generateName": f"{owner.cluster[:50].rstrip('.')}-"}
    body = {"apiVersion": marks.API_VERSION, "kind": GRANT.name, "metadata": metadata, "spec": spec}
    creating = asyncio.ensure_future(kube.create(GRANT, body))
    try:
        grant = await asyncio.shield(creating)
        return await _within(patience, lambda: _in_force(kube, grant))
    except BaseException:
        # Left there, it could open later, with nobody watching.
        await _despite_a_signal(_delete(kube, await creating, patience))
        raise


async def require_bastion(kube: Kube, owner: ClusterKey) -> None:
    if not await list_for_cluster(kube, BASTION, owner):
        raise BastionError(Reason.NO_BASTION, f"{owner} has no bastion", "check the name and -n")


async def revoke(kube: Kube, grants: Sequence[Json], patience: float = PATIENCE) -> None:
    """Return once their rules are gone."""

    async def end(grant: Json) -> None:
        await _delete(kube, grant, patience)
        await _within(patience, partial(_gone, kube, grant))

    # One that fails must not keep the others open.
    for outcome in await asyncio.gather(*map(end, grants), return_exceptions=True):
        if outcome:
            raise outcome


@asynccontextmanager
async def temporary_grant(
    kube: Kube,
    owner: ClusterKey,
    cidrs: list[str],
    reason: str = "",
    duration: timedelta = timedelta(hours=1),
) -> AsyncIterator[Json]:
    grant = await open_grant(kube, owner, cidrs, duration, reason)
    try:
        yield grant
    finally:
        await _despite_a_signal(revoke(kube, [grant]))


async def _despite_a_signal(cleanup: Awaitable[None]) -> None:
    """A shield alone would let the program end first. Only a second signal cuts this short."""
    task = asyncio.ensure_future(cleanup)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        if (caller := asyncio.current_task()) and caller.cancelling() < 2:
            await task
        raise


async def _delete(kube: Kube, grant: Json, patience: float) -> None:
    try:
        await _within(patience, partial(kube.delete, GRANT, grant))
    except BastionError as error:
        spec, name, namespace = grant["spec"], name_of(grant), grant["metadata"]["namespace"]
        cause = f"grant {name} stays until {spec['expiresAt']}: {error}"
        fix = f"run `capz-bastion revoke {spec['clusterName']} {name} -n {namespace}`"
        raise BastionError(error.reason, cause, fix) from None


async def _within(seconds: float, look: Callable[[], Awaitable[T]]) -> T:
    attempts = AsyncRetrying(
        retry=retry_if_exception_type((Waiting, Transient)),
        wait=wait_fixed(0.2),
        stop=stop_after_delay(seconds),
        reraise=True,
    )

    async def once() -> T:
        return await look()

    return await attempts(once)


async def _in_force(kube: Kube, grant: Json) -> Json:
    live = await kube.get(GRANT, grant["metadata"]["namespace"], name_of(grant))
    if live is None:
        raise BastionError(Reason.REVOKED, f"someone deleted grant {name_of(grant)}")
    ready = condition_of(live, "Ready")
    # Without a ready host the rule is in place all the same, and the host may yet answer.
    if ready.get("status") == "True" or ready.get("reason") == Reason.NO_READY_ENDPOINT:
        return live
    if ready.get("reason") in _PASSING:
        cause = f"the grant didn't take effect in time: {ready.get('message', 'it has no status')}"
        raise Waiting(Reason.TIMED_OUT, cause, _CHECK_CONTROLLER)
    raise BastionError(ready["reason"], f"the grant can't take effect: {ready.get('message')}")


async def _gone(kube: Kube, grant: Json) -> None:
    if live := await kube.get(GRANT, grant["metadata"]["namespace"], name_of(grant)):
        said = condition_of(live, "Ready").get("message", "")
        cause = f"grant {name_of(grant)} is revoked, but its rule may still be there: {said}"
        raise Waiting(Reason.TIMED_OUT, cause, _CHECK_CONTROLLER)
