"""What each of Azure's refusals means: try again, wait, or tell the user."""

from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.errors import BastionError, Stale, Transient, Waiting
from capz_bastion.reasons import Reason


class Busy(Transient):
    """Azure turned the request away unseen, so the very same one may be sent again."""


_BUSY = {"AnotherOperationInProgress", "RetryableErrorDueToAnotherOperation"}
# We plan around these, so meeting one means that somebody else was quicker.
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
_GRANT_IT = "give the cluster's identity that action, at resource group scope or wider"
_FIXES = {
    Reason.SCOPE_LOCKED: "lift the lock (`az lock list`)",
    Reason.REQUEST_DISALLOWED_BY_POLICY: (
        "meet the policy, perhaps by additionalTags, or be exempted"
    ),
    Reason.AUTHORIZATION_FAILED: _GRANT_IT,
    Reason.LINKED_AUTHORIZATION_FAILED: _GRANT_IT,
    Reason.PUBLIC_IP_COUNT_LIMIT_REACHED: "raise the region's quota of public IPs, or free one",
    Reason.DNS_RECORD_IN_USE: "choose another publicIP.dnsName",
    Reason.NETWORK_SECURITY_GROUP_NOT_COMPLIANT_FOR_AZURE_BASTION_SUBNET: (
        "remove the rule that blocks a flow that Azure Bastion requires"
    ),
}


def refusal(status: int, error: Json, about: str, retry_after: float = 0) -> BastionError:
    """`error` is the body's member of that name. A failed operation has status 200."""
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
        found = Busy(Reason.AZURE_BUSY, cause)
    elif status == 429:
        found = Busy(Reason.AZURE_THROTTLED, cause)
    elif (
        status >= 500 or status == 408 or codes & {*_BUSY, "RetryableError", "InternalServerError"}
    ):
        found = Transient(Reason.AZURE_UNAVAILABLE, cause)
    else:
        reason = Reason(code) if code in _FIXES else Reason.AZURE_REFUSED
        return BastionError(reason, cause, _FIXES.get(reason, "correct what Azure's message names"))
    found.retry_after = retry_after
    return found


def login_refusal(message: str, origin: str) -> BastionError:
    if origin == CALLER.origin:
        fix = "run `az login`, set AZURE_CLIENT_SECRET and its IDs, or pass --use-cluster-identity"
        return BastionError(Reason.LOGIN_FAILED, f"{origin} doesn't work: {message[:300]}", fix)
    # Entra ID numbers every refusal. Without a number, the request never got that far.
    _, marker, rest = message.partition("AADSTS")
    if not marker:
        return Transient(Reason.AZURE_UNAVAILABLE, f"logging in as {origin}: {message[:300]}")
    cause = f"Azure refused the login of {origin}: {marker}{rest.splitlines()[0][:300]}"
    return BastionError(Reason.LOGIN_FAILED, cause, "correct the identity, or renew its secret")
