"""What may go into a node's script, and reading its output. It runs in `tests/integration`."""

from datetime import UTC, datetime

import pytest

from capz_bastion.model.keys import PublicKey
from capz_bastion.planner.access.node_script import failure_in, install_script, removal_script
from tests.support.keys import KEY

CA, ENDS = PublicKey(*KEY.split()), datetime(2040, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("uid", ["", "a b", "a\n", "$(id)", 'a",command="id', "a'", "-a", "a,b"])
def test_a_uid_cannot_become_a_word_or_an_option(uid):
    with pytest.raises(ValueError, match="UID"):
        install_script(uid, [CA], ENDS)
    with pytest.raises(ValueError, match="UID"):
        removal_script(uid)


@pytest.mark.parametrize(
    "cas",
    [
        [],
        [CA, PublicKey(CA.type, f"{CA.blob}\n")],
        [PublicKey(CA.type, "`id`")],
        [PublicKey(f"no-pty {CA.type}", CA.blob)],
    ],
)
def test_only_well_formed_keys_go_in(cas):
    with pytest.raises(ValueError, match="CA keys"):
        install_script("a", cas, ENDS)


def test_a_keys_comment_stays_out():
    assert "$(id)" not in install_script("a", [PublicKey(CA.type, CA.blob, "$(id)")], ENDS)


def test_an_expiry_needs_a_zone():
    with pytest.raises(ValueError, match="time zone"):
        install_script("a", [CA], ENDS.replace(tzinfo=None))


@pytest.mark.parametrize(
    ("stdout", "stderr", "cause"),
    [
        ("capz-bastion: done\n", "a warning", None),
        ("capz-bastion: failed: no account\n", "noise", "no account"),
        ("", "first\nmv: disk\x1b full\n", "mv: disk  full"),
        ("", 'sh: echo "capz-bastion: done"', 'sh: echo "capz-bastion: done"'),
        ("x" * 4000, "", "x" * 200),
        ("", "", "the script ended without a word"),
    ],
)
def test_only_the_marker_means_success(stdout, stderr, cause):
    assert failure_in(f"Enable succeeded: \n[stdout]\n{stdout}\n[stderr]\n{stderr}") == cause
