"""Run Command's scripts, really run, and judged by the node's sshd."""

import os
import re
import shutil
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from capz_bastion.errors import BastionError
from capz_bastion.model.certificates import ANY_NODE, grant_principal
from capz_bastion.planner.access.node_script import failure_in, install_script, removal_script
from capz_bastion.sandbox import confinement
from capz_bastion.sandbox.sshd import Sshd
from tests.integration.sandbox.people import CA, LOGGED_AS, OTHER_CA, after

pytestmark = pytest.mark.sandbox

UID = "0b5c1e0e-6f3a-4d0b-9c57-3f1f6f0f2a11"
THEIRS = (
    b"# caf\xe9\n\nssh-ed25519 AAAA $(id) \\n ends=1\r\n"
    b'cert-authority,principals="ops" ssh-ed25519 AAAA ends=1'
)


@pytest.fixture
async def node(binaries, tmp_path):
    async with Sshd.node(binaries, tmp_path / "a node", []) as node:
        yield node


async def install(node, uid=UID, cas=CA.trusted, until=None):
    output = await node.run_script(install_script(uid, cas, until or after(hours=1)))
    assert failure_in(output) is None, output


async def remove(node, uid=UID):
    output = await node.run_script(removal_script(uid))
    assert failure_in(output) is None, output


def grants_on(node):
    return re.findall(r'grant:([^"]+)"', node.authorized_keys.read_text())


def set_zone(node, zone):
    (node.config.parent / "etc").mkdir(exist_ok=True)
    shutil.copy(f"/usr/share/zoneinfo/{zone}", node.config.parent / "etc/localtime")


async def test_a_keyless_node_lets_the_person_in_from_install_to_removal(person, node):
    person.certify(grant_principal(UID))
    shutil.rmtree(node.authorized_keys.parent)
    assert not person.gets_in(node)

    await install(node)
    assert person.gets_in(node)
    assert LOGGED_AS in node.log.read_text()
    paths = node.authorized_keys, node.authorized_keys.parent
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o700]

    await remove(node)
    assert not person.gets_in(node)


async def test_only_this_grants_certificate_gets_in(person, node):
    await install(node)

    assert not person.gets_in(node), "the bare key"
    person.certify(grant_principal("another"), ANY_NODE, "capi")
    assert not person.gets_in(node)
    person.certify(grant_principal(UID), ca=OTHER_CA)
    assert not person.gets_in(node)
    person.certify(grant_principal(UID), minutes=-1)
    assert not person.gets_in(node)


# Whatever the date, it is summer in one of Berlin and Sydney.
@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/Berlin", "Australia/Sydney", "America/St_Johns", "Asia/Kathmandu"]
)
async def test_the_node_ends_the_access_itself_on_time(person, node, zone):
    person.certify(grant_principal(UID))
    set_zone(node, zone)

    await install(node, until=after(minutes=2))
    assert person.gets_in(node)
    await install(node, until=after(seconds=-2))
    assert grants_on(node) == [UID]
    assert not person.gets_in(node)


@pytest.mark.parametrize(
    ("zone", "month", "written"),
    [
        ("Europe/Berlin", 1, "130000"),
        ("Europe/Berlin", 7, "130000"),
        ("Europe/Dublin", 7, "120000"),
    ],
)
async def test_summer_time_never_makes_the_expiry_late(node, zone, month, written):
    set_zone(node, zone)

    await install(node, until=datetime(2040, month, 1, 12, 0, 0, 999999, UTC))

    assert f'expiry-time="2040{month:02}01{written}"' in node.authorized_keys.read_text()


@pytest.mark.parametrize("mode", [0o644, 0o400])
async def test_other_lines_and_the_mode_survive(node, mode):
    node.authorized_keys.write_bytes(THEIRS)
    node.authorized_keys.chmod(mode)

    await install(node)
    assert node.authorized_keys.read_bytes().startswith(THEIRS + b"\ncert-authority,")
    await remove(node)

    assert node.authorized_keys.read_bytes() == THEIRS + b"\n"
    assert node.authorized_keys.stat().st_mode & 0o777 == mode
    assert list(node.authorized_keys.parent.iterdir()) == [node.authorized_keys]


async def test_a_second_run_writes_nothing_and_a_new_one_replaces_the_lines(person, node):
    until = after(hours=1)
    await install(node, cas=[*CA.trusted, *OTHER_CA.trusted], until=until)
    first = node.authorized_keys.stat()

    await install(node, cas=[*CA.trusted, *OTHER_CA.trusted], until=until)
    assert (grants_on(node), node.authorized_keys.stat().st_ino) == ([UID, UID], first.st_ino)

    await install(node, cas=OTHER_CA.trusted)
    assert grants_on(node) == [UID]
    person.certify(grant_principal(UID), ca=OTHER_CA)
    assert person.gets_in(node)


async def test_open_grants_stay_and_expired_ones_go(node):
    await install(node, "a")
    await install(node, "ab")
    await install(node, "old", until=after(seconds=-1))

    await remove(node, "a")

    assert grants_on(node) == ["ab"]


async def test_a_removal_creates_nothing(node):
    shutil.rmtree(node.authorized_keys.parent)

    await remove(node)

    assert not node.authorized_keys.parent.exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("chmod 500 /home/capi/.ssh", "capi can't write beside its authorized_keys"),
        ("sed -i /capi/d /etc/passwd", "the node has no account capi"),
        ("cd /home/capi/.ssh; rm *; mkfifo authorized_keys", "is not a plain file"),
    ],
)
async def test_a_failure_names_its_cause(node, damage, cause):
    output = await node.run_script(f"{damage}\n{install_script(UID, CA.trusted, after(hours=1))}")

    assert cause in failure_in(output)
    node.authorized_keys.parent.chmod(0o700)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to have two user IDs")
@pytest.mark.parametrize("link", [None, ".ssh", ".ssh/authorized_keys"])
def test_root_edits_as_capi_so_that_no_link_can_steer_it(link):
    with tempfile.TemporaryDirectory() as scratch:
        home, roots = Path(scratch, "home"), Path(scratch, "roots/.ssh/authorized_keys")
        roots.parent.mkdir(parents=True)
        roots.write_text("root's\n")
        Path(scratch).chmod(0o755)
        home.mkdir()
        if link:
            (home / link).parent.mkdir(exist_ok=True)
            (home / link).symlink_to(Path(scratch, "roots", link))
        for path in (home, *home.iterdir()):
            os.lchown(path, 64000, 64001)
        Path(scratch, "passwd").write_text(f"capi:*:64000:64001::{home}:/bin/sh\n")
        as_node = 'mount --bind "$0/passwd" /etc/passwd && exec sh -c "$1"'
        script = install_script(UID, CA.trusted, after(hours=1))

        command = ["unshare", "--mount", "sh", "-c", as_node, scratch, script]
        result = subprocess.run(command, capture_output=True, text=True)

        if result.stderr.startswith("unshare:"):
            pytest.skip(result.stderr)
        assert roots.read_text() == "root's\n"
        if link:
            assert failure_in(result.stdout) == "capi doesn't own its authorized_keys"
        else:
            assert failure_in(result.stdout) is None, result.stderr
            made = (home / ".ssh/authorized_keys").stat()
            assert (made.st_uid, made.st_gid) == (64000, 64001)


async def test_a_script_changes_its_folder_and_nothing_else(node, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("before")

    output = await node.run_script(
        f"echo inside > /home/capi/note; echo after > {outside}\n"
        "echo after > /home/capi/../outside\n"
        "[ -w /usr/bin ] || echo read-only; setpriv --dump"
    )

    assert (node.config.parent / "note").read_text() == "inside\n"
    assert outside.read_text() == "before"
    assert "read-only\n" in output and "Capability bounding set: [none]" in output


async def test_without_namespaces_no_script_runs(node, monkeypatch):
    monkeypatch.setattr(confinement, "has_namespaces", lambda: False)

    with pytest.raises(BastionError, match="needs user and mount namespaces"):
        await node.run_script("touch /home/capi/note")

    assert not (node.config.parent / "note").exists()
