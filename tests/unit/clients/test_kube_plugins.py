"""A kubeconfig's login plugin: how often it runs, what it is told, and how it fails."""

import asyncio
import json
import os
import ssl
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from capz_bastion.clients.kube import login, plugin
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.connection import load_config
from capz_bastion.connect.grant_states import retry
from capz_bastion.errors import BastionError, Transient
from tests.support.logins import LoginRig, is_running


@pytest.fixture
def rig(tmp_path):
    with LoginRig(tmp_path) as rig:
        yield rig


async def failure(kube):
    with pytest.raises(BastionError) as raised:
        await retry(60, kube.credentials)
    assert "cluster is up" not in str(raised.value)
    return raised.value


async def test_it_runs_once_for_parallel_requests_and_a_second_connection(rig):
    config = rig.kubeconfig("time.sleep(0.1); answer(token='good')")
    for _ in range(2):
        async with Kube.connect(config) as kube:
            await asyncio.gather(*(kube.credentials() for _ in range(7)))
    assert (rig.runs, rig.logins) == (1, ["Bearer good"] * 14)


async def test_a_failure_ends_retry_loops_and_is_remembered(rig, capfd):
    async with Kube.connect(rig.kubeconfig("sys.exit('AADSTS70008')")) as kube:
        errors = [*await asyncio.gather(*(failure(kube) for _ in range(7))), await failure(kube)]
    assert {error.reason for error in errors} == {"KubernetesLoginFailed"}
    assert "returned 1: AADSTS70008. Fix: log in again" in str(errors[-1])
    assert (rig.runs, capfd.readouterr().err) == (1, "AADSTS70008\n")


async def test_a_token_that_stays_refused_is_renewed_only_once(rig):
    async with Kube.connect(rig.kubeconfig("answer(token='expired')")) as kube:
        errors = await asyncio.gather(*(failure(kube) for _ in range(7)))
        with pytest.raises(BastionError, match="log in again"):
            await kube.user_name()
    assert ({error.reason for error in errors}, rig.runs) == ({"KubernetesLoginFailed"}, 2)


@pytest.mark.parametrize("long_running", [False, True])
async def test_a_session_or_the_controller_logs_in_later_after_a_failure(
    rig, monkeypatch, long_running
):
    config = rig.kubeconfig("sys.exit(1) if run == 1 else answer(token='good')")
    monkeypatch.setattr(login, "LONG_RUNNING_REST_SECONDS" if long_running else "REST_SECONDS", 0)
    async with Kube.connect(config, long_running=long_running) as kube:
        with pytest.raises(BastionError) as raised:
            await kube.credentials()
        assert isinstance(raised.value, Transient) == long_running
        assert (await kube.credentials())[1] == {"Authorization": "Bearer good"}


async def test_the_controller_gives_up_on_a_plugin_that_hangs(rig, monkeypatch):
    monkeypatch.setattr(login, "LONG_RUNNING_PATIENCE_SECONDS", 0.2)
    async with Kube(load_config(rig.kubeconfig("time.sleep(600)"))) as kube:
        with pytest.raises(Transient, match="didn't answer"):
            await kube.credentials()


async def test_a_token_is_renewed_when_it_expires(rig, monkeypatch):
    ends = datetime.now(UTC) + timedelta(hours=1)
    config = rig.kubeconfig(f"answer(token=f't{{run}}', expirationTimestamp='{ends:%FT%TZ}')")

    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return ends + timedelta(seconds=1)

    async with Kube.connect(config) as kube:
        await kube.credentials()
        await kube.credentials()
        monkeypatch.setattr(plugin, "datetime", Later)
        await kube.credentials()
        # The second one came expired, as it does when our clock is ahead.
        await kube.credentials()
    assert rig.logins == ["Bearer t1"] * 2 + ["Bearer t2"] * 2


async def test_a_request_that_times_out_leaves_the_prompt_standing(rig):
    async with Kube.connect(rig.kubeconfig("wait_for('go'); answer(token='good')")) as kube:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(kube.credentials(), 0.2)
        (rig.folder / "go").touch()
        await kube.credentials()
    assert (rig.runs, rig.logins) == (1, ["Bearer good"])


@pytest.mark.parametrize("interactive", [True, False])
async def test_closing_stops_the_plugin_and_its_children(rig, interactive):
    async with Kube.connect(rig.kubeconfig("hang()"), interactive=interactive) as kube:
        asking = asyncio.create_task(kube.credentials())
        pids = await asyncio.to_thread(rig.hanging)
        asking.cancel()
    assert not any(map(is_running, pids))


async def test_a_browser_that_the_plugin_leaves_open_holds_nothing_up(rig):
    code = "note('browser', subprocess.Popen(['sleep', '600']).pid); answer(token='good')"
    async with Kube.connect(rig.kubeconfig(code)) as kube:
        await kube.credentials()
    os.kill(int((rig.folder / "browser").read_text()), 9)
    assert rig.logins == ["Bearer good"]


@pytest.mark.parametrize("wanted", [True, False])
async def test_it_is_told_about_the_cluster_only_if_it_asks(rig, wanted):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    config = rig.kubeconfig(
        "answer(token='good')", {"extensions": [extension]}, provideClusterInfo=wanted
    )
    async with Kube.connect(config, interactive=False) as kube:
        await kube.credentials()
    info = rig.told
    if wanted:
        cluster = info["spec"].pop("cluster")
        assert b64decode(cluster.pop("certificate-authority-data")) == rig.ca.read_bytes()
        assert cluster == {"server": rig.url, "config": {"audience": "a"}}
    version = "client.authentication.k8s.io/v1"
    assert info == {"kind": "ExecCredential", "apiVersion": version, "spec": {"interactive": False}}


async def test_a_relative_command_starts_at_the_file_that_names_it(rig, monkeypatch):
    config = yaml.safe_load(rig.kubeconfig("", command="./login", args=None).read_text())
    (other := rig.folder / "other").mkdir()
    (other / "login").write_text("""#!/bin/sh\necho '{"status": {"token": "good"}}'""")
    (other / "login").chmod(0o700)
    (other / "users").write_text(yaml.safe_dump({"users": config.pop("users")}))
    (rig.folder / "rest").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", f"{rig.folder}/rest{os.pathsep}{other}/users")
    async with Kube.connect() as kube:
        await kube.credentials()
    assert rig.logins == ["Bearer good"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"command": "no-such-login"}, "no-such-login is not installed. Fix: install it, or"),
        ({"command": "no-such-login", "installHint": "brew install\n x\n"}, "it: brew install x."),
        ({"command": "./ca.pem"}, "can't be run: Permission denied"),
    ],
)
async def test_a_missing_plugin_is_to_be_installed(rig, fields, said):
    async with Kube.connect(rig.kubeconfig("", **fields)) as kube:
        error = await failure(kube)
    assert error.reason == "ProgramMissing"
    assert said in str(error)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print('SECRET')", "not an ExecCredential"),
        ("answer(token='SECRET\\nx')", "control character"),
        ("answer(token='SECRET', expirationTimestamp='soon')", "not a time"),
        ("answer(clientKeyData='SECRET')", "only one of"),
        ("answer(clientKeyData='SECRET', clientCertificateData='x')", "not a pair"),
        ("print(json.dumps({'apiVersion': 'v0', 'status': {'token': 'SECRET'}}))", "apiVersion"),
    ],
)
async def test_a_wrong_answer_is_named_and_never_quoted(rig, code, said):
    async with Kube.connect(rig.kubeconfig(code)) as kube:
        error = await failure(kube)
    assert (error.reason, rig.logins) == ("KubernetesLoginFailed", [])
    assert said in str(error)
    assert "SECRET" not in str(error)


async def test_a_client_certificate_from_the_plugin_is_presented(rig):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=ann")
    now, hour = datetime.now(UTC), timedelta(hours=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
    certificate = builder.sign(key, None).public_bytes(Encoding.PEM).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    rig.tls.load_verify_locations(cadata=certificate)
    rig.tls.verify_mode = ssl.CERT_REQUIRED
    status = json.dumps({"clientCertificateData": certificate, "clientKeyData": private})

    async with Kube.connect(rig.kubeconfig(f"answer(**{status})")) as kube:
        assert (await kube.credentials())[1] == {}

    assert rig.certificate["subject"] == ((("commonName", "ann"),),)


async def test_a_silent_connection_prints_nothing(rig, capfd):
    config = rig.kubeconfig("print('code 123', file=sys.stderr); answer(token='good')")
    async with Kube.connect(config, interactive=False) as kube:
        await kube.credentials()
    assert (capfd.readouterr(), rig.logins) == (("", ""), ["Bearer good"])
