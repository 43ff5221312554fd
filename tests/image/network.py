"""A Pod's own network: a namespace with only loopback, and relays out to the sandbox."""

import asyncio
import ctypes
import fcntl
import http.client
import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from tests.support.proxy import join

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1
# Stands for the Pod's IP: a server that listens only on 127.0.0.1 doesn't answer here.
_POD_IP = "127.0.0.2"


class PodNetwork:
    """One thread lives in the namespace. A socket that it makes stays there, whoever uses it."""

    def __init__(self, lab):
        self._lab, self._thread, self._servers = lab, ThreadPoolExecutor(1), []
        self.path = self._inside(_enter_new_namespace)

    def close(self):
        for server in self._servers:
            self._lab.loop.call_soon_threadsafe(server.close)
        self._thread.shutdown()

    def reach(self, port):
        """Make a port of the test's loopback answer at the same address inside."""
        listener = self._inside(socket.create_server, ("127.0.0.1", port))
        serve = asyncio.start_server(partial(_relay, port), sock=listener)
        self._servers.append(self._lab.run(serve))

    def get(self, port, path, seconds):
        """The status and the text of a page that is served inside. 0 is no answer."""
        with closing(http.client.HTTPConnection(_POD_IP, port, timeout=seconds)) as connection:
            try:
                self._inside(connection.connect)
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
            except OSError as error:
                return 0, str(error)

    def _inside(self, function, *arguments):
        return self._thread.submit(function, *arguments).result()


def _enter_new_namespace():
    # os.unshare needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "can't make a network namespace")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    return f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"


async def _relay(port, reader, writer):
    with closing(writer), suppress(OSError):
        await join((reader, writer), await asyncio.open_connection("127.0.0.1", port))
