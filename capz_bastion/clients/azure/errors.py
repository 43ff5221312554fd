"""What each of Azure's refusals means: try again, wait, or tell the user."""

from capz_bastion.api.base import Json
from capz_bastion.clients.azure.principal import CALLER
from capz_bastion.errors import BastionError, Stale, Transient, Waiting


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
    "InUseSubnetCannotBeDeleted",
    "InUseNetworkSecurityGroupCannotBeDeleted",
    "PublicIPAddressCannotBeDeleted",
    "ReferencedResourceNotProvisioned",
    "ResourceGroupNotFound",
    "ResourceGroupBeingDeleted",
}
_GRANT_IT = "give the cluster's identity that action, at resource group scope or wider"
_FIXES = {
    "ScopeLocked": "lift the lock (`az lock list`)",
    "RequestDisallowedByPolicy": "meet the policy, perhaps by additionalTags, or be exempted",
    "AuthorizationFailed": _GRANT_IT,
    "LinkedAuthorizationFailed": _GRANT_IT,
    "PublicIPCountLimitReached": "raise the region's quota of public IPs, or free one",
    "DnsRecordInUse": "choose another publicIP.dnsName",
    "NetworkSecurityGroupNotCompliantForAzureBastionSubnet": "remove the rule that blocks a "
    "flow that Azure Bastion requires",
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
        return Waiting(str(min(map(str, waited))), cause)
    if codes & _RACES or status == 412:
        return Stale("AzureChanged", cause)
    if codes & _BUSY and status != 200:
        found = Busy("AzureBusy", cause)
    elif status == 429:
        found = Busy("AzureThrottled", cause)
    elif (
        status >= 500 or status == 408 or codes & {*_BUSY, "RetryableError", "InternalServerError"}
    ):
        found = Transient("AzureUnavailable", cause)
    else:
        reason = code if code in _FIXES else "AzureRefused"
        return BastionError(reason, cause, _FIXES.get(code, "correct what Azure's message names"))
    found.retry_after = retry_after
    return found


def login_refusal(message: str, origin: str) -> BastionError:
    if origin == CALLER.origin:
        fix = "run `az login`, set AZURE_CLIENT_SECRET and its IDs, or pass --use-cluster-identity"
        return BastionError("LoginFailed", f"{origin} doesn't work: {message[:300]}", fix)
    # Entra ID numbers every refusal. Without a number, the request never got that far.
    _, marker, rest = message.partition("AADSTS")
    if not marker:
        return Transient("AzureUnavailable", f"logging in as {origin}: {message[:300]}")
    cause = f"Azure refused the login of {origin}: {marker}{rest.splitlines()[0][:300]}"
    return BastionError("LoginFailed", cause, "correct the identity, or renew its secret")
