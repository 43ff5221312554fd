"""What real sshds let a certificate do, on a jump VM and on a node with the trust patch."""

import socket
import subprocess

import pytest

from capz_bastion.model import node_trust
from capz_bastion.model.certificates import ANY_NODE, HOP_PREFIX, JUMP_USER, NODE_PREFIX, UserCA
from capz_bastion.planner.strategies.jump_vm import cloud_init
from capz_bastion.sandbox.processes import free_port
from capz_bastion.sandbox.sshd import Sshd
from tests.integration.sandbox.people import CA, LOGGED_AS, OTHER_CA, key_pair

pytestmark = pytest.mark.sandbox


@pytest.fixture
async def jump(binaries, tmp_path):
    text = cloud_init.render([], key_pair(4), CA.trusted)
    async with Sshd.jump_host(binaries, tmp_path / "jump", text) as jump:
        yield jump


@pytest.fixture
async def node(binaries, tmp_path):
    folder = tmp_path / "a node 100%"
    async with Sshd.node(binaries, folder, [], hostname="Prod-MD-0", trust=CA.public_text) as node:
        yield node


def test_both_hops_log_the_person_and_the_jump_vm_logs_the_destination(person, jump, node):
    person.certify(JUMP_USER, ANY_NODE)

    result = person.ssh("-J", f"{JUMP_USER}@jump", "capi@node", "id -un", jump=jump, node=node)

    assert result.stdout == "capi\n", result.stderr
    for host, account in ((jump, JUMP_USER), (node, "capi")):
        (login,) = (x for x in host.log.read_text().splitlines() if "Accepted publickey" in x)
        assert f"for {account} " in login and LOGGED_AS in login
    assert f"target 127.0.0.1 port {node.port}" in jump.log.read_text()


@pytest.mark.parametrize("asked", [("-tt", "jump"), ("jump", "echo in"), ("-s", "jump", "sftp")])
def test_the_jump_account_opens_no_session(person, jump, asked):
    person.certify(JUMP_USER)

    result = person.ssh("-l", JUMP_USER, *asked, jump=jump)

    assert "Accepted publickey" in jump.log.read_text()
    assert (result.returncode, result.stdout) == (255, "")
    assert "channel 0: open failed" in result.stderr


def test_the_jump_account_cannot_listen(person, jump):
    person.certify(JUMP_USER)
    listen = f"-R127.0.0.1:{free_port()}:127.0.0.1:{jump.port}"

    result = person.ssh("-NoExitOnForwardFailure=yes", listen, f"{JUMP_USER}@jump", jump=jump)

    assert "remote port forwarding failed" in result.stderr


def test_no_certificate_logs_in_as_capi_on_a_jump_vm(person, jump):
    person.certify(JUMP_USER, ANY_NODE, "capi")

    assert not person.gets_in(jump)


async def test_a_static_key_is_still_capi_and_not_the_jump_account(person, binaries, tmp_path):
    text = cloud_init.render([person.key], key_pair(4), CA.trusted)
    async with Sshd.jump_host(binaries, tmp_path / "jump", text) as jump:
        assert person.gets_in(jump)
        assert "Permission denied" in person.ssh(f"{JUMP_USER}@jump", "true", jump=jump).stderr


@pytest.mark.parametrize("wrong", [{"ca": OTHER_CA}, {"minutes": -1}])
def test_another_ca_or_an_ended_certificate_is_refused(person, jump, node, wrong):
    person.certify(JUMP_USER, ANY_NODE, **wrong)

    assert "Permission denied" in person.ssh(f"{JUMP_USER}@jump", "true", jump=jump).stderr
    assert not person.gets_in(node)


@pytest.mark.parametrize(
    ("principals", "accepted"),
    [
        ([ANY_NODE], True),
        ([f"{NODE_PREFIX}prod-md-0"], True),
        ([f"{HOP_PREFIX}prod-md-0", f"{NODE_PREFIX}prod-md-0"], True),
        ([f"{NODE_PREFIX}prod-md-1", f"{NODE_PREFIX}prod-md", f"{HOP_PREFIX}prod-md-1"], False),
        (["capi", JUMP_USER], False),
    ],
)
def test_a_node_accepts_any_node_and_its_own_name(person, node, principals, accepted):
    person.certify(*principals)

    assert person.gets_in(node) == accepted


async def test_a_node_trusts_both_keys_of_a_rotation_and_its_static_key(person, binaries, tmp_path):
    both = UserCA(CA.signing, OTHER_CA.signing).public_text
    async with Sshd.node(binaries, tmp_path / "node", [], trust=both) as node:
        for ca in (CA, OTHER_CA):
            person.certify(ANY_NODE, ca=ca)
            assert person.gets_in(node)

        (person.home / "id-cert.pub").unlink()
        assert not person.gets_in(node)
        node.authorized_keys.write_text(f"{person.key.line}\n")
        assert person.gets_in(node)


def test_a_hop_forwards_and_runs_nothing(person, node, jump):
    person.certify(f"{HOP_PREFIX}prod-md-0")
    listen = f"-R127.0.0.1:{free_port()}:127.0.0.1:{jump.port}"

    forwarded = person.ssh("-W", f"127.0.0.1:{jump.port}", "node", node=node)
    command = person.ssh("node", "echo in", node=node)
    sftp = person.ssh("-s", "node", "sftp", node=node)
    listener = person.ssh("-oExitOnForwardFailure=yes", listen, "node", node=node)

    assert forwarded.stdout.startswith("SSH-2.0-")
    assert (command.returncode, command.stdout, sftp.returncode) == (1, "", 1)
    assert "remote port forwarding failed" in listener.stderr


def test_a_hop_reaches_no_socket_of_the_account(person, node, tmp_path_factory):
    person.certify(f"{HOP_PREFIX}prod-md-0")
    path = str(tmp_path_factory.mktemp("s") / "bus")
    with socket.socket(socket.AF_UNIX) as bus:
        bus.bind(path)

        person.ssh("-W", path, "node", node=node)

    assert "refused streamlocal port forward" in node.log.read_text()


def test_other_accounts_of_a_node_do_not_trust_the_ca(binaries, node):
    command = [binaries.path("sshd"), "-G", "-f", node.config]

    general = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "trustedusercakeys none" in general.lower().splitlines()


async def test_the_command_never_fails_a_bootstrap(node):
    blocked = f"rm {node_trust.PRINCIPALS_FILE}; mkdir {node_trust.PRINCIPALS_FILE}"

    output = await node.run_script(f"set -e\n{blocked}\n{node_trust.COMMAND}\necho kubeadm")

    assert "Is a directory" in output and output.endswith("kubeadm\n")


def test_a_client_that_names_the_wrong_account_is_refused(person, node):
    person.certify(ANY_NODE)

    assert person.ssh("node", "id -un", node=node).stdout == "capi\n"
    assert "Permission denied" in person.ssh("azureuser@node", "true", node=node).stderr
