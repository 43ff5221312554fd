"""Tunnels through the fake az, to an echo server on loopback."""

import asyncio
import json
import os
import shlex
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from capz_bastion.api.status import Endpoint
from capz_bastion.connect import az_front, az_process
from capz_bastion.connect.az_log import presentable
from capz_bastion.connect.azure_bastion import (
    check_ip_target,
    check_native_client,
    tunnel,
    tunnel_arguments,
)
from capz_bastion.connect.processes import LOOPBACK, free_port
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError, Transient

FAKE_AZ = Path(__file__).parents[2] / "integration/connect/fake_az.py"
PROVIDERS = "/subscriptions/s/resourceGroups/hub/providers"
HOST_ID = f"{PROVIDERS}/Microsoft.Network/bastionHosts/host"
HOST = Endpoint(
    name="host", port=443, ready=True, resource_id=HOST_ID, sku="Premium", tunneling=True
)
NODE = Target("node", "", resource_id=f"{PROVIDERS}/Microsoft.Compute/virtualMachines/node")
ADDRESS = Target("ip-127-0-0-1", LOOPBACK)
TO_NODE = tunnel_arguments(HOST, NODE, 22)
BANNER = b"SSH-2.0-echo\r\n"


@pytest.fixture(autouse=True)
async def home(tmp_path, monkeypatch):
    """As the real one, az is a script with a child."""
    (az := tmp_path / "az").write_text(
        f'#!/bin/sh\n{shlex.join([sys.executable, str(FAKE_AZ)])} "$@"\nexit $?\n'
    )
    az.chmod(0o700)

    async def echo(reader, writer):
        writer.write(BANNER)
        await az_front.copy(reader, writer)

    async with await asyncio.start_server(echo, LOOPBACK, 0) as server:
        monkeypatch.setenv("AZ_LEADS_TO", str(server.sockets[0].getsockname()[1]))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
        yield tmp_path


def sessions(home):
    return len(list(home.glob("az-sessions/*")))


async def first_line(port):
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    try:
        return await asyncio.wait_for(reader.readline(), 20)
    finally:
        writer.close()


async def failure(arguments=TO_NODE):
    with pytest.raises(BastionError) as raised:
        async with asyncio.timeout(25), tunnel(arguments, free_port()):
            pass
    assert raised.value.reason == "TunnelFailed"
    return raised.value


async def test_a_tunnel_carries_more_than_azs_log_could_buffer_and_ends_its_sessions(home):
    data = os.urandom(16 << 20)
    async with tunnel(TO_NODE, port := free_port()) as az:
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        writer.write(data)
        assert await reader.readexactly(len(BANNER + data)) == BANNER + data
        # The client got the connection that proved the tunnel.
        assert sessions(home) == 1
    assert az.returncode is not None and sessions(home) == 0
    assert await reader.read() == b""
    writer.close()


@pytest.mark.parametrize(
    ("variable", "value", "cause", "fix"),
    [
        ("AZ_REFUSES", "Please run 'az login'", "ERROR: Please run 'az login'", "run `az login`"),
        ("AZ_DENIES", "Forbidden\nCode: NoRole", "Forbidden Code: NoRole", "you need Reader"),
        ("AZ_EXTENSION", "missing", "'bastion' is misspelled", "az extension add"),
        ("AZ_HOST", '{"enableTunneling": false}', "Native Client", "`enableTunneling`"),
    ],
)
async def test_azs_own_words_are_the_error(monkeypatch, variable, value, cause, fix):
    monkeypatch.setenv(variable, value)
    error = await failure()
    assert cause in error.findings[0].cause and fix in error.findings[0].fix
    assert "INFO" not in str(error) and not isinstance(error, Transient)


async def test_an_old_extensions_traceback_is_cut_to_its_cause(monkeypatch):
    monkeypatch.setenv("AZ_EXTENSION", "old")
    monkeypatch.setenv("AZ_DENIES", "Unexpected internal error")
    error = str(await failure())
    assert "CloudError: Unexpected internal error" in error and "tunnel.py" not in error


async def test_a_host_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setenv("AZ_STALLS", "1")
    monkeypatch.setattr(az_front, "_CONNECT_SECONDS", 0.5)
    error = await failure()
    assert isinstance(error, Transient) and "`--grant auto`" in str(error)


async def test_a_dead_machine_fails_only_its_own_tunnel(home, monkeypatch):
    dead = Target("dead", "", resource_id=f"{NODE.resource_id}2")
    monkeypatch.setenv("AZ_ROUTES", json.dumps({dead.resource_id: free_port()}))
    ports = list({free_port() for _ in range(4)})
    async with AsyncExitStack() as stack:
        opening = (stack.enter_async_context(tunnel(TO_NODE, port)) for port in ports)
        error, *_ = await asyncio.gather(failure(tunnel_arguments(HOST, dead, 22)), *opening)
        assert "port 22 didn't answer" in str(error)
        assert set(await asyncio.gather(*map(first_line, ports * 3))) == {BANNER}
    assert sessions(home) == 0


@pytest.mark.parametrize("remote_port", [22, 3389])
async def test_a_later_failure_is_told_and_frees_only_its_own_client(home, remote_port):
    told, port = [], free_port()
    async with tunnel(tunnel_arguments(HOST, NODE, remote_port), port, notify=told.append):
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        assert await reader.readline() == BANNER
        (home / "az-denies").write_text("AADSTS700082: The refresh token has expired")
        assert await first_line(port) == b""
        assert len(told) == 1 and "AADSTS700082" in told[0] and "run `az login`" in told[0]

        writer.write(b"still here\n")
        assert await reader.readline() == b"still here\n"
        (home / "az-denies").unlink()
        assert await first_line(port) == BANNER
        writer.close()


async def test_az_is_stopped_promptly_while_it_starts_even_if_we_ignore_sigint(home):
    (home / "az").write_text(f"#!/bin/sh\n: >{shlex.quote(str(home))}/started\nexec sleep 60\n")
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        async with az_process.az_running(["az"]) as (az, _):
            while not (home / "started").exists():
                await asyncio.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)
    assert az.returncode == -signal.SIGINT


async def test_the_relay_lets_ssh_see_that_the_host_has_closed(monkeypatch):
    def greet_and_close(_, writer):
        writer.write(BANNER)
        writer.close()

    async with await asyncio.start_server(greet_and_close, LOOPBACK, 0) as server:
        monkeypatch.setenv("AZ_LEADS_TO", str(server.sockets[0].getsockname()[1]))
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        command = (sys.executable, "-m", "capz_bastion.connect.relay", *TO_NODE)
        relay = await asyncio.create_subprocess_exec(*command, **pipes)
        try:
            assert await asyncio.wait_for(relay.stdout.read(), 30) == BANNER
        finally:
            relay.stdin.close()
            status = await relay.wait()
        assert status == 0


@pytest.mark.parametrize(
    "line",
    [
        "Max retries exceeded with url: /api/tokens/SECRET (Caused by ...)",
        "wss://bst.example/webtunnelv2/SECRET?X-Node-Id=1",
        "Handshake status 403 Forbidden -+-+- {'set-cookie': 'a=SECRET'} -+-+- None",
        "{'aztoken': 'eyJ0eXAi.SECRET.c2ln'}",
        "Unable to connect to proxy http://me:SECRET@proxy:3128",
        "The token " + "0A1B" * 16 + "SECRET is invalid",
    ],
)
def test_no_token_or_escape_code_in_azs_words_is_shown(line):
    shown = presentable(f"{line}\x1b[2J for {NODE.resource_id}")
    assert "SECRET" not in shown and shown.isprintable() and shown.endswith(NODE.resource_id)


async def test_an_address_needs_ip_connect_and_a_usual_port(home, monkeypatch):
    await check_ip_target(HOST, NODE, 8080)
    with pytest.raises(BastionError, match=r"--port: .* only on 22 and 3389"):
        await check_ip_target(HOST, ADDRESS, 8080)
    assert not (home / "az.json").exists()

    with pytest.raises(BastionError, match=r"IP connect off.*--location=eastus --enable-ip-conn"):
        await check_ip_target(HOST, ADDRESS, 22)
    assert "`enableIpConnect`" in str(await failure(tunnel_arguments(HOST, ADDRESS, 22)))

    monkeypatch.setenv("AZ_HOST", '{"enableIpConnect": true}')
    await check_ip_target(HOST, ADDRESS, 3389)
    async with tunnel(tunnel_arguments(HOST, ADDRESS, 3389), port := free_port()):
        assert await first_line(port) == BANNER


async def test_a_sleeping_host_is_not_woken_for_an_address(monkeypatch):
    monkeypatch.setenv("AZ_HOST", "null")
    with pytest.raises(BastionError, match="IP connect off"):
        await check_ip_target(HOST.model_copy(update={"ready": False}), ADDRESS, 22)
    with pytest.raises(BastionError, match="ResourceNotFound"):
        await check_ip_target(HOST, ADDRESS, 22)


def test_a_premium_host_without_tunneling_is_not_told_to_become_standard():
    with pytest.raises(BastionError, match=r"turn on .* on that host") as raised:
        check_native_client(HOST.model_copy(update={"tunneling": False}))
    assert "Standard" not in str(raised.value)


@pytest.mark.parametrize("arguments", [[*TO_NODE, "--auth-type=AAD"], TO_NODE[:-1]])
async def test_the_fake_refuses_what_azs_parser_would(arguments):
    assert "arguments" in (await failure(arguments)).findings[0].cause
