"""Identities, clouds, hubs, and tenants that must not reach each other."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from capz_bastion.api import marks
from capz_bastion.clients.azure import credentials
from capz_bastion.clients.azure.clouds import CLOUDS, CloudUrls
from capz_bastion.clients.azure.principal import Principal
from tests.support.lab import eventually
from tests.support.site import IN_OFFICE, STRANGER, Site, spec_for

NODES = spec_for("controlPlaneNode")


def certificate(password=None):
    key = rsa.generate_private_key(65537, 2048)
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    lock = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock)
    return (private + builder.sign(key, hashes.SHA256()).public_bytes(pem)).decode()


def give_identity(site, name, kind, data=None, **spec):
    """An identity that only the site's namespace may use. Returns its client ID."""
    client = f"{name}-{site.namespace}"
    spec |= {"type": kind, "tenantID": "t", "clientID": client}
    if data:
        site.create("Secret", name, stringData=data)
        spec["clientSecret"] = {"name": name, "namespace": site.namespace}
    site.create(
        "AzureClusterIdentity", name, spec=spec | {"allowedNamespaces": {"list": [site.namespace]}}
    )
    use_identity(site, site.namespace, name)
    return client


def use_identity(site, namespace, name):
    site.patch(
        "AzureCluster", site.name, {"spec": {"identityRef": {"namespace": namespace, "name": name}}}
    )


def logins(site, client):
    return [token for token in site.lab.fake("GET", "tokens") if token["clientID"] == client]


def test_each_kind_of_identity_logs_in_to_each_cloud(lab, site, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("federated")
    monkeypatch.setitem(lab.controller_env, "AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "token"))
    lab.start_controller("--namespace", site.namespace)
    site.start().converge(NODES)
    with_password = {"certificate": certificate(b"pw"), "password": "pw"}
    grants = {}
    for name, kind, data, cloud in [
        ("secret", "ManualServicePrincipal", {"clientSecret": "s"}, "AzureChinaCloud"),
        ("pem", "ServicePrincipalCertificate", {"clientSecret": certificate()}, "AzurePublicCloud"),
        ("aso", "ServicePrincipalCertificate", with_password, "AzurePublicCloud"),
        ("workload", "WorkloadIdentity", None, "AzureUSGovernmentCloud"),
    ]:
        site.patch("AzureCluster", "demo", {"spec": {"azureEnvironment": cloud}})
        client = give_identity(site, name, kind, data)
        eventually(lambda client=client: any(r["caller"] == client for r in site.requests()))
        site.ready()
        site.pass_again()
        (login,) = logins(site, client)
        assert login["scope"] == CLOUDS[cloud].scope
        grants[name] = login["grant"]
    assert grants["secret"] != grants["pem"] == grants["aso"] != grants["workload"]

    give_identity(site, "path", "ServicePrincipalCertificate", certPath="/etc/passwd")
    site.condition(reason="UnsupportedIdentity")
    give_identity(site, "junk", "ServicePrincipalCertificate", {"clientSecret": "hunter2"})
    assert "hunter2" not in site.condition(reason="InvalidIdentity")["message"]


def test_a_managed_identity_is_asked_for_by_its_client_id(monkeypatch):
    # The real one would dial the instance metadata service.
    monkeypatch.setattr(credentials, "ManagedIdentityCredential", lambda **options: options)
    cloud = CloudUrls("https://127.0.0.1:1", "https://127.0.0.1:1").cloud("AzurePublicCloud")
    built = credentials.credential_for(Principal("managed", "t", "the-client"), cloud, None)
    assert built["client_id"] == "the-client"


def test_an_expired_secret_is_reported_and_a_new_one_is_picked_up(site):
    site.start()
    client = give_identity(site, "own", "ServicePrincipal", {"clientSecret": "old"})
    site.lab.fake("PUT", f"principals/{client}", {"secret": "old", "expired": True})
    site.write(NODES)
    message = site.condition(reason="LoginFailed")["message"]
    assert "AADSTS7000222" in message
    assert "renew" in message
    site.lab.fake("PUT", f"principals/{client}", {"secret": "new"})
    site.patch("Secret", "own", {"stringData": {"clientSecret": "new"}})
    site.ready()


def test_a_tenant_cannot_borrow_the_identity_of_another(lab, site):
    site.start()
    client = give_identity(site, "private", "ServicePrincipal", {"clientSecret": "s"})
    site.converge(NODES)
    site.quiet()
    record = site.get("Bastion")["metadata"]["annotations"][marks.RECORD]
    before, calls = site.snapshot(), site.requests()

    thief = Site(lab).start()
    use_identity(thief, site.namespace, "private")
    thief.write(NODES)
    thief.condition(reason="IdentityNotAllowed")
    # Without a Cluster, removal takes the identity from the inventory.
    forged = {"annotations": {marks.RECORD: record}, "finalizers": [marks.FINALIZER]}
    thief.create("Bastion", "ghost", forged, spec={"clusterName": "ghost", **NODES})
    thief.delete("Bastion", "ghost")
    thief.condition(reason="IdentityNotAllowed", name="ghost")
    assert (site.snapshot(), site.requests()) == (before, calls)
    assert [request for request in thief.requests() if request["caller"] == client] == []
    assert json.loads(record)["access"]["identity"]["name"] == "private"


def test_on_a_shared_nsg_a_tenant_cannot_write_rules_for_the_subnet_of_another(site):
    site.start_in_own_vnet()
    for destination in ("172.16.1.0/24", "172.16.0.0/16", "Internet"):
        rule = {"name": "in", "source": "*", "destination": destination}
        site.write(spec_for("controlPlaneNode", securityGroup={"ingressRules": [rule]}))
        assert "172.16.0.0/24" in site.condition(reason="RuleOutsideBastion")["message"]
    assert site.writes() == []


def test_deleting_a_namespace_with_its_credential_is_not_blocked(site):
    site.start_in_own_vnet()
    give_identity(site, "own", "ServicePrincipal", {"clientSecret": "s"})
    site.converge(NODES)
    site.delete("Secret", "own")
    assert site.lab.kubectl("delete", "namespace", site.namespace, "--wait=false").returncode == 0
    site.gone("Bastion")
    assert (
        site.network("networkSecurityGroups/their-nsg")
        in site.lab.controller_log.rpartition("left in Azure")[2]
    )


@pytest.fixture
def hub(lab):
    """An Azure Bastion in another subscription."""
    hub = Site(lab, "hub")
    east = {"location": "eastus"}
    hub.put(hub.group(), east)
    subnets = [{"name": "AzureBastionSubnet", "properties": {"addressPrefix": "192.168.0.0/26"}}]
    space = {"addressSpace": {"addressPrefixes": ["192.168.0.0/24"]}, "subnets": subnets}
    vnet = hub.put(hub.network("virtualNetworks/hub"), east | {"properties": space})
    standard = east | {"sku": {"name": "Standard"}}
    ip = hub.put(
        hub.network("publicIPAddresses/hub"),
        standard | {"properties": {"publicIPAllocationMethod": "Static"}},
    )
    links = {
        "subnet": {"id": f"{vnet['id']}/subnets/AzureBastionSubnet"},
        "publicIPAddress": {"id": ip["id"]},
    }
    host = {"enableTunneling": True, "ipConfigurations": [{"name": "a", "properties": links}]}
    hub.host = hub.put(hub.network("bastionHosts/shared"), standard | {"properties": host})["id"]
    return hub


def test_a_hub_host_is_checked_and_used_and_nothing_is_written_there(site, hub):
    site.start().write({"azureBastion": {"existing": {"id": hub.host + "x"}}})
    site.condition(reason="NotFound")
    site.write({"azureBastion": {"existing": {"id": hub.host}}})
    site.condition(reason="NotPeered")
    assert site.admits(STRANGER)

    vnets = site.network("virtualNetworks/demo-vnet"), hub.network("virtualNetworks/hub")
    for here, there in (vnets, vnets[::-1]):
        site.put(
            f"{here}/virtualNetworkPeerings/p",
            {"properties": {"remoteVirtualNetwork": {"id": there}}},
        )
    before = site.snapshot(), hub.snapshot()
    site.nudge()
    (endpoint,) = site.ready()["endpoints"]
    assert (endpoint["resourceID"], endpoint["tunneling"]) == (hub.host, True)
    assert not site.admits(IN_OFFICE)
    site.remove()
    assert (site.snapshot(), hub.snapshot()) == before
    assert hub.writes() == []
