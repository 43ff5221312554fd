"""Which grants open: verified names, approval, and the bastion's rules."""

import pytest

from capz_bastion.api import marks
from tests.support.keys import KEY, OTHER_KEY
from tests.support.memory.cluster import JUMP_NSG, jump_vm
from tests.support.memory.people import (
    ask,
    certificate_of,
    install_policy,
    message_of,
    policy_object,
    record_of,
    status_of,
    with_access,
)
from tests.support.site import HOME, IN_OFFICE

CERTIFICATES = with_access(certificates=True)
BINDING = "ValidatingAdmissionPolicyBinding"


def assert_shut_out(cluster, reason, name="g"):
    assert cluster.grant_reason(name) == reason, message_of(cluster, name)
    assert certificate_of(cluster, name) is None
    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}


@pytest.mark.parametrize(
    ("access", "grant", "rule"),
    [
        ({"requireReason": True}, {"reason": " \n"}, "requireReason"),
        ({"maxDuration": "30m"}, {"minutes": 31}, "maxDuration"),
        ({"grantableCIDRs": ["192.0.2.0/24"]}, {}, "grantableCIDRs"),
        ({"grantableCIDRs": [f"{HOME}/32"]}, {"cidrs": ["198.51.100.0/24"]}, "grantableCIDRs"),
        ({"grantableCIDRs": []}, {}, "grantableCIDRs"),
        ({"grantableCIDRs": ["everything"]}, {}, "grantableCIDRs"),
        ({}, {"cidrs": None}, "certificates"),
    ],
)
def test_a_refusal_names_its_rule(cluster, access, grant, rule):
    install_policy(cluster.start(jump_vm())).apply(with_access(**access))
    ask(cluster, **grant)
    cluster.settle()
    assert_shut_out(cluster, "DeniedByPolicy")
    assert f"spec.access.{rule}" in message_of(cluster)
    assert record_of(cluster)["state"] == "DeniedByPolicy"
    assert "openedAt" not in record_of(cluster)


def test_a_grant_within_the_rules_opens_and_a_tighter_rule_ends_it(cluster):
    rules = {"requireReason": True, "grantableCIDRs": ["198.51.100.0/24"]}
    install_policy(cluster.start(jump_vm())).converge(with_access(maxDuration="1h", **rules))
    ask(cluster)
    cluster.converge()
    assert HOME in cluster.admitted(JUMP_NSG)

    cluster.apply(with_access(jump_vm(vmSize="Nonsense"), maxDuration="30m")).settle()
    assert_shut_out(cluster, "DeniedByPolicy")


def test_a_mistyped_range_is_reported_and_leaves_the_others_in_effect(cluster):
    install_policy(cluster.start(jump_vm()))
    cluster.apply(with_access(grantableCIDRs=["198.51.100.0/24", "nonsense"]))
    ask(cluster)
    cluster.settle()
    assert "spec.access.grantableCIDRs[1]" in cluster.condition()["message"]
    assert cluster.grant_reason("g") == "InForce"


def test_a_grant_opens_only_once_it_is_approved(cluster):
    install_policy(cluster.start(CERTIFICATES))
    cluster.converge(with_access(certificates=True, requireApproval=True))
    ask(cluster)
    cluster.converge()
    assert_shut_out(cluster, "AwaitingApproval")

    cluster.patch("BastionGrant", "g", spec={"approvedBy": "bob"})
    cluster.converge()
    assert cluster.grant_reason("g") == "InForce"
    assert record_of(cluster)["approvedBy"] == "bob"


def no_policy(cluster):
    cluster.api.delete(policy_object(cluster))


def only_warns(cluster):
    cluster.api.patch(policy_object(cluster, BINDING), {"spec": {"validationActions": ["Warn"]}})


def exempts_a_namespace(cluster):
    selector = {"namespaceSelector": {"matchLabels": {"a": "b"}}}
    cluster.api.patch(policy_object(cluster, BINDING), {"spec": {"matchResources": selector}})


def exempts_a_user(cluster):
    condition = {"name": "c", "expression": "request.userInfo.username != 'eve'"}
    cluster.api.patch(policy_object(cluster), {"spec": {"matchConditions": [condition]}})


def lacks_a_rule(cluster):
    policy = policy_object(cluster)
    cluster.api.patch(policy, {"spec": {"validations": policy["spec"]["validations"][1:]}})


def plugin_is_off(cluster):
    cluster.api.enforces_policy = False


@pytest.mark.parametrize(
    "weaken",
    [no_policy, only_warns, exempts_a_namespace, exempts_a_user, lacks_a_rule, plugin_is_off],
)
def test_without_the_whole_policy_a_grant_opens_nothing(cluster, weaken):
    install_policy(cluster.start(CERTIFICATES))
    weaken(cluster)
    ask(cluster, "earlier")
    cluster.wait(minutes=1)
    cluster.loop.advance(60)
    ask(cluster)
    cluster.converge()
    assert_shut_out(cluster, "RequesterUnverified")
    assert "admission policy" in message_of(cluster)


def test_a_grant_made_while_the_policy_was_off_stays_unverified(cluster):
    cluster.start(CERTIFICATES)
    ask(cluster, "unseen")
    install_policy(cluster).api.enforces_policy = False
    ask(cluster, "seen")
    cluster.converge()
    cluster.api.enforces_policy = True
    cluster.restart_controller()
    cluster.converge()
    for name in ("unseen", "seen"):
        assert_shut_out(cluster, "RequesterUnverified", name)


def test_a_gap_in_the_policy_ends_the_trust_and_a_forged_approval_does_not_count(cluster):
    install_policy(cluster.start(CERTIFICATES))
    cluster.converge(with_access(certificates=True, requireApproval=True))
    ask(cluster)
    cluster.converge()

    only_warns(cluster)
    cluster.patch("BastionGrant", "g", spec={"approvedBy": "bob", "publicKey": KEY})
    cluster.api.patch(policy_object(cluster, BINDING), {"spec": {"validationActions": ["Deny"]}})
    cluster.converge()
    assert_shut_out(cluster, "RequesterUnverified")
    assert "approvedBy" not in record_of(cluster)

    cluster.loop.advance(10)
    ask(cluster, "later", approvedBy="bob")
    cluster.converge()
    cluster.restart_controller()
    cluster.wait(minutes=3)
    assert cluster.grant_reason("later") == "InForce", "an edited policy outlasts a restart"


@pytest.mark.parametrize(
    "grant",
    [
        {"user": None},
        {"metadata": {"annotations": {marks.ORIGINAL_UID: "elsewhere"}}},
        {"metadata": {"labels": {marks.RESTORED_BY_VELERO: "nightly"}}},
    ],
)
@pytest.mark.parametrize(
    "access", [{"certificates": True}, {"nodeLogin": "RunCommand"}, {"requireApproval": True}, {}]
)
def test_a_nameless_or_restored_grant_opens_only_a_bastion_that_needs_no_name(
    cluster, access, grant
):
    install_policy(cluster.start(jump_vm())).apply(with_access(**access))
    ask(cluster, approvedBy="bob", **grant)
    cluster.converge()
    if access:
        assert_shut_out(cluster, "RequesterUnverified")
    else:
        assert HOME in cluster.admitted(JUMP_NSG)
    assert not record_of(cluster).get("verified")


def test_a_policy_that_does_not_answer_delays_no_closing(cluster):
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster)
    ask(cluster, "stays", cidrs=None)
    cluster.converge()
    cluster.api.holds = "GET .*validatingadmission"
    cluster.delete("BastionGrant", "g")
    cluster.close()
    assert HOME not in cluster.admitted(JUMP_NSG)
    assert cluster.grant_reason("stays") == "InForce"


@pytest.mark.parametrize(
    "key",
    [
        f'command="id" {OTHER_KEY}',
        f"{KEY}\n{OTHER_KEY}",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n",
        "ssh-ed25519 secret",
    ],
)
def test_anything_but_one_public_key_is_refused_and_not_repeated(cluster, caplog, key):
    caplog.set_level("DEBUG", "capz_bastion")
    install_policy(cluster.start(CERTIFICATES))
    ask(cluster, publicKey=key)
    cluster.converge()
    assert_shut_out(cluster, "InvalidSSHKey")
    written = [status_of(cluster), record_of(cluster), cluster.api.list("Event"), caplog.text]
    assert key.split()[-1] not in str(written).replace("-----END", "")


def test_an_edit_while_the_policy_is_not_enforced_ends_the_trust(cluster):
    install_policy(cluster.start(CERTIFICATES))
    cluster.converge(with_access(certificates=True, requireApproval=True))
    ask(cluster)
    cluster.converge()
    plugin_is_off(cluster)
    cluster.patch("BastionGrant", "g", spec={"approvedBy": "bob", "user": "carol"})
    cluster.converge()
    assert_shut_out(cluster, "RequesterUnverified")
