"""`clusterctl move` between two management clusters that share one Azure."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.serialization import (
    load_ssh_public_identity,
    load_ssh_public_key,
)

from capz_bastion.api import marks
from capz_bastion.install import manifests
from capz_bastion.planner.access.verification import SETTLING
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp
from tests.e2e import workload
from tests.e2e.cluster_api import management_cluster
from tests.e2e.workload import names
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.site import HOME, IN_OFFICE, STRANGER, Site, spec_for

pytestmark = pytest.mark.e2e

RECORD = Kind(marks.API_VERSION, "BastionGrantRecord")
WAY_IN = {
    "azureMachine": {"nsg": "demo-bastion-nsg"},
    "azureBastion": {"nsg": "demo-azure-bastion-nsg", "port": 443},
}


@pytest.fixture
def target(lab, binaries, tmp_path):
    shared = {"azure": lab.sandbox.azure, "loop": lab.loop}
    with management_cluster(tmp_path / "target", binaries, **shared) as other:
        other.start_controller()
        yield other
        print(other.controller_log[-20_000:])
        assert "Traceback" not in other.controller_log


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr


def move_arguments(site, target):
    return (
        *("move", "--namespace", site.namespace, "-v", "5"),
        *("--kubeconfig", site.lab.sandbox.kubeconfig),
        *("--to-kubeconfig", target.sandbox.kubeconfig),
    )


def identities(status):
    return [(e["name"], e["address"], e["hostKey"]) for e in status["endpoints"]]


@pytest.mark.parametrize("written", ["as a Bastion", "on the AzureCluster"])
def test_a_suspended_bastion_moves_and_keeps_its_addresses_and_host_keys(
    site, target, clusterctl, written
):
    workload.start(site)
    write = site.write if written == "as a Bastion" else site.write_bastion_spec
    write(spec_for("azureMachine", replicas=2))
    before = identities(site.ready())
    site.condition("PublicSSHClosed", status="True")
    grant = {"clusterName": site.name, "cidrs": [f"{HOME}/32"], "reason": "a move"}
    expires = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    site.create("BastionGrant", "on-call", spec=grant | {"expiresAt": expires})
    eventually(lambda: workload.expect(site.get("BastionGrant", "on-call"), "Ready"))
    move = move_arguments(site, target)

    refused = clusterctl(*move)
    assert refused.returncode == 1
    for machine in names(site.ours("Machine")):
        assert f"{machine} is still provisioning the node" in refused.stderr

    succeeds(site.lab.cli("suspend", site.name, "-n", site.namespace, "--wait"))
    assert site.all("Machine") == []
    writes, secrets = site.writes(), names(site.ours("Secret"))
    succeeds(clusterctl(*move))

    moved = Site(target, namespace=site.namespace, subscription=site.subscription)
    workload.report_control_plane(moved)
    for kind in ("Cluster", "Bastion", "BastionGrant", "MachineDeployment"):
        assert site.all(kind) == []
    assert names(moved.ours("Secret")) == secrets
    assert marks.SUSPENDED in moved.get("Bastion")["metadata"]["annotations"]
    moved.condition(reason="Suspended")
    moved.pass_again()
    assert moved.writes() == writes

    succeeds(target.cli("resume", site.name, "-n", site.namespace, "--wait"))
    assert identities(moved.ready()) == before
    eventually(lambda: workload.expect(moved.get("BastionGrant", "on-call"), "Ready"))

    # The new management cluster knows what is ours.
    if written == "as a Bastion":
        moved.remove()
    else:
        moved.write_bastion_spec({})
        moved.gone("Bastion")
    assert not [r["id"] for r in moved.resources() if marks.OWNER_TAG in (r.get("tags") or {})]


def test_an_idle_bastion_of_a_set_moves_without_suspension_and_without_the_set(
    site, target, clusterctl
):
    workload.start(site)
    own_namespace = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    template = {"spec": spec_for("azureMachine", onDemand={"idleAfter": "1s"})}
    spec = {"namespaceSelector": own_namespace, "clusterSelector": {}, "template": template}
    manifest = site.kind("BastionSet").manifest({"name": "fleet"}, spec=spec | {"prune": True})
    site.lab.run(site.lab.kube.create(manifest))
    site.condition(reason="Idle", name="demo-fleet")
    site.condition("PublicSSHClosed", status="True", name="demo-fleet")
    before, writes = identities(site.ready("demo-fleet")), site.writes()

    succeeds(clusterctl(*move_arguments(site, target)))

    moved = Site(target, namespace=site.namespace, subscription=site.subscription)
    workload.report_control_plane(moved)
    moved.condition(reason="Idle", name="demo-fleet")
    assert site.all("Bastion") == [] and target.kubectl("get", "bastionsets").stdout == ""
    succeeds(site.lab.kubectl("delete", "bastionset", "fleet"))
    target.run(target.kube.create(manifest))
    succeeds(target.kubectl("wait", "bastionset/fleet", "--for=jsonpath={.status.upToDate}=1"))
    moved.pass_again("demo-fleet")
    assert names(moved.all("Bastion")) == ["demo-fleet"] and moved.all("Machine") == []
    assert moved.writes() == writes

    succeeds(target.cli("grant", "demo", "-n", site.namespace, "--from", HOME))
    assert identities(moved.ready("demo-fleet")) == before


class Person:
    """Someone with a credential of their own, and one of our roles in the site's namespace."""

    def __init__(self, site, name, role=manifests.ON_CALL):
        self.site, self.name, lab = site, name, site.lab
        binding = ("rolebinding", name, f"--user={name}", f"--clusterrole={role}")
        succeeds(lab.kubectl("create", *binding, "-n", site.namespace))
        self._env = lab.env | {"KUBECONFIG": str(lab.run(lab.sandbox.kubeconfig_for_user(name)))}

    def kubectl(self, *arguments, stdin=None):
        return self.site.lab.kubectl(
            *arguments, "-n", self.site.namespace, stdin=stdin, env=self._env
        )

    def ask(self, grant, source, user=None):
        spec = {
            "clusterName": self.site.name,
            "user": user or self.name,
            "publicKey": OTHER_KEY,
            "cidrs": [f"{source}/32"],
            "expiresAt": timestamp(datetime.now(UTC) + timedelta(hours=1)),
        }
        manifest = self.site.kind("BastionGrant").manifest({"name": grant}, spec=spec)
        return self.kubectl("create", "-f", "-", stdin=json.dumps(manifest))

    def sign(self, grant, field):
        patch = json.dumps({"spec": {field: self.name}})
        succeeds(self.kubectl("patch", "bastiongrant", grant, "--type=merge", "-p", patch))


def grant_with_reason(site, name, reason):
    def look():
        grant = site.get("BastionGrant", name)
        assert condition_of(grant, "Ready").get("reason") == reason, grant.get("status")
        return grant

    return eventually(look)


def records_in_states(site, **states):
    def look():
        found = site.lab.run(site.lab.kube.request("GET", RECORD.path(site.namespace)))["items"]
        specs = [record["spec"] for record in found]
        assert sorted((spec["grant"], spec["state"]) for spec in specs) == sorted(states.items())
        return {spec["grant"]: spec for spec in specs}

    return eventually(look)


@pytest.mark.parametrize("strategy", WAY_IN)
def test_other_peoples_grants_neither_block_a_move_nor_outlast_it(
    site, target, clusterctl, strategy
):
    # Both policies vouch only for grants that are created after this.
    time.sleep(SETTLING.total_seconds())
    workload.start(site)
    access = {"certificates": True, "requireApproval": True}
    authority = site.converge(spec_for(strategy) | {"access": access})["userCA"]
    alice, bob = Person(site, "alice"), Person(site, "bob")
    carol = Person(site, "carol", manifests.APPROVER)
    sources = {
        "alices": HOME,
        "bobs": "198.51.100.8",
        "pending": "198.51.100.9",
        "revoked": "198.51.100.10",
    }
    for grant, person in {"alices": alice, "bobs": bob, "pending": alice, "revoked": bob}.items():
        succeeds(person.ask(grant, sources[grant]))
    for grant in ("alices", "bobs", "revoked"):
        carol.sign(grant, "approvedBy")
        assert grant_with_reason(site, grant, "InForce")["status"]["certificate"]
    alice.sign("revoked", "revokedBy")
    grant_with_reason(site, "revoked", "Revoked")
    records_in_states(
        site, alices="InForce", bobs="InForce", pending="AwaitingApproval", revoked="Revoked"
    )

    def admitted():
        return [
            grant for grant, source in sources.items() if site.admits(source, **WAY_IN[strategy])
        ]

    if strategy == "azureMachine":
        succeeds(site.lab.cli("suspend", site.name, "-n", site.namespace, "--wait"))
    assert admitted() == ["alices", "bobs"]
    secret = site.get("Secret", "demo-bastion-ca")["data"]

    succeeds(clusterctl(*move_arguments(site, target)))

    moved = Site(target, namespace=site.namespace, subscription=site.subscription)
    workload.report_control_plane(moved)
    # One that was never opened doesn't belong to the Cluster yet, and stays behind.
    assert names(site.all("BastionGrant")) == ["pending"]
    assert not grant_with_reason(site, "pending", "NoBastion")["status"].get("certificate")
    assert names(moved.all("BastionGrant")) == ["alices", "bobs", "revoked"]
    grant_with_reason(moved, "revoked", "Revoked")
    assert site.get("Secret", "demo-bastion-ca") is None
    for grant in ("alices", "bobs"):
        status = grant_with_reason(moved, grant, "RequesterUnverified")["status"]
        assert not status.get("certificate")
    eventually(lambda: admitted() == [])

    # The source can't see the rules go, so it doesn't say that they have.
    left = records_in_states(
        site, alices="Moved", bobs="Moved", pending="NoBastion", revoked="Revoked"
    )
    for grant, user in ("alices", "alice"), ("bobs", "bob"):
        assert (left[grant]["user"], left[grant]["approvedBy"]) == (user, "carol")
        assert left[grant]["verified"]
        assert not left[grant].get("closedAt")

    if strategy == "azureMachine":
        succeeds(target.cli("resume", site.name, "-n", site.namespace, "--wait"))
    assert moved.ready()["userCA"] == authority
    assert moved.get("Secret", "demo-bastion-ca")["data"] == secret
    alice, carol = Person(moved, "alice"), Person(moved, "carol", manifests.APPROVER)
    assert "must be your own user name" in alice.ask("forged", STRANGER, user="bob").stderr
    succeeds(alice.ask("again", STRANGER))
    carol.sign("again", "approvedBy")
    issued = grant_with_reason(moved, "again", "InForce")["status"]["certificate"]
    signer = load_ssh_public_identity(issued.encode()).signature_key()
    assert signer == load_ssh_public_key(authority.strip().encode())
    assert moved.admits(STRANGER, **WAY_IN[strategy])
    assert moved.admits(IN_OFFICE, **WAY_IN[strategy])
    assert admitted() == []
