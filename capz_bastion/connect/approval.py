"""Approving another person's grant. The admission policy decides who may."""

from capz_bastion.api.grant import BastionGrant
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.connect.grant_states import CHECK_CONTROLLER, has_ended, retry, state_of
from capz_bastion.connect.lookup import elsewhere
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.reasons import Reason

_PATIENCE = 15


async def read_for_approval(kube: Kube, namespace: str, name: str) -> BastionGrant:
    """Raises unless an approval of the grant would count."""
    return await retry(_PATIENCE, lambda: _read(kube, namespace, name))


async def approve(kube: Kube, shown: BastionGrant) -> None:
    """Approve the grant as it was shown, and nothing that it has become since."""

    async def attempt() -> None:
        # A write to the status also fails the guard, so compare what matters and try again.
        live = await _read(kube, shown.namespace, shown.name)
        if (live.uid, live["spec"]) != (shown.uid, shown["spec"]):
            cause = f"grant {shown.name} has changed since it was shown"
            raise BastionError(Reason.OBJECT_CHANGED, cause, "run the command again")
        await kube.patch(GRANT, live, {"spec": {"approvedBy": await kube.user_name()}})

    await retry(_PATIENCE, attempt)


async def _read(kube: Kube, namespace: str, name: str) -> BastionGrant:
    if not (grant := await kube.get(GRANT, namespace, name)):
        fix = await elsewhere(kube.list(GRANT, None, fields={"metadata.name": name}), name)
        fix = fix or "check the name and -n; `capz-bastion grants -A` lists them"
        raise BastionError(Reason.NOT_FOUND, f"namespace {namespace} has no grant {name}", fix)
    if has_ended(grant):
        reason, how = (
            (Reason.REVOKED, "was revoked")
            if grant.is_revoked
            else (Reason.EXPIRED, f"expired at {grant.expires_at}")
        )
        raise BastionError(reason, f"grant {name} {how}", "have its requester ask again")
    if not grant.is_verified:
        state = state_of(grant)
        if state.reason == Reason.WAITING:
            cause = f"the controller hasn't verified grant {name} yet: {state.cause}"
            raise Waiting(Reason.TIMED_OUT, cause, CHECK_CONTROLLER)
        cause = f"nothing vouches for the name on grant {name}, so an approval wouldn't count"
        fix = "have its requester ask again; `capz-bastion doctor` checks the admission policy"
        raise BastionError(Reason.REQUESTER_UNVERIFIED, cause, fix)
    if not (me := await kube.user_name()):
        cause = "an approval needs your name, and the API server doesn't tell it"
        fix = "check that `kubectl auth whoami` works"
        raise BastionError(Reason.REQUESTER_UNVERIFIED, cause, fix)
    if grant.user == me:
        cause = f"grant {name} is your own"
        raise BastionError(Reason.DENIED_BY_POLICY, cause, "ask another person to approve it")
    return grant
