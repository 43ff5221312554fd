"""`audit` against the sandbox's Azure."""

import json
from datetime import UTC, datetime, timedelta

from capz_bastion.api import marks
from capz_bastion.install import manifests
from capz_bastion.model import node_trust
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import PublicKey
from capz_bastion.sandbox.examples import TENANT_ID
from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp
from tests.support.keys import KEY, OTHER_KEY, public_key
from tests.support.lab import eventually
from tests.support.nodes import boot_from
from tests.support.people import Person, wait_for_reason
from tests.support.site import HOME, OFFICE, WORKING_SPECS, Site, spec_for

AUDITOR = "auditor"
LOGIN = {"AZURE_CLIENT_ID": AUDITOR, "AZURE_CLIENT_SECRET": "secret", "AZURE_TENANT_ID": TENANT_ID}


def run(site, *arguments, env=None):
    done = site.lab.cli(
        "audit", "-n", site.namespace, *arguments, env=(env or site.lab.env) | LOGIN
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def audit(site, *arguments, env=None):
    done = run(site, "-o", "json", *arguments, env=env)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] != "ok")
    return report


def public_ssh(cluster):
    return [p for p in cluster["doors"] if p["port"] == 22 and p["via"] != "private network"]


def auditor_calls(site):
    return [request for request in site.requests() if request["caller"] == AUDITOR]


def test_a_stock_cluster_is_open_to_the_world_and_every_strategy_closes_it(site):
    site.start(control_plane_replicas=3, workers=1)

    (cluster,) = audit(site, "demo")["clusters"]
    paths = public_ssh(cluster)
    assert (cluster["verdict"], cluster["machines"], cluster["problems"]) == ("world", 4, [])
    assert sorted(path["addressPort"] for path in paths) == [22, 2201, 2202]
    assert {(p["exposure"], r["rule"], *r["sources"]) for p in paths for r in p["rules"]} == {
        ("world", "allow_ssh", "Internet")
    }
    assert {p["exposure"] for p in cluster["doors"] if p not in paths} == {"private"}
    # Six lists and the nodes' route table. A larger cluster needs no more reads than that.
    urls = [call["path"].partition("?")[0] for call in auditor_calls(site)]
    assert len(urls) == len(set(urls)) == 7

    for strategy in WORKING_SPECS:
        site.converge(spec_for(strategy))
        site.condition("PublicSSHClosed", status="True")
        (cluster,) = audit(site)["clusters"]
        admitted = {
            source
            for path in public_ssh(cluster)
            for rule in path["rules"]
            for source in rule["sources"]
            if rule["verdict"] != "closed"
        }
        assert cluster["verdict"] == "ok", strategy
        assert admitted == (set() if strategy == "azureBastion" else {OFFICE}), strategy
        site.remove()
    assert {call["method"] for call in auditor_calls(site)} == {"GET"}


def test_overdue_grants_leftovers_and_unreadable_clusters_are_reported(lab, site):
    broken = Site(lab, "broken", namespace=site.namespace).start(wait=False)
    broken.fault("networkInterfaces", caller=AUDITOR, status=403, times=None)
    site.start().converge(spec_for("controlPlaneNode"))
    expires = timestamp(datetime.now(UTC) + timedelta(hours=1))
    spec = {"clusterName": "demo", "cidrs": [HOME], "expiresAt": expires, "reason": "test"}
    site.create("BastionGrant", "alice", spec=spec)
    eventually(lambda: any("grant" in name for name in site.our_rules()))
    # In an NSG that the controller doesn't watch, as if it had been stopped.
    late = ClusterKey(site.namespace, "demo").rule_name("nodes", "grant_0123456789")
    description = "Grant bob expires 2020-01-01T00:00:00Z"
    site.add_rule(late, 300, "demo-node-nsg", description=description, sourceAddressPrefix=HOME)
    gone = ClusterKey(site.namespace, "gone")
    site.add_rule(gone.rule_name("close", "deny"), 301, "demo-node-nsg", access="Deny")
    site.put(site.group("old"), {"location": "eastus"})
    for name, owner in (("left", gone), ("kept", f"{site.namespace}/broken")):
        body = {"location": "eastus", "tags": {marks.OWNER_TAG: str(owner)}}
        site.put(site.network(f"networkSecurityGroups/{name}", "old"), body)

    report = audit(site)
    unreadable, demo = report["clusters"]
    assert (unreadable["verdict"], demo["verdict"]) == ("unreadable", "overdue")
    assert unreadable["problems"][0]["reason"] == "AuthorizationFailed"
    assert {g["name"]: g["state"] for g in demo["grants"]} == {"alice": "open", "bob": "overdue"}
    assert [left["name"] for left in report["leftovers"]] == [
        f"demo-node-nsg/{gone.rule_name('close', 'deny')}",
        "left",
    ]

    table = run(site)
    assert [f"{site.namespace}/broken", "unreadable", "-", "AuthorizationFailed"] in [
        line.split() for line in table.stdout.splitlines()
    ]
    assert "Reader role" in table.stderr

    site.fault("networkSecurityGroups", caller=AUDITOR, status=403, times=None)
    (demo,) = audit(site, "demo")["clusters"]
    assert {demo["verdict"], *(path["exposure"] for path in public_ssh(demo))} == {"unknown"}
    (demo,) = audit(site, "demo", "--use-cluster-identity")["clusters"]
    assert (demo["verdict"], demo["problems"]) == ("overdue", [])


def test_a_key_is_found_on_jump_vms_and_nodes_while_they_run(lab, site):
    site.start(ssh_public_key=OTHER_KEY).converge(
        spec_for("azureMachine", sshPublicKeys=[KEY, public_key(3)])
    )
    (jump,) = (m["metadata"]["name"] for m in site.ours("AzureMachine"))
    (machine,) = site.all("Machine", marks.CONTROL_PLANE)
    node = machine["spec"]["infrastructureRef"]["name"]

    def holders(key):
        report = audit(site, "--key", PublicKey(*key.split()).fingerprint)
        found = report["clusters"][0]["keys"]
        return report["verdict"], {k["machine"]: (k["trust"], k["power"]) for k in found}

    trusted = ("trusted", "running")
    assert holders(KEY) == ("trusted", {jump: trusted, node: ("unknown", "running")})

    kind = Kind(f"bootstrap.{marks.CAPI_GROUP}/{lab.sandbox.capi_version}", "KubeadmConfig")
    users = [{"name": "ops", "sshAuthorizedKeys": [f"no-pty {public_key(3)}"]}]
    metadata = {"namespace": site.namespace, "name": "node"}
    lab.run(lab.kube.create(kind.manifest(metadata, spec={"users": users})))
    reference = {"apiGroup": f"bootstrap.{marks.CAPI_GROUP}", "kind": kind.name, "name": "node"}
    changes = {"spec": {"bootstrap": {"configRef": reference}}}
    site.patch("Machine", machine["metadata"]["name"], changes)
    assert holders(public_key(3)) == ("trusted", {jump: trusted, node: trusted})

    site.post(f"{site.vm(node)}/deallocate")
    assert holders(OTHER_KEY) == ("ok", {node: ("trusted", "deallocated")})


def test_holders_static_keys_and_the_cas_nodes_are_listed_and_change_no_verdict(site):
    access = {"certificates": True, "requireApproval": True}
    site.start(workers=1, ssh_public_key=OTHER_KEY)
    site.converge(spec_for("azureMachine") | {"access": access})
    site.condition("PublicSSHClosed", status="True")
    (plane,) = site.all("Machine", marks.CONTROL_PLANE)
    (worker,) = site.all("Machine", f"{marks.DEPLOYMENT_NAME}=demo-md-0")
    boot_from(site, plane, node_trust.patch("demo-bastion-ca"))
    boot_from(site, worker, {})
    target, alice = worker["metadata"]["name"], Person(site, "alice", manifests.ON_CALL)
    alice.ask("pending")
    alice.ask("approved", targets=[target])
    Person(site, "bob", manifests.APPROVER).edit("approved", approvedBy="bob")
    wait_for_reason(site, "approved", "InForce")

    (cluster,) = audit(site)["clusters"]

    (held,) = cluster["holders"]
    expected = {"user": "alice", "verified": True, "approvedBy": "bob", "targets": [target]}
    assert expected.items() <= held.items()
    assert held["expiresAt"] == site.get("BastionGrant", "approved")["spec"]["expiresAt"]
    counts = {key["fingerprint"]: len(key["machines"]) for key in cluster["staticKeys"]}
    keys = {PublicKey(*key.split()).fingerprint: n for key, n in ((KEY, 1), (OTHER_KEY, 2))}
    assert counts == keys
    trust = [(g["newNodes"], *(m["trust"] for m in g["machines"])) for g in cluster["nodeGroups"]]
    assert trust == [("untrusted", "trusted"), ("untrusted", "untrusted")]
    assert [note["reason"] for note in cluster["notes"]] == [*["CANotTrusted"] * 2, "StaticKey"]
    assert cluster["verdict"] == "ok"
    rows = [line.split()[1:6] for line in run(site).stdout.splitlines()]
    assert ["alice", "yes", "bob", target, "open"] in rows

    (cluster,) = audit(site, env=alice.env)["clusters"]
    assert (cluster["verdict"], cluster["holders"]) == ("ok", [held])
    assert {m["trust"] for g in cluster["nodeGroups"] for m in g["machines"]} == {"unknown"}

    # The rights that an audit has always needed.
    kinds = "--resource=clusters,azureclusters,azuremachines,azuremachinepools"
    site.lab.kubectl("create", "role", "lister", "--verb=list", kinds, "-n", site.namespace)
    (cluster,) = audit(site, env=Person(site, "carol", "lister", namespaced=True).env)["clusters"]
    assert (cluster["verdict"], cluster["holders"]) == ("ok", None)
    assert "who holds access is unknown" in cluster["notes"][0]["message"]


def test_finding_no_cluster_or_giving_a_bad_fingerprint_is_an_error(site):
    done = run(site)
    assert (done.returncode, done.stdout) == (1, "")
    assert "ClusterNotFound" in done.stderr
    done = run(site, "--key", "-----BEGIN OPENSSH PRIVATE KEY----- hush")
    assert done.returncode == 2 and "hush" not in done.stderr
