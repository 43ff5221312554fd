"""Each way in which a kubeconfig can log in, against an HTTPS server that records each login."""

import ssl
import sys
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from capz_bastion.clients.kube.connection import Connection, load_config
from capz_bastion.errors import BastionError, Transient
from capz_bastion.sandbox.azure.tls import server_context


@pytest.fixture
async def server(tmp_path):
    """Refuses the token `expired`. `connect` writes a kubeconfig for it."""
    seen = SimpleNamespace(logins=[], tls=server_context(tmp_path / "ca.pem"))
    connections = []

    async def handle(request):
        seen.logins.append(request.headers.get("Authorization"))
        seen.certificate = request.get_extra_info("peercert")
        return web.Response(status=401 if seen.logins[-1] == "Bearer expired" else 200)

    def connect(user, trust=None):
        cluster = {"server": f"https://127.0.0.1:{runner.addresses[0][1]}"}
        cluster |= {"certificate-authority": "ca.pem"} if trust is None else trust
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        connections.append(Connection(load_config(tmp_path / "kubeconfig", "x")))
        return connections[-1]

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=seen.tls).start()
    seen.connect = connect
    yield seen
    for connection in connections:
        await connection.close()
    await runner.cleanup()


async def status_of(connection):
    return (await connection.request("GET", "/api", None, {}))[0]


def plugin(code, version="v1", **fields):
    api_version = f"client.authentication.k8s.io/{version}"
    command = {"apiVersion": api_version, "command": sys.executable, "args": ["-c", code]}
    return {"exec": command | fields}


def inline(path):
    return b64encode(path.read_bytes()).decode()


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"token": "abc"}, "Bearer abc"),
        ({"token": "abc", "auth-provider": {"name": "oidc"}}, "Bearer abc"),
        ({"username": "me", "password": "pw"}, "Basic bWU6cHc="),
        ({}, None),
    ],
)
async def test_a_fixed_login_is_sent_as_a_header(server, user, header):
    assert await status_of(server.connect(user)) == 200
    assert server.logins == [header]


async def test_a_token_file_is_read_again_only_after_a_401(server, tmp_path):
    token = tmp_path / "token"
    connection = server.connect({"tokenFile": str(token), "token": "ignored"})
    token.write_text("expired\n")
    assert await status_of(connection) == 401
    token.write_text("rotated\n")
    assert await status_of(connection) == 200
    token.unlink()
    assert await status_of(connection) == 200
    assert server.logins == ["Bearer expired"] * 3 + ["Bearer rotated"] * 2


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
async def test_a_plugin_gets_its_environment_and_runs_again_after_a_401(server, tmp_path, version):
    code = (
        "import json, os, pathlib; ran = pathlib.Path(os.environ['RAN']);"
        "print(json.dumps({'status': {'token': 'fresh' if ran.exists() else 'expired'}}));"
        "ran.touch()"
    )
    env = [{"name": "RAN", "value": str(tmp_path / "ran")}]
    assert await status_of(server.connect(plugin(code, version, env=env))) == 200
    assert server.logins == ["Bearer expired", "Bearer fresh"]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("raise SystemExit('log in first')"), "returned 1: log in first"),
        (plugin("print('{}')"), "printed no token"),
        (plugin("", "v2"), "v2 not implemented"),
        ({"tokenFile": "no-such-token"}, "Token file no-such-token not found"),
    ],
)
async def test_a_login_that_fails_says_why(server, user, message):
    with pytest.raises(Transient, match=message):
        await status_of(server.connect(user))


async def test_an_auth_provider_is_refused(server):
    with pytest.raises(BastionError, match="auth-provider not supported"):
        server.connect({"auth-provider": {"name": "oidc"}})


async def test_the_server_is_verified_unless_the_kubeconfig_says_not_to(server, tmp_path):
    inline_ca = {"certificate-authority-data": inline(tmp_path / "ca.pem")}
    for trust in (inline_ca, {"insecure-skip-tls-verify": True}):
        assert await status_of(server.connect({}, trust)) == 200
    with pytest.raises(Transient, match="CERTIFICATE_VERIFY_FAILED"):
        await status_of(server.connect({}, {}))


@pytest.mark.parametrize("as_data", [False, True])
async def test_a_client_certificate_is_presented(server, tmp_path, as_data):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=admin")
    now, hour = datetime.now(UTC), timedelta(hours=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
    files = {
        "client-certificate": builder.sign(key, None).public_bytes(Encoding.PEM),
        "client-key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }
    for field, content in files.items():
        (tmp_path / field).write_bytes(content)
    server.tls.load_verify_locations(tmp_path / "client-certificate")
    server.tls.verify_mode = ssl.CERT_REQUIRED
    user = {f"{f}-data": inline(tmp_path / f) for f in files} if as_data else {f: f for f in files}

    assert await status_of(server.connect(user)) == 200
    assert server.certificate["subject"] == ((("commonName", "admin"),),)
