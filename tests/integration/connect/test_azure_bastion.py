"""Connecting through Azure Bastion, with real OpenSSH on loopback and the fake az."""

import json
import signal
import subprocess

import pytest

from capz_bastion.sandbox.processes import free_port
from tests.integration.connect.support import WHERE, OnCallUser, banner, by_role, reached, refusal
from tests.support.lab import eventually
from tests.support.site import HOME, STRANGER, spec_for


@pytest.fixture
def on_call(site, tmp_path):
    site.start(workers=1)
    with OnCallUser(site, tmp_path) as on_call:
        yield on_call
        eventually(lambda: not on_call.leftovers())


def test_ssh_and_tunnels_through_azure_bastion(site, on_call, tmp_path):
    site.converge(spec_for("azureBastion", sku="Standard", enableTunneling=True))
    worker, node = by_role(on_call)["worker"], on_call.node("node")
    on_call.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_LEADS_TO": str(node.port)}
    login = ("-i", on_call.identity, "-l", node.user)
    no_az = on_call.cli("ssh", worker["name"], PATH=str(tmp_path / "bin"))
    assert "install the Azure CLI" in refusal(no_az)

    on_call.install_az()

    def recorded():
        return json.loads((tmp_path / "az.json").read_text())[:-1]

    assert reached(on_call.cli("ssh", worker["name"], *login, *WHERE)) == "node"
    assert recorded() == [
        *("network", "bastion", "tunnel"),
        f"--subscription={site.subscription}",
        "--resource-group=demo",
        "--name=demo-azure-bastion",
        f"--target-resource-id={worker['resourceID']}",
        "--resource-port=22",
        "--verbose",
    ]
    assert on_call.leftovers() == []

    include = tmp_path / "include"
    include.write_text(on_call.cli("ssh-config", *login).stdout + on_call.config.read_text())
    plain = ["ssh", "-F", include, on_call.alias(worker["name"]), *WHERE]
    assert reached(on_call.run(plain)) == "node"
    other_host = on_call.run(plain, AZ_LEADS_TO=str(on_call.node("other").port))
    assert "Host key verification failed" in refusal(other_host, 255)

    with on_call.background("tunnel", worker["name"], "--port", 3389) as (_, address):
        assert banner(address) == b"SSH-2.0"
        assert recorded()[-2] == "--resource-port=3389"
    assert "Please log in" in refusal(on_call.cli("ssh", "demo-md", AZ_REFUSES="Please log in"))


def test_a_refusal_that_az_only_logs_reaches_the_user_and_nothing_hangs(site, on_call, tmp_path):
    site.converge(spec_for("azureBastion", sku="Standard", enableTunneling=True))
    worker, node = by_role(on_call)["worker"]["name"], on_call.node("node")
    on_call.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_LEADS_TO": str(node.port)}
    on_call.install_az()
    denial = "Forbidden: no role on the VM"
    include = tmp_path / "include"
    include.write_text(on_call.cli("ssh-config").stdout + on_call.config.read_text())

    assert denial in refusal(on_call.cli("ssh", worker, AZ_DENIES=denial))
    assert denial in refusal(on_call.cli("tunnel", worker, AZ_DENIES=denial))
    plain = on_call.run(["ssh", "-F", include, on_call.alias(worker), "true"], AZ_DENIES=denial)
    assert denial in refusal(plain, 255)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(on_call.command("tunnel", worker), env=on_call.env, **pipes) as tunnel:
        try:
            address = tunnel.stdout.readline().strip()
            assert banner(address) == b"SSH-2.0"
            (tmp_path / "az-denies").write_text(denial)
            assert banner(address) == b""
            (tmp_path / "az-denies").unlink()
            assert banner(address) == b"SSH-2.0"
        finally:
            tunnel.send_signal(signal.SIGTERM)
        assert denial in tunnel.stderr.read()
    assert list(tmp_path.glob("az-sessions/*")) == []


def test_the_toolkit_works_through_az_and_waits_for_a_new_rule(site, on_call, tmp_path):
    site.converge(spec_for("azureBastion", sku="Standard", enableTunneling=True))
    targets, node = by_role(on_call), on_call.node("node")
    worker, dead = targets["worker"], targets["control-plane"]
    on_call.install_az()
    routes = {worker["resourceID"]: node.port, dead["resourceID"]: free_port()}
    on_call.env |= {"CAPZ_BASTION_SSH_OVERRIDES": "", "AZ_ROUTES": json.dumps(routes)}
    login = ("-i", on_call.identity, "--user", node.user, "--grant", HOME)

    for words in (["ssh", "10.9.9.9"], ["cp", "10.9.9.9:a", "."], ["tunnel", "10.9.9.9"]):
        assert "IP connect off" in refusal(on_call.cli(*words, *login))
    assert "IP connect off" in refusal(on_call.cli("exec", "10.9.9.9", *login, "--", "true"))
    assert "22 and 3389" in refusal(on_call.cli("tunnel", "10.9.9.9", "--port", 80, *login))
    assert site.all("BastionGrantRecord") == []

    (tmp_path / "az-denies").write_text("Max retries exceeded with url: /api/tokens")
    with on_call.terminal("exec", *login, "--", "echo", "in") as terminal:
        terminal.expect("Trying for .* Max retries exceeded")
        (tmp_path / "az-denies").unlink()
        terminal.expect(f"{worker['name']}: in")
        assert terminal.wait() == 1
    assert f"Failed on 1 of 2: {dead['name']}" in terminal.screen

    assert on_call.cli("cp", *login, on_call.config, "md-0:copied").returncode == 0
    assert (tmp_path / "node/copied").read_text() == on_call.config.read_text()
    assert (site.all("BastionGrant"), list((tmp_path / "az-sessions").iterdir())) == ([], [])


def test_a_tunnel_that_az_keeps_open_follows_a_new_address(site, on_call):
    site.converge(spec_for("azureBastion", sku="Standard", enableTunneling=True))
    on_call.install_az()
    on_call.env |= {"AZ_LEADS_TO": str(on_call.node("node").port)}
    on_call.move_to(HOME)

    def sources():
        return [grant["spec"]["cidrs"] for grant in site.all("BastionGrant")]

    with on_call.background("tunnel", "md-0", "--grant", "auto") as (_, address):
        assert sources() == [[f"{HOME}/32"]]
        on_call.move_to(STRANGER)
        eventually(lambda: sources() == [[f"{STRANGER}/32"]])
        assert banner(address) == b"SSH-2.0"
    # If it was still waiting for the new grant, it deletes that and exits before the rule is gone.
    assert all("deletionTimestamp" in grant["metadata"] for grant in site.all("BastionGrant"))
    eventually(lambda: sources() == [])
