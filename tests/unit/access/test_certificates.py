"""The user CA, and the certificates that grants get from it."""

import json
from base64 import b64decode
from datetime import timedelta

import pytest

from capz_bastion.api import marks
from capz_bastion.model.certificates import Certificate
from tests.support.keys import KEY
from tests.support.memory.cluster import JUMP_NSG, control_plane_node, jump_vm, strategies
from tests.support.memory.people import (
    ask,
    certificate_of,
    end_of,
    install_policy,
    message_of,
    principals_of,
    status_of,
    vm_of,
    with_access,
    worker,
)
from tests.support.objects import name_of
from tests.support.site import HOME, IN_OFFICE

CERTIFICATES = with_access(certificates=True)
CA = "demo-bastion-ca"


def trusted(cluster):
    text = b64decode(cluster.get("Secret", CA)["data"]["ca.pub"]).decode()
    assert cluster.get("Bastion")["status"]["userCA"] == text
    return text.splitlines()


def signer(cluster):
    return Certificate.read(status_of(cluster)["certificate"]).ca


def warnings(cluster):
    return {w["reason"]: w["message"] for w in cluster.get("Bastion")["status"]["warnings"]}


@strategies
def test_a_grant_gets_a_short_certificate_in_its_users_name(cluster, spec, nsg, port):
    install_policy(cluster.start(with_access(spec(), certificates=True)))
    machines = cluster.our_names("Machine")
    ask(cluster)
    cluster.converge()
    certificate = certificate_of(cluster)
    certificate.verify_cert_signature()
    assert cluster.grant_reason("g") == "InForce"
    assert HOME in cluster.admitted(nsg, port)
    assert certificate.key_id == b"user=alice,grant=default/g"
    assert certificate.valid_after < cluster.loop.now().timestamp() < certificate.valid_before
    assert certificate.valid_before - certificate.valid_after <= 300
    assert [signer(cluster).bare] == trusted(cluster)
    assert cluster.our_names("Machine") == machines


def test_it_is_renewed_in_time_and_never_outlasts_the_grant(controller):
    cluster = install_policy(controller.start(CERTIFICATES))
    ask(cluster, minutes=12)
    expiry, seen = cluster.loop.now() + timedelta(minutes=12), set()
    assert controller.seconds_until(lambda: certificate_of(cluster)) <= 0.5
    assert cluster.grant_reason("g") == "Opening", "it doesn't wait for Azure"
    while cluster.loop.now() < expiry - timedelta(seconds=10):
        end = end_of(certificate_of(cluster))
        assert cluster.loop.now() < end <= min(expiry, cluster.loop.now() + timedelta(minutes=5))
        seen.add(end)
        cluster.loop.advance(5)
    assert len(seen) <= 6
    cluster.loop.advance(12)
    assert certificate_of(cluster) is None


def test_it_is_renewed_while_azure_is_down(controller):
    cluster = install_policy(controller.start(CERTIFICATES))
    cluster.azure.fault("", status=503, code="ServiceUnavailable")
    ask(cluster, cidrs=None)
    cluster.loop.advance(600)
    assert end_of(certificate_of(cluster)) > cluster.loop.now()


def test_a_shortened_grant_gets_a_shorter_certificate(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster)
    cluster.converge()
    first = status_of(cluster)["certificateExpiresAt"]
    expiry = cluster.extend("g", seconds=60)
    cluster.converge()
    assert f"{end_of(certificate_of(cluster)):%Y-%m-%dT%H:%M:%SZ}" == expiry
    assert status_of(cluster)["certificateExpiresAt"] == first, "the first one still works"


def test_a_pause_admits_nobody_new_and_holds_back_no_renewal_or_revocation(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster, cidrs=None)
    cluster.converge()
    cluster.patch("Cluster", spec={"paused": True})
    ask(cluster, "new")
    cluster.wait(minutes=6)
    assert (cluster.grant_reason("new"), certificate_of(cluster, "new")) == ("Paused", None)
    assert cluster.grant_reason("g") == "InForce"
    assert end_of(certificate_of(cluster)) > cluster.loop.now()

    cluster.patch("BastionGrant", "g", spec={"revokedBy": "bob"})
    cluster.settle()
    assert (cluster.grant_reason("g"), certificate_of(cluster)) == ("Revoked", None)


def test_a_grant_without_sources_writes_nothing_to_azure(cluster):
    install_policy(cluster.start(CERTIFICATES))
    before = cluster.writes()
    ask(cluster, cidrs=None)
    cluster.converge()
    assert cluster.grant_reason("g") == "InForce"
    assert (cluster.writes(), cluster.admitted(JUMP_NSG)) == (before, {IN_OFFICE})


def test_principals_follow_the_targets_and_no_name_becomes_one(cluster):
    install_policy(cluster.start(with_access(control_plane_node(), certificates=True), workers=1))
    ask(cluster, "all", user="root,capi\nAccepted publickey for x")
    ask(cluster, "one", targets=[worker(cluster)])
    cluster.converge()

    def own(name):
        uid = cluster.get("BastionGrant", name)["metadata"]["uid"]
        (hop,) = cluster.endpoints("machine")
        return {"capz-jump", f"capz-bastion:grant:{uid}", f"capz-bastion:hop:{hop}"}

    node = f"capz-bastion:node:{vm_of(cluster, worker(cluster))}"
    assert principals_of(cluster, "all") == own("all") | {"capz-bastion:any-node"}
    assert principals_of(cluster, "one") == own("one") | {node}
    key_id = b"user=root%2Ccapi%0AAccepted%20publickey%20for%20x,grant=default/all"
    assert certificate_of(cluster, "all").key_id == key_id


def test_a_target_that_is_deleted_does_not_widen_the_certificate(cluster):
    install_policy(cluster.start(CERTIFICATES, workers=1))
    ask(cluster, targets=[target := worker(cluster)])
    cluster.converge()
    cluster.delete("Machine", target)
    cluster.converge()
    assert not [name for name in principals_of(cluster) if "node" in name]


def test_a_jump_vm_or_another_clusters_machine_is_no_target(cluster):
    install_policy(cluster.start(CERTIFICATES))
    cluster.create(
        "Machine", "foreign", {"annotations": {marks.PAUSED: ""}}, spec={"clusterName": "x"}
    )
    targets = {"foreign": "NoTarget", "absent": "NoTarget"}
    targets[cluster.our_names("Machine")[0]] = "UnsupportedTarget"
    for name in targets:
        ask(cluster, name, targets=[name])
    cluster.converge()
    for name, reason in targets.items():
        assert (cluster.grant_reason(name), certificate_of(cluster, name)) == (reason, None)
        assert "spec.targets[0]" in message_of(cluster, name)
    assert HOME not in cluster.admitted(JUMP_NSG)


def test_with_certificates_no_key_is_borrowed_and_the_deny_needs_no_source(cluster):
    spec = with_access(jump_vm(sshPublicKeys=None, allowedCIDRs=None), certificates=True)
    cluster.start(spec, ssh_public_key=KEY)
    assert (cluster.admitted(), warnings(cluster)) == (set(), {})
    assert cluster.endpoints("keyFingerprints") == [None]
    (name,) = cluster.our_names("AzureMachineTemplate")
    vm = cluster.get("AzureMachineTemplate", name)["spec"]["template"]["spec"]
    assert KEY.split()[1] not in b64decode(vm["sshPublicKey"]).decode(), "CAPZ makes one up"


def test_rules_and_run_command_replace_no_vm(cluster):
    machines = cluster.start(jump_vm()).our_names("Machine")
    cluster.converge(with_access(nodeLogin="RunCommand", requireApproval=True, maxDuration="1h"))
    assert cluster.our_names("Machine") == machines


def test_the_ca_comes_before_the_bastion_and_stays_until_the_cluster_goes(cluster):
    cluster.start().apply(with_access(jump_vm(vmSize="Nonsense"), certificates=True)).settle()
    first = trusted(cluster)
    cluster.converge(CERTIFICATES)
    assert trusted(cluster) == first
    private = cluster.get("Secret", CA)["data"]["ssh-privatekey"]
    body = b64decode(private).decode().splitlines()[2]
    others = [o for kind in ("Bastion", "Event") for o in cluster.api.list(kind)]
    booted = [
        b64decode(v)
        for n in cluster.our_names("Secret")
        for v in cluster.get("Secret", n)["data"].values()
    ]
    assert body not in json.dumps(others) + str(booted)

    cluster.remove()
    assert cluster.get("Secret", CA), "nodes' bootstrap configs name it"
    cluster.delete("Cluster")
    cluster.wait(minutes=5)
    assert cluster.get("Secret", CA) is None


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [({}, "NotOwned"), ({"annotations": {marks.ADOPT: "true"}}, "InvalidCA")],
)
def test_a_secret_that_is_not_a_ca_of_ours_is_left_alone(cluster, metadata, reason):
    install_policy(cluster.start(jump_vm()))
    theirs = cluster.create("Secret", CA, metadata, stringData={"ssh-privatekey": "theirs"})
    cluster.apply(CERTIFICATES)
    ask(cluster)
    cluster.settle()
    assert cluster.reason() == reason
    assert cluster.get("Secret", CA) == theirs
    assert (cluster.grant_reason("g"), certificate_of(cluster)) == ("InvalidCA", None)


def test_a_deleted_ca_is_replaced_with_a_warning(cluster):
    first = trusted(cluster.start(CERTIFICATES))
    cluster.delete("Secret", CA)
    cluster.converge()
    assert trusted(cluster) != first
    assert len(cluster.events("CAReplaced")) == 1


def test_a_rotation_signs_with_the_new_key_only_once_every_host_trusts_it(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster, minutes=600)
    cluster.converge()
    (old,) = trusted(cluster)

    def settle_without_locking_out():
        for _ in range(30):
            cluster.reconcile()
            cluster.loop.advance(3)
            for cas in filter(None, cluster.endpoints("userCAs")):
                assert signer(cluster).fingerprint in cas

    let_vms_start = cluster.hold_new_vms()
    cluster.annotate("Bastion", {marks.ROTATE_CA: "start"})
    cluster.reconcile()
    cluster.annotate("Bastion", {marks.ROTATE_CA: "finish"})
    settle_without_locking_out()
    let_vms_start()
    settle_without_locking_out()
    (node,) = {*map(name_of, cluster.api.list("Machine"))} - {*cluster.our_names("Machine")}
    assert node in warnings(cluster)["CARotating"]
    _, new = trusted(cluster)
    assert signer(cluster).bare == old

    cluster.delete("Machine", node)
    settle_without_locking_out()
    assert trusted(cluster) == [new] == [signer(cluster).bare]
    assert cluster.endpoints("userCAs") == [[signer(cluster).fingerprint]]
    assert warnings(cluster) == {}
