"""What only a running cluster shows, in the controller's status and in `plan --cluster`."""

import pytest

from capz_bastion.api import marks
from capz_bastion.preview.loading.manifests import Manifests
from tests.support.keys import OTHER_KEY
from tests.support.memory.azure import STAND_IN
from tests.support.memory.cluster import control_plane_node, jump_vm
from tests.support.objects import name_of
from tests.support.plan import bastion, dump
from tests.support.shapes import Shape
from tests.support.site import HOME


def reasons(result):
    return [found.reason for found in result.warnings]


@pytest.fixture
def edited(tmp_path):
    def read(spec):
        (path := tmp_path / "edit.yaml").write_text(
            dump(bastion("demo", clusterName="demo", **spec))
        )
        return Manifests.read([str(path)], "default")

    return read


@pytest.mark.parametrize(
    ("before", "after", "goes_down"),
    [
        ({}, {"sshPublicKeys": [OTHER_KEY]}, True),
        ({"replicas": 2}, {"sshPublicKeys": [OTHER_KEY]}, True),
        ({}, {"allowedCIDRs": [HOME]}, False),
        ({}, {"sshPublicKeys": [OTHER_KEY], "replicas": 2}, False),
        ({"replicas": 2}, {"sshPublicKeys": [OTHER_KEY], "replicas": 2}, False),
    ],
)
def test_replacing_the_only_jump_vm_warns_of_the_gap(applied, edited, before, after, goes_down):
    applied.start_from(Shape().bastion(jump_vm(**before)).objects).converge()
    assert ("WayInGoesDown" in reasons(applied.plan(edited(jump_vm(**after))))) == goes_down


def test_a_rotation_that_waits_is_in_the_plan_too(applied):
    applied.start_from(
        Shape().bastion(control_plane_node() | {"access": {"certificates": True}}).objects
    ).converge()
    applied.annotate("Bastion", {marks.ROTATE_CA: "start"})
    assert [found["reason"] for found in applied.status()["warnings"]] == ["CARotating"]
    assert "CARotating" in reasons(applied.plan())


def test_capzs_reason_for_a_missing_host_is_passed_on(applied):
    applied.start_from(Shape().objects)
    refusal = {"status": 403, "code": "RequestDisallowedByPolicy", "message": "no hosts here"}
    lift = applied.azure.fault("bastionHosts", method="PUT", caller=STAND_IN, **refusal)
    applied.patch("AzureCluster", spec={"bastionSpec": Shape().capz_host().spec["bastionSpec"]})
    applied.status()

    assert applied.reason() == "HostFailed"
    assert "no hosts here" in applied.condition()["message"]
    assert "HostFailed" in reasons(applied.plan())

    lift()
    applied.status()
    assert applied.reason() == "Ready"


@pytest.mark.parametrize("role", ["control-plane", "md-0"])
@pytest.mark.parametrize(
    "status",
    [
        {"failureReason": "CreateError", "failureMessage": "the disk is gone"},
        {
            "vmState": "Failed",
            "conditions": [
                {"type": "Ready", "status": "False", "message": "1 of 3 completed"},
                {"type": "VMRunning", "status": "False", "message": "the disk\n-------\nis gone"},
            ],
            "failureReason": "UpdateError",
        },
    ],
)
def test_a_failed_node_that_is_our_host_gives_capzs_cause(applied, role, status):
    applied.start_from(Shape().objects)
    applied.converge(applied.on_worker() if role == "md-0" else control_plane_node())
    (machine,) = (name for name in map(name_of, applied.api.list("AzureMachine")) if role in name)

    applied.patch("AzureMachine", machine, status=status)
    applied.settle()

    assert applied.reason() == "HostFailed"
    assert machine in applied.condition()["message"]
    assert "the disk is gone" in applied.condition()["message"]
    assert "HostFailed" in reasons(applied.plan())


def test_a_hint_in_the_status_names_its_cluster(applied):
    applied.start_from(Shape().bastion(jump_vm()).objects).converge()
    applied.annotate("Bastion", {marks.SUSPENDED: "true"})
    applied.status()
    assert "`capz-bastion resume default/demo`" in applied.condition()["message"]
