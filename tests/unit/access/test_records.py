"""What the record of a grant says, and what waits for it."""

import json
import logging
from base64 import b64decode, b64encode
from datetime import UTC, datetime

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.api import marks
from capz_bastion.api.grant_record import RecordSpec
from capz_bastion.controller import logs
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.keys import parse_keys
from capz_bastion.planner.access import records as record_changes
from capz_bastion.text import timestamp
from tests.support.keys import OTHER_KEY
from tests.support.memory.cluster import JUMP_NSG, jump_vm
from tests.support.memory.people import (
    ask,
    certificate_of,
    install_policy,
    policy_object,
    record_of,
    records,
    restart,
    status_of,
    with_access,
)
from tests.support.site import HOME, STRANGER

CERTIFICATES = with_access(certificates=True)
WRITES = "(POST|PUT) .*bastiongrantrecords"


def now(cluster):
    return cluster._in(seconds=0)


def labels(cluster):
    (record,) = cluster.api.list("BastionGrantRecord")
    return record["metadata"]["labels"]


def test_the_record_says_who_why_and_when_and_outlives_the_cluster(cluster):
    install_policy(cluster.start(CERTIFICATES))
    asked = now(cluster)
    ask(cluster, approvedBy="bob")
    cluster.converge()
    cluster.patch("BastionGrant", "g", spec={"cidrs": [STRANGER], "reason": "rewritten"})
    cluster.converge()
    grant, last_certificate = cluster.get("BastionGrant", "g"), status_of(cluster)
    cluster.patch("BastionGrant", "g", spec={"revokedBy": "carol"})
    cluster.delete("BastionGrant", "g")
    revoked = now(cluster)
    cluster.converge()
    cluster.delete("Cluster")
    cluster.wait(minutes=5)
    cluster.wait(minutes=5)

    assert cluster.get("Cluster") is cluster.get("Bastion") is None
    assert record_of(cluster) == {
        "clusterName": "demo",
        "grant": "g",
        "grantUID": grant["metadata"]["uid"],
        "user": "alice",
        "verified": True,
        "approvedBy": "bob",
        "revokedBy": "carol",
        "reason": "kubelet is down",
        "cidrs": [HOME, STRANGER],
        "keyFingerprint": parse_keys({"": OTHER_KEY})[0].fingerprint,
        "state": "Revoked",
        "requestedAt": asked,
        "openedAt": asked,
        "expiresAt": grant["spec"]["expiresAt"],
        "endedAt": revoked,
        "closedAt": last_certificate["certificateExpiresAt"],
    }
    assert marks.RECORD_OPEN not in labels(cluster)
    assert not cluster.settle().tracked


def test_it_says_closed_only_once_azure_does(cluster):
    cluster.start(jump_vm()).grant("g", HOME, minutes=5)
    cluster.converge()
    lift = cluster.azure.fault("networkSecurityGroups", method="DELETE", status=403, code="No")
    cluster.wait(minutes=20)
    record = record_of(cluster)
    assert (record["state"], record["endedAt"]) == ("Expired", record["expiresAt"])
    assert "closedAt" not in record
    assert labels(cluster)[marks.RECORD_OPEN]

    lift()
    lifted = now(cluster)
    cluster.wait(minutes=1)
    assert record_of(cluster)["closedAt"] > lifted


def test_no_grant_opens_without_a_record(cluster):
    install_policy(cluster.start(CERTIFICATES))
    cluster.api.refuses = WRITES
    ask(cluster, metadata={"finalizers": [marks.FINALIZER]})
    cluster.settle()
    assert (cluster.grant_reason("g"), certificate_of(cluster)) == ("NotRecorded", None)
    assert HOME not in cluster.admitted(JUMP_NSG)

    cluster.api.refuses = None
    cluster.converge()
    assert cluster.grant_reason("g") == record_of(cluster)["state"] == "InForce"


def test_closing_does_not_wait_for_the_record_which_catches_up(cluster):
    cluster.start(jump_vm()).grant("g", HOME, hours=1)
    cluster.converge()
    cluster.api.holds = ".*bastiongrantrecords"
    cluster.restart_controller()
    cluster.settle()
    assert HOME in cluster.admitted(JUMP_NSG), "what is open stays open"

    cluster.delete("BastionGrant", "g")
    began = cluster.loop.time()
    cluster.close()
    cluster.close()
    assert cluster.loop.time() - began < 7
    assert cluster.get("BastionGrant", "g") is None
    closed = now(cluster)

    cluster.api.holds = None
    cluster.loop.advance(120)
    assert record_of(cluster)["closedAt"] <= closed


def test_the_next_controller_closes_a_record_whose_grant_is_gone(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster)
    cluster.converge()
    last_certificate = status_of(cluster)["certificateExpiresAt"]
    cluster.patch("BastionGrant", "g", metadata={"finalizers": None})
    cluster.delete("BastionGrant", "g")
    restart(cluster)
    cluster.converge()
    assert HOME not in cluster.admitted(JUMP_NSG)
    assert record_of(cluster)["closedAt"] >= last_certificate


def test_the_record_leads_to_a_rule_whose_grant_and_bastion_went_by_force(cluster):
    cluster.start(jump_vm()).grant("g", HOME, hours=1)
    cluster.converge()
    for kind, name in ("BastionGrant", "g"), ("Bastion", "demo"):
        cluster.patch(kind, name, metadata={"finalizers": None})
        cluster.delete(kind, name)
    restart(cluster)
    assert HOME in cluster.admitted(JUMP_NSG)

    cluster.settle()
    assert HOME not in cluster.admitted(JUMP_NSG)
    assert record_of(cluster)["closedAt"]


def test_a_grant_that_moves_away_is_not_called_closed(cluster):
    cluster.start(jump_vm()).grant("g", HOME, hours=1)
    cluster.converge()
    cluster.patch("Cluster", spec={"paused": True})
    cluster.annotate("BastionGrant", {marks.DELETE_FOR_MOVE: ""}, "g")
    cluster.settle()
    cluster.patch("BastionGrant", "g", metadata={"finalizers": None})
    cluster.delete("BastionGrant", "g")
    cluster.wait(hours=2)
    assert record_of(cluster)["state"] == "Moved"
    assert "closedAt" not in record_of(cluster)
    assert marks.RECORD_FINISHED in labels(cluster)


def test_a_pass_that_read_a_grant_before_it_moved_does_not_reopen_its_record(cluster):
    cluster.start(jump_vm()).grant("g", HOME, hours=1)
    cluster.converge()

    async def tell():
        uid = record_of(cluster)["grantUID"]
        cluster._reconciler.note_moved(ClusterKey("default", "demo"), uid)

    cluster.loop.run_until_complete(tell())
    cluster.converge()
    assert record_of(cluster)["state"] == "Moved"


def test_late_news_of_a_move_corrects_a_deletion_but_no_named_revocation():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    record = RecordSpec(cluster_name="demo", grant="g", grant_uid="u", opened_at=timestamp(now))
    deleted = record_changes.closed(now, None, record_changes.deleted(now, record))
    assert (deleted.state, deleted.closed_at) == ("Revoked", timestamp(now))

    moved = record_changes.moved(now, deleted)
    assert (moved.state, moved.closed_at) == ("Moved", "")
    revoked = deleted.model_copy(update={"revoked_by": "bob"})
    assert record_changes.moved(now, revoked) == revoked


def test_a_grant_that_is_first_seen_moving_is_not_called_verified(cluster):
    install_policy(cluster.start(with_access(certificates=True)))
    ask(cluster, "stays")
    ask(cluster)
    cluster.annotate("BastionGrant", {marks.DELETE_FOR_MOVE: ""}, "g")
    cluster.converge()
    assert record_of(cluster, "stays")["verified"]
    assert not record_of(cluster).get("verified")


def test_each_grant_of_a_name_has_a_record_of_its_own_and_a_quiet_pass_writes_none(cluster):
    cluster.start(jump_vm())
    for source in (HOME, STRANGER):
        cluster.grant("g", source, hours=1)
        cluster.converge()
        writes = list(cluster.kube.writes)
        restart(cluster)
        cluster.converge()
        assert cluster.kube.writes == writes
        cluster.delete("BastionGrant", "g")
        cluster.converge()
    assert sorted(r["cidrs"] for r in records(cluster) if r["closedAt"]) == [[STRANGER], [HOME]]


def test_each_change_is_one_line_of_json_in_the_log(cluster, caplog):
    caplog.set_level(logging.INFO, "capz_bastion")
    install_policy(cluster.start(CERTIFICATES))
    hostile = 'x"}\n{"level": "INFO"\u2028\x1b[2J'
    ask(cluster, user=hostile, reason=hostile)
    cluster.converge()
    cluster.delete("BastionGrant", "g")
    cluster.converge()

    for as_json in (False, True):
        lines = list(map(logs._Formatter(as_json=as_json).format, caplog.records))
        assert all(line.isprintable() for line in lines)
    logged = list(filter(None, (json.loads(line).get("grantRecord") for line in lines)))
    assert [(r["state"], bool(r["closedAt"])) for r in logged] == [
        ("InForce", False),
        ("Revoked", False),
        ("Revoked", True),
    ]
    assert {(r["user"], r["reason"]) for r in logged} == {(hostile, hostile)}


def test_a_grant_that_loses_its_verification_still_has_its_sources_and_time_recorded(cluster):
    install_policy(cluster.start(jump_vm()))
    ask(cluster, minutes=10)
    cluster.converge()
    cluster.api.delete(policy_object(cluster))
    cluster.patch("BastionGrant", "g", spec={"cidrs": [STRANGER], "approvedBy": "forged"})
    expiry = cluster.extend("g", hours=7)
    cluster.converge()
    record = record_of(cluster)
    assert (record["cidrs"], record["expiresAt"]) == ([HOME, STRANGER], expiry)
    assert "approvedBy" not in record


def test_another_source_waits_for_the_record_and_less_time_does_not(cluster):
    cluster.start(jump_vm()).grant("g", HOME, hours=1)
    cluster.converge()
    cluster.api.refuses = WRITES
    cluster.extend("g", minutes=30)
    cluster.settle()
    assert cluster.grant_reason("g") == "InForce"
    cluster.patch("BastionGrant", "g", spec={"cidrs": [HOME, STRANGER]})
    cluster.settle()
    assert cluster.grant_reason("g") == "NotRecorded"
    assert STRANGER not in cluster.admitted(JUMP_NSG)
    cluster.api.refuses = None
    cluster.converge()
    assert STRANGER in cluster.admitted(JUMP_NSG)


def test_no_edit_backdates_a_record_or_changes_one_that_has_ended(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster, minutes=600)
    cluster.converge()
    cluster.wait(minutes=30)
    cluster.patch("BastionGrant", "g", spec={"expiresAt": record_of(cluster)["requestedAt"]})
    ended = now(cluster)
    cluster.converge()
    record = record_of(cluster)
    assert (record["state"], record["endedAt"]) == ("Expired", ended)

    cluster.patch("BastionGrant", "g", spec={"cidrs": [STRANGER], "approvedBy": "bob"})
    cluster.converge()
    assert record_of(cluster) == record


def test_a_padded_key_is_recorded_with_the_fingerprint_that_sshd_logs(cluster):
    key = rsa.generate_private_key(65537, 2048).public_key()
    plain = key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    exponent = b"\0\0\0\x03\x01\0\x01"
    padded = b64decode(plain.split()[1]).replace(exponent, b"\0\0\0\x04\0\x01\0\x01", 1)
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster, publicKey=f"ssh-rsa {b64encode(padded).decode()}")
    cluster.converge()
    assert record_of(cluster)["keyFingerprint"] == parse_keys({"": plain})[0].fingerprint


def test_a_request_that_is_withdrawn_no_longer_looks_pending(cluster):
    install_policy(cluster.start(jump_vm())).apply(with_access(requireApproval=True))
    ask(cluster)
    cluster.converge()
    cluster.delete("BastionGrant", "g")
    cluster.converge()
    assert (record_of(cluster)["state"], record_of(cluster).get("openedAt")) == ("Revoked", None)
