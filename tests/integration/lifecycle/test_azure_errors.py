"""Each kind of error from Azure is retried, waited for or reported."""

import pytest

from tests.support.site import IN_OFFICE, spec_for

NODES = spec_for("controlPlaneNode")


def test_transient_errors_are_retried(site):
    site.start()
    before = site.snapshot()
    busy = {"code": "RetryableError", "details": ["RetryableErrorDueToAnotherOperation"]}
    canceled = {"code": "Canceled", "details": ["CanceledAndSupersededDueToAnotherOperation"]}
    unready = {"code": "RetryableError", "details": ["ReferencedResourceNotProvisioned"]}
    for path, method, fault in [
        ("virtualNetworks", "GET", {"status": 502, "html": "<h1>Bad Gateway</h1>"}),
        (
            "networkSecurityGroups",
            "GET",
            {"status": 429, "code": "TooManyRequests", "retryAfter": 1},
        ),
        (
            "azure-bastion-nsg$",
            "PUT",
            {"status": 500, "code": "InternalServerError", "when": "after"},
        ),
        ("publicIPAddresses", "PUT", {"when": "after", "times": 2}),
        ("subnets", "PUT", {"status": 409, "code": "AnotherOperationInProgress"}),
        ("subnets", "PUT", {"status": 429, **busy}),
        ("subnets", "PUT", {"status": 412, "code": "PreconditionFailed"}),
        ("bastionHosts", "PUT", {"status": 429, **unready}),
        ("bastionHosts", "PUT", {"when": "operation", "code": "InternalServerError"}),
        ("securityRules", "PUT", {"when": "operation", **canceled}),
        ("operations", "GET", {"status": 429, "code": "TooManyRequests", "times": 3}),
        ("subnets", "DELETE", {"status": 400, "code": "InUseSubnetCannotBeDeleted"}),
        ("bastionHosts", "DELETE", {"status": 503, "code": "ServiceUnavailable", "when": "after"}),
    ]:
        site.fault(path, method=method, **fault)
    site.converge(spec_for("azureBastion"))
    assert {r["properties"]["provisioningState"] for r in site.resources()} == {"Succeeded"}
    site.remove()
    assert site.snapshot() == before
    planted = [f for f in site.lab.fake("GET", "faults") if site.subscription in f["path"]]
    assert [fault["path"] for fault in planted if not fault["hits"]] == []


@pytest.mark.parametrize(
    ("status", "code", "fix"),
    [
        (403, "RequestDisallowedByPolicy", "policy"),
        (403, "AuthorizationFailed", "identity"),
        (400, "PublicIPCountLimitReached", "quota"),
    ],
)
def test_a_refusal_is_reported_and_retried_with_backoff_until_it_ends(site, status, code, fix):
    site.start()
    lift = site.fault(
        "publicIPAddresses", method="PUT", status=status, code=code, message="So sorry", times=None
    )
    site.write(spec_for("azureBastion"))
    message = site.condition(reason=code)["message"]
    assert "So sorry" in message
    assert fix in message.partition("Fix: ")[2]
    for _ in range(10):
        site.nudge()
    assert sum(write["status"] == status for write in site.writes()) <= 3
    lift()
    site.ready()


def test_a_lock_holds_up_removal_until_it_is_lifted(site):
    before = site.start().snapshot()
    lock = f"{site.group()}/providers/Microsoft.Authorization/locks/keep"
    site.put(lock, {"properties": {"level": "CanNotDelete"}})
    site.converge(NODES)
    site.delete("Bastion")
    assert "az lock" in site.condition(reason="ScopeLocked")["message"]
    site.destroy(lock)
    site.gone("Bastion")
    assert site.snapshot() == before


def test_the_identity_is_checked_on_every_pass(site):
    client = f"client-{site.namespace}"
    site.lab.fake("PUT", f"principals/{client}", {"secret": "right"})
    site.create("Secret", "login", stringData={"clientSecret": "wrong-secret"})
    secret = {"name": "login", "namespace": site.namespace}
    spec = {"type": "ServicePrincipal", "tenantID": "t", "clientID": client, "clientSecret": secret}
    site.start(spec={"identityRef": {"name": "own"}}).write(NODES)
    site.condition(reason="IdentityNotFound")

    site.create("AzureClusterIdentity", "own", spec=spec)
    by_name = {"kubernetes.io/metadata.name": site.namespace}
    for allowed, reason in [
        (None, "IdentityNotAllowed"),
        ({}, "LoginFailed"),
        ({"list": [], "selector": {}}, "IdentityNotAllowed"),
        ({"list": [site.namespace]}, "LoginFailed"),
        ({"list": ["elsewhere"]}, "IdentityNotAllowed"),
        ({"list": None, "selector": {"matchLabels": by_name}}, "LoginFailed"),
    ]:
        site.patch("AzureClusterIdentity", "own", {"spec": {"allowedNamespaces": allowed}})
        site.nudge()
        assert "wrong-secret" not in site.condition(reason=reason)["message"]
    assert site.requests() == []

    site.patch("Secret", "login", {"stringData": {"clientSecret": "right"}})
    site.nudge()
    site.ready()
    assert site.admits(IN_OFFICE)
    assert {request["caller"] for request in site.requests()} == {client}
    assert "wrong-secret" not in site.lab.controller_log
