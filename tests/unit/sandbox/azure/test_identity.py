"""Signing in with the real credentials, and roles."""

from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.identity.aio import (
    CertificateCredential,
    ClientSecretCredential,
    WorkloadIdentityCredential,
)
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.unit.sandbox.azure import support as a

DENIED = (403, "AuthorizationFailed")


def self_signed_pem():
    key = rsa.generate_private_key(65537, 2048)
    name, now = x509.Name.from_rfc4514_string("CN=app"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + builder.sign(key, SHA256()).public_bytes(Encoding.PEM)


async def test_each_credential_signs_in_and_is_logged_as_its_client(fake, arm, tmp_path):
    options, scope = a.credential_options(fake), f"{fake.endpoint}/.default"
    assertion = tmp_path / "token"
    assertion.write_text("service-account-token")
    credentials = {
        "secret": ClientSecretCredential("tenant", "one", "s3cret", **options),
        "certificate": CertificateCredential(
            "tenant", "two", certificate_data=self_signed_pem(), **options
        ),
        "federated": WorkloadIdentityCredential(
            tenant_id="tenant", client_id="three", token_file_path=str(assertion), **options
        ),
    }
    for credential in credentials.values():
        async with credential:
            await arm.ok("GET", a.GROUP, token=(await credential.get_token(scope)).token)

    tokens = await arm.get("/_fake/tokens")
    assert [(t["grant"], t["scope"]) for t in tokens] == [(kind, scope) for kind in credentials]
    assert "s3cret" not in str(tokens)
    callers = [request["caller"] for request in await arm.get("/_fake/requests?since=1")]
    assert callers == [token["clientID"] for token in tokens] == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("principal", "code"),
    [({"secret": "other"}, "AADSTS7000215"), ({"secret": "x", "expired": True}, "AADSTS7000222")],
)
async def test_a_wrong_or_expired_secret_is_refused(fake, arm, principal, code):
    await arm.create("/_fake/principals/app", principal)

    async with ClientSecretCredential("tenant", "app", "x", **a.credential_options(fake)) as app:
        with pytest.raises(ClientAuthenticationError, match=code):
            await app.get_token(f"{fake.endpoint}/.default")


async def test_discovery_points_back_at_the_fake(fake, arm):
    found = await arm.get("/tenant/v2.0/.well-known/openid-configuration")

    assert found["token_endpoint"] == f"{fake.endpoint}/tenant/oauth2/v2.0/token"


async def test_arm_takes_only_tokens_that_it_issued(arm):
    answer = await arm.send("GET", a.GROUP, token="made-up")

    assert answer.refusal == (401, "InvalidAuthenticationToken")
    assert answer.headers["x-ms-request-id"]


async def test_a_role_limits_actions_and_scopes(arm):
    actions = ["*/read", "Microsoft.Network/networkSecurityGroups/write"]
    token = await arm.sign_in("app", actions=actions, scopes=[a.GROUP])
    outside = a.NSG.replace("/prod/", "/prod2/")

    assert (await arm.send("PUT", a.NSG, a.located(), token=token)).status == 201
    assert (await arm.send("DELETE", a.NSG, token=token)).refusal == DENIED
    assert (await arm.send("GET", outside, token=token)).refusal == DENIED
    path = f"{a.GROUP}/providers/Microsoft.Authorization/permissions"
    assert (await arm.ok("GET", path, token=token))["value"][0]["actions"] == actions


async def test_a_put_needs_the_join_permission_even_on_an_unchanged_reference(arm):
    body = a.subnet(networkSecurityGroup=a.ref(a.NSG))
    for path, content in (a.NSG, a.located()), (a.VNET, a.vnet()), (a.SUBNET, body):
        await arm.create(path, content)

    token = await arm.sign_in("app", actions=["*/write"])
    answer = await arm.send("PUT", a.SUBNET, body, token=token)
    assert answer.refusal == (403, "LinkedAuthorizationFailed")

    token = await arm.sign_in("app", actions=["*/write", "*/networkSecurityGroups/join/action"])
    assert (await arm.send("PUT", a.SUBNET, body, token=token)).status == 200


async def test_a_role_on_one_resource_cannot_poll_its_operations(arm):
    token = await arm.sign_in("app", scopes=[a.NSG])
    accepted = await arm.send("PUT", a.NSG, a.located(), token=token)

    poll = await arm.send("GET", accepted.headers["Azure-AsyncOperation"], token=token)

    assert poll.refusal == DENIED
