"""Choosing machines, grants and paths for the commands that work on them, without a cluster."""

import tarfile
from dataclasses import replace

import pytest

from capz_bastion.api.grant import MOST_TARGETS
from capz_bastion.api.spec import AccessSpec
from capz_bastion.collect import archive
from capz_bastion.connect.copying import Copy
from capz_bastion.connect.needs import Need
from capz_bastion.connect.remote import remote_line
from capz_bastion.connect.targets import Target, choose_target, targets_among
from tests.unit.connect.test_targets_and_routes import (
    JUMP_VM,
    NODE,
    access_with,
    machine,
    obj,
    refused,
)

WORKER = replace(NODE, role="worker", has_machine=True)
POOL = replace(WORKER, name="pool", role="pool")


def test_any_unique_part_is_enough_and_a_prefix_wins():
    targets = [Target(name, "") for name in ("prod-md-0-abc", "prod-md-0-xyz", "md-1", "a-md-1")]
    assert choose_target(targets, "xy").name == "prod-md-0-xyz"
    assert choose_target(targets, "md-").name == "md-1"
    assert refused(choose_target, targets, "md-0").reason == "Ambiguous"


def condition(reason, severity, message):
    found = {"status": "False", "reason": reason, "severity": severity, "message": message}
    return {"conditions": [found]}


@pytest.mark.parametrize(
    ("status", "failure"),
    [
        ({"failureReason": "CreateError", "failureMessage": "no such size"}, "no such size"),
        (condition("Failed", "Error", "quota exceeded"), "quota exceeded"),
        ({"vmState": "Failed"}, "the VM is in state Failed"),
        (condition("Creating", "Info", "virtualmachine creating or updating"), ""),
    ],
)
def test_a_target_has_capzs_cause(status, failure):
    (target,) = targets_among("prod", [machine("a"), obj("AzureMachine", "a", status=status)])
    assert target.failure == failure


def test_one_machine_that_no_grant_can_name_costs_the_others_nothing():
    def named(rules, targets):
        access = replace(access_with(JUMP_VM), rules=AccessSpec.model_validate(rules))
        return Need.to_log_in_to_many(access, targets).targets

    trusting, run_command = {"certificates": True}, {"nodeLogin": "RunCommand"}
    many = [replace(WORKER, name=f"n{number}") for number in range(MOST_TARGETS + 1)]
    assert named(trusting, [WORKER, POOL]) == ["node", "pool"]
    assert named(trusting, [WORKER, replace(POOL, resource_id="")]) == ["node"]
    assert named(trusting, many) == []
    assert named(run_command, [WORKER, POOL, replace(many[0], os="windows")]) == ["node"]
    assert named(run_command, [POOL]) == []
    access = replace(access_with(JUMP_VM), rules=AccessSpec.model_validate(trusting))
    assert not Need.to_log_in_to_many(access, [replace(WORKER, role="bastion")]).uses_ca
    assert "at most 50" in str(refused(named, run_command, many))


def test_windows_gets_its_own_quoting():
    assert remote_line(replace(NODE, os="windows"), ["type", r"C:\a b"]) == r'type "C:\a b"'


@pytest.mark.parametrize(
    ("paths", "copy"),
    [
        (["a:b:c", "./d:e"], Copy("a", None, ["b:c"], "./d:e", False)),
        (["x", "/y:z", "me@a:"], Copy("a", "me", ["x", "/y:z"], "", True)),
        (["[fd00::4]:/a", "[fd00::4]:b", "."], Copy("fd00::4", None, ["/a", "b"], ".", False)),
        ([":x", "a:me@b:c"], Copy("a", None, [":x"], "me@b:c", True)),
    ],
)
def test_paths_are_read_as_scp_reads_them(paths, copy):
    assert Copy.parse(paths) == copy


@pytest.mark.parametrize("paths", ["a:x", "x y", "a:x b:y", "a:x y z", "a:x b:x .", "a:x y a:"])
def test_a_copy_has_one_machine_on_one_side(paths):
    assert refused(Copy.parse, paths.split()).reason == "InvalidValue"


async def test_the_end_of_a_text_that_is_too_long_is_kept_and_the_cut_is_listed(tmp_path):
    with archive.create(tmp_path / "a", "a") as written:
        await written.add(NODE, "log", "line\r" * archive.MOST_LINES * 2 + "last")
    with tarfile.open(tmp_path / "a") as tar:
        lines = tar.extractfile("a/node/log").read().splitlines()
    assert (len(lines), lines[-1]) == (archive.MOST_LINES, b"last")
    assert written.missing == ["node/log: incomplete: only its end fits"]


def test_an_archive_that_fails_is_removed(tmp_path):
    def fill():
        with archive.create(tmp_path / "a", "a"):
            raise OSError(28, "No space left on device")

    assert "No space left" in str(refused(fill))
    assert list(tmp_path.iterdir()) == []
