"""Reads Azure's responses, and translates its errors into ours: retry, wait or tell the user."""

import asyncio
import json

from azure.core.rest import AsyncHttpResponse

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.errors import BastionError, Stale, Transient, Waiting
from capz_bastion.reasons import Reason


class NotAttempted(Transient):
    """Azure rejected the request without acting on it, so it is safe to send again."""


# Parsing this many bytes takes about 10 ms.
_LARGE_BODY = 1 << 20
_BUSY = {"AnotherOperationInProgress", "RetryableErrorDueToAnotherOperation"}
# The planner avoids these, so getting one means that someone changed Azure after we read it.
_RACES = {
    "PreconditionFailed",
    "Canceled",
    "CanceledAndSupersededDueToAnotherOperation",
    "SecurityRuleConflict",
    "NetcfgSubnetRangesOverlap",
    "NetcfgInvalidSubnet",
}
_WAITS = {
    Reason.IN_USE_SUBNET_CANNOT_BE_DELETED,
    Reason.IN_USE_NETWORK_SECURITY_GROUP_CANNOT_BE_DELETED,
    Reason.PUBLIC_IP_ADDRESS_CANNOT_BE_DELETED,
    Reason.REFERENCED_RESOURCE_NOT_PROVISIONED,
    Reason.RESOURCE_GROUP_NOT_FOUND,
    Reason.RESOURCE_GROUP_BEING_DELETED,
}
_GRANT_THE_ACTION = "give the cluster's identity that action, at resource group scope or wider"
_FIXES = {
    Reason.SCOPE_LOCKED: "lift the lock (`az lock list`)",
    Reason.REQUEST_DISALLOWED_BY_POLICY: (
        "meet the policy, perhaps by additionalTags, or be exempted"
    ),
    Reason.AUTHORIZATION_FAILED: _GRANT_THE_ACTION,
    Reason.LINKED_AUTHORIZATION_FAILED: _GRANT_THE_ACTION,
    Reason.PUBLIC_IP_COUNT_LIMIT_REACHED: "raise the region's quota of public IPs, or free one",
    Reason.DNS_RECORD_IN_USE: "choose another publicIP.dnsName",
    Reason.NETWORK_SECURITY_GROUP_NOT_COMPLIANT_FOR_AZURE_BASTION_SUBNET: (
        "remove the rule that blocks a flow that Azure Bastion requires"
    ),
}


def translate_error(status: int, error: Json, about: str, retry_after: float = 0) -> BastionError:
    """`error` is the `error` object of the response. Pass status 200 for a failed operation."""
    details = [detail for detail in error.get("details") or [] if isinstance(detail, dict)]
    code = str(error.get("code") or "")
    codes = {code, *(detail.get("code") for detail in details)}
    message = " ".join(str(part["message"]) for part in (error, *details) if part.get("message"))
    cause = f"{about}: {code or f'HTTP {status}'}: {message[:1500] or 'no message'}"
    found: Transient
    if waited := codes & _WAITS:
        return Waiting(Reason(min(map(str, waited))), cause)
    if codes & _RACES or status == 412:
        return Stale(Reason.AZURE_CHANGED, cause)
    if codes & _BUSY and status != 200:
        found = NotAttempted(Reason.AZURE_BUSY, cause)
    elif status == 429:
        found = NotAttempted(Reason.AZURE_THROTTLED, cause)
    elif (
        status >= 500 or status == 408 or codes & {*_BUSY, "RetryableError", "InternalServerError"}
    ):
        found = Transient(Reason.AZURE_UNAVAILABLE, cause)
    else:
        reason = Reason(code) if code in _FIXES else Reason.AZURE_REFUSED
        return BastionError(reason, cause, _FIXES.get(reason, "correct what Azure's message names"))
    found.retry_after = retry_after
    return found


def translate_login_error(message: str, origin: str) -> BastionError:
    if origin == CALLER.origin:
        fix = "run `az login`, set AZURE_CLIENT_SECRET and its IDs, or pass --use-cluster-identity"
        return BastionError(Reason.LOGIN_FAILED, f"{origin} doesn't work: {message[:300]}", fix)
    # The node's metadata service refuses this one itself, and will do so again.
    if "has not been assigned" in message or "No identity has been assigned" in message:
        cause = f"the managed identity of {origin} has not been assigned to the controller's node"
        fix = "assign it to every node that may run the controller, or correct its clientID"
        return BastionError(Reason.LOGIN_FAILED, cause, fix)
    # Entra ID gives every rejection an AADSTS code. Without one, the request didn't reach it.
    _, marker, rest = message.partition("AADSTS")
    if not marker:
        return Transient(Reason.AZURE_UNAVAILABLE, f"logging in as {origin}: {message[:300]}")
    cause = f"Azure refused the login of {origin}: {marker}{rest.splitlines()[0][:300]}"
    return BastionError(Reason.LOGIN_FAILED, cause, "correct the identity, or renew its secret")


def json_body(response: AsyncHttpResponse, *, lenient: bool = False) -> Json:
    try:
        if isinstance(body := response.json(), dict):
            return body
    except ValueError:
        pass
    if lenient:
        return {}
    raise Transient(Reason.AZURE_UNAVAILABLE, "Azure's answer is not JSON")


async def large_json_body(response: AsyncHttpResponse) -> Json:
    """Like `json_body`, but the event loop keeps running: a page of full NSGs is tens of MiB."""
    if len(response.content) < _LARGE_BODY:
        return json_body(response)
    try:
        # The C parser lets go of the GIL only while it calls a hook that is written in Python.
        body = await asyncio.to_thread(json.loads, response.content, object_hook=lambda part: part)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise Transient(Reason.AZURE_UNAVAILABLE, "Azure's answer is not JSON")
    return body


def retry_after_of(response: AsyncHttpResponse) -> float:
    value = response.headers.get("Retry-After", "")
    return float(value) if value.replace(".", "", 1).isdecimal() else 0


def error_in(
    response: AsyncHttpResponse, method: str, about: str, absent_ok: bool
) -> BastionError | None:
    if (status := response.status_code) < 400:
        return None
    found = json_body(response, lenient=True).get("error")
    error: Json = found if isinstance(found, dict) else {}
    # A 404 from a proxy, or for the whole subscription, doesn't mean that the resource is gone.
    if status == 404 and absent_ok and error.get("code") not in (None, "SubscriptionNotFound"):
        return None
    if status == 404 and method == "PUT" and error.get("code") != Reason.RESOURCE_GROUP_NOT_FOUND:
        return Stale(Reason.AZURE_CHANGED, f"{about}: its parent is gone")
    if status == 409 and method == "POST" and error.get("code") == "Conflict":
        # A VM runs one command at a time, and each takes too long to resend ours at once.
        return Transient(Reason.AZURE_BUSY, f"{about}: the VM is busy with another command")
    return translate_error(status, error, about, retry_after_of(response))
