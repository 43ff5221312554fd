"""What the real API server lets each person do to a grant and its record."""

import json
import time

import pytest

from capz_bastion.api import marks, policy
from capz_bastion.install.manifests import APPROVER, AUDITOR, ON_CALL
from capz_bastion.planner.access.verification import SETTLING
from capz_bastion.sandbox.standin.kube import KubeError
from tests.support.keys import KEY
from tests.support.lab import Lab, eventually
from tests.support.people import Person, in_minutes, record_of, wait_for_reason
from tests.support.site import HOME, STRANGER, Site, spec_for

NODES = spec_for("controlPlaneNode")
APPROVED = NODES | {"access": {"certificates": True, "requireApproval": True}}


def allowed(result):
    assert result.returncode == 0, result.stderr


def denied(result, words):
    assert result.returncode != 0
    assert words in result.stderr, result.stderr


def test_names_are_held_to_their_authors(site):
    site.start().converge(APPROVED)
    alice, bob = Person(site, "alice", ON_CALL, APPROVER), Person(site, "bob", APPROVER)
    carol, admin = Person(site, "carol", ON_CALL), Person(site, "root", "cluster-admin")

    for forger in (carol, admin):
        denied(forger.ask("forged", user="alice"), "spec.user must be your own")
    denied(alice.ask("forged", approvedBy="bob"), "spec.approvedBy is set once")
    denied(alice.ask("forged", revokedBy="bob"), "spec.revokedBy is set once")
    denied(alice.ask("empty", cidrs=[], publicKey=""), "set cidrs, publicKey or both")
    allowed(alice.ask("g"))
    assert not wait_for_reason(site, "g", "AwaitingApproval")["certificate"]
    assert not site.admits(HOME)

    for change in ({"user": "carol"}, {"user": None}, {"publicKey": KEY}, {"targets": ["x"]}):
        for person in (alice, admin):
            denied(person.edit("g", **change), "never change")
    more = {"expiresAt": in_minutes(120)}, {"cidrs": [HOME, STRANGER]}, {"reason": "other"}
    for change in more:
        denied(carol.edit("g", **change), "only the requester")
    allowed(alice.edit("g", expiresAt=in_minutes(90)))
    for person, name in ((alice, "alice"), (alice, "bob"), (carol, "carol"), (bob, "dave")):
        denied(person.edit("g", approvedBy=name), "spec.approvedBy is set once")
    denied(bob.edit("g", approvedBy="bob", cidrs=[STRANGER]), "only the requester")

    allowed(bob.edit("g", approvedBy="bob"))
    assert wait_for_reason(site, "g", "InForce")["certificate"]
    assert site.admits(HOME)
    for change in more:
        denied(alice.edit("g", **change), "an approved grant")
    denied(alice.edit("g", approvedBy=None), "spec.approvedBy is set once")
    for metadata in ({"finalizers": None}, {"annotations": {marks.DELETE_FOR_MOVE: ""}}):
        denied(alice.edit("g", metadata), "may create Bastions")
    denied(alice.edit("g", {"labels": {marks.RESTORED_BY_VELERO: "x"}}), "never change")
    allowed(carol.edit("g", expiresAt=in_minutes(30)))

    denied(carol.edit("g", revokedBy="bob"), "spec.revokedBy is set once")
    allowed(carol.edit("g", revokedBy="carol"))
    assert not wait_for_reason(site, "g", "Revoked")["certificate"]
    assert not site.admits(HOME)
    denied(alice.edit("g", revokedBy=None), "spec.revokedBy is set once")
    record = eventually(lambda: (found := record_of(site, "g")).get("closedAt") and found)
    names = [record[key] for key in ("user", "approvedBy", "revokedBy", "verified")]
    assert names == ["alice", "bob", "carol", True]


def test_only_the_controller_writes_records_and_status(site):
    site.start().converge(NODES)
    people = {role: Person(site, role, role) for role in (ON_CALL, APPROVER, AUDITOR)}
    allowed(people[ON_CALL].ask("g", user=""))
    wait_for_reason(site, "g", "InForce")
    (record,) = site.all("BastionGrantRecord")
    name, forged = record["metadata"]["name"], json.dumps(record | {"metadata": {"name": "x"}})
    merge = "--type=merge", "-p"
    for person in people.values():
        for command in (
            ("patch", "bastiongrantrecord", name, *merge, '{"spec": {"user": "x"}}'),
            ("delete", "bastiongrantrecord", name),
            ("create", "-f", "-"),
            ("patch", "bastiongrant", "g", "--subresource=status", *merge, '{"status": {}}'),
        ):
            denied(person.kubectl(*command, stdin=forged), "Forbidden")
    allowed(people[AUDITOR].kubectl("get", "bastiongrantrecords,bastiongrants,bastions"))
    for role in (APPROVER, AUDITOR):
        denied(people[role].ask("own"), "Forbidden")
    denied(people[APPROVER].edit("g", cidrs=[STRANGER]), "only the requester")


def test_a_restore_may_create_anothers_grant_which_then_opens_nothing(site):
    site.start().converge(APPROVED)
    alice, admin = Person(site, "alice", ON_CALL), Person(site, "root", "cluster-admin")
    allowed(alice.ask("g"))
    wait_for_reason(site, "g", "AwaitingApproval")
    backup = {"annotations": site.get("BastionGrant", "g")["metadata"]["annotations"]}
    names = {"user": "alice", "approvedBy": "bob"}

    denied(Person(site, "eve", ON_CALL).ask("copy", backup, **names), "spec.user must be")
    allowed(admin.ask("copy", backup, **names))
    allowed(admin.ask("velero", {"labels": {marks.RESTORED_BY_VELERO: "x"}}, **names))
    for name in ("copy", "velero"):
        assert not wait_for_reason(site, name, "RequesterUnverified")["certificate"]
    uid = site.get("BastionGrant", "copy")["metadata"]["uid"]
    denied(admin.edit("copy", {"annotations": {marks.ORIGINAL_UID: uid}}), "never change")
    denied(admin.edit("velero", {"labels": None}), "never change")
    assert not site.admits(HOME)


def test_clusterctl_may_replace_a_grants_annotations_but_nobody_can_then_revive_it(site):
    site.start().converge(APPROVED)
    alice, admin = Person(site, "alice", ON_CALL), Person(site, "root", "cluster-admin")
    allowed(alice.ask("g"))
    wait_for_reason(site, "g", "AwaitingApproval")
    assert marks.ORIGINAL_UID in site.get("BastionGrant", "g")["metadata"]["annotations"]
    patch = {"op": "add", "path": "/metadata/annotations", "value": {marks.DELETE_FOR_MOVE: ""}}
    as_clusterctl = "patch", "bastiongrant", "g", "--type=json", "-p", json.dumps([patch])

    assert alice.kubectl(*as_clusterctl).returncode != 0
    allowed(admin.kubectl(*as_clusterctl))
    denied(admin.edit("g", {"annotations": None}), "stays on a grant with a user")


def test_a_move_may_create_a_nameless_grant_that_another_person_revoked(site):
    site.start().converge(NODES)
    alice, admin = Person(site, "alice", ON_CALL), Person(site, "root", "cluster-admin")
    allowed(alice.ask("g", user=""))
    wait_for_reason(site, "g", "InForce")
    site.patch("Cluster", site.name, {"spec": {"paused": True}})
    allowed(alice.edit("g", revokedBy="alice"))
    wait_for_reason(site, "g", "Revoked")

    moved = {"annotations": site.get("BastionGrant", "g")["metadata"]["annotations"]}
    allowed(admin.ask("copy", moved, user="", revokedBy="alice"))


@pytest.mark.parametrize("duration", ["25h", "0s", "soon", "1d"])
def test_the_api_server_refuses_a_bad_max_duration(site, duration):
    with pytest.raises(KubeError, match="maxDuration"):
        site.write(NODES | {"access": {"maxDuration": duration}})


@pytest.mark.sandbox
def test_a_gap_in_the_policy_fails_closed_and_old_records_go(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_controller()
        site = Site(lab).start()
        site.converge(NODES | {"access": {"certificates": True}})
        alice, eve = Person(site, "alice", ON_CALL), Person(site, "eve", ON_CALL)

        def set_action(action):
            changes = json.dumps({"spec": {"validationActions": [action]}})
            binding = "validatingadmissionpolicybinding", policy.NAME
            allowed(lab.kubectl("patch", *binding, "--type=merge", "-p", changes))

        time.sleep(SETTLING.total_seconds())
        allowed(alice.ask("before"))
        wait_for_reason(site, "before", "InForce")

        # The controller sees nothing of the gap.
        lab.stop_controller()
        set_action("Audit")
        eventually(lambda: eve.ask("during", user="alice").returncode == 0)
        set_action("Deny")
        dry_run = "patch", "bastiongrant", "during", "--dry-run=server", "--type=merge"
        dry_run += "-p", '{"spec": {"user": "eve"}}'
        eventually(lambda: eve.kubectl(*dry_run).returncode != 0)
        lab.start_controller("--keep-records", "2s")
        for name in ("before", "during"):
            assert not wait_for_reason(site, name, "RequesterUnverified")["certificate"]
        assert not site.admits(HOME)
        assert not eventually(lambda: record_of(site, "during")).get("verified")

        time.sleep(SETTLING.total_seconds() + 1)
        allowed(alice.ask("after"))
        wait_for_reason(site, "after", "InForce")
        allowed(lab.kubectl("delete", "validatingadmissionpolicy", policy.NAME))
        status = wait_for_reason(site, "after", "RequesterUnverified")
        assert "--crds-only" in status["conditions"][0]["message"]

        site.delete("BastionGrant", "during")
        eventually(lambda: not record_of(site, "during"))
        assert record_of(site, "after"), "its certificate has yet to end"
        assert "Traceback" not in lab.controller_log
