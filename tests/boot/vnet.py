"""A network for guests, in namespaces that have no link to this machine's network."""

import ctypes
import os
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

SUBNET = "198.18.0"
GATEWAY = f"{SUBNET}.1"
# The gateway's other address, which stands for the internet. Guests start with no route to it.
BEYOND = "198.19.0.1"


class Namespace(ExitStack):
    """It lasts as long as a pipe from this process, so a killed run leaves none behind."""

    def __init__(self):
        super().__init__()
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(subprocess.Popen(command, **pipes))
        assert holder.stdout.readline(), "no network namespace can be made here"
        self.pid, self.path = holder.pid, Path(f"/proc/{holder.pid}/ns/net")
        self.ip("link set lo up")

    def ip(self, *commands):
        command = ["nsenter", f"--net={self.path}", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)

    def inside(self, function, *arguments):
        """Call it on a thread in this namespace. The sockets that it makes stay there."""

        def call():
            with self.path.open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise OSError(os.strerror(ctypes.get_errno()))
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()


class Vnet(Namespace):
    def __init__(self):
        super().__init__()
        self._last = 3
        self.ip(
            "link add vnet type bridge",
            f"address add {GATEWAY}/24 dev vnet",
            f"address add {BEYOND}/32 dev lo",
            "link set vnet up",
        )

    def add_nic(self):
        """A guest's namespace, and its address."""
        self._last += 1
        nic, link = self.enter_context(Namespace()), f"guest{self._last}"
        address = f"{SUBNET}.{self._last}"
        self.ip(
            f"link add {link} type veth peer name eth0 netns {nic.pid}",
            f"link set {link} master vnet up",
        )
        nic.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
        return nic, address

    def connect(self, address, port):
        return self.inside(socket.create_connection, (address, port))

    def expose(self, address, port):
        """A port on this machine's loopback that leads there, in place of a public IP."""
        vnet = self

        class Relay(BaseRequestHandler):
            def handle(self):
                with suppress(OSError), vnet.connect(address, port) as guest:
                    _relay(self.request, guest)

        return self.serve(ThreadingTCPServer(("127.0.0.1", 0), Relay)).server_address[1]

    def serve(self, server):
        server.daemon_threads = True
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return server


def _relay(one, other):
    peers = {one: other, other: one}
    while True:
        for ready in select.select(list(peers), [], [])[0]:
            if not (data := ready.recv(65536)):
                return
            peers[ready].sendall(data)
