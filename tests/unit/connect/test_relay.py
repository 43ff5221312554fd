"""The ProxyCommand for Azure Bastion, with a server on loopback in place of az's tunnel."""

import socket
import subprocess
import sys
from contextlib import suppress

import pytest

WITHOUT_AZ = """
import asyncio, contextlib, sys
from capz_bastion.connect import relay

relay.free_port = lambda: int(sys.argv[1])
relay.tunnel = lambda *_: contextlib.nullcontext()
asyncio.run(relay.relay([]))
"""
CHUNK = bytes(range(256)) * 256


@pytest.fixture
def relay():
    """The relay's process, whose pipes stand for ssh, and the host's end of its connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        command = [sys.executable, "-c", WITHOUT_AZ, str(server.getsockname()[1])]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                with server.accept()[0] as host:
                    host.settimeout(60)
                    yield process, host
            finally:
                process.kill()


def test_the_relay_stops_reading_while_ssh_is_slow_and_loses_nothing(relay):
    process, host = relay
    host.settimeout(1)
    sent, limit = bytearray(), 128 * 2**20
    with suppress(TimeoutError):
        while len(sent) < limit:
            sent += CHUNK[: host.send(CHUNK)]
    assert len(sent) < limit
    assert process.stdout.read(len(sent)) == sent


def test_ssh_can_still_send_after_the_host_has_finished_sending(relay):
    process, host = relay
    host.sendall(b"from the host")
    host.shutdown(socket.SHUT_WR)
    assert process.stdout.read(13) == b"from the host"
    process.stdin.write(b"from ssh")
    process.stdin.close()
    with host.makefile("rb") as received:
        assert received.read() == b"from ssh"
    assert process.wait(60) == 0
