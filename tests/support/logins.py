"""An API server with no objects that notes each login, and kubeconfigs with a plugin for it."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from capz_bastion.sandbox.azure.tls import server_context

# It passes for an empty list and for an API group.
_NOTHING = {"apiVersion": "v1", "metadata": {}, "items": [], "preferredVersion": {"version": "v1"}}
# What a plugin's code can use. `run` counts from 1.
_PRELUDE = """
import json, os, pathlib, signal, subprocess, sys, time
folder = pathlib.Path(os.environ["FOLDER"])
with open(folder / "runs", "a") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=runs)
run = len((folder / "runs").read_text().splitlines())
def answer(**status):
    print(json.dumps({"status": status}))
def note(name, text):
    (folder / "new").write_text(str(text))
    (folder / "new").rename(folder / name)
def wait_for(name):
    while not (folder / name).exists():
        time.sleep(0.02)
def hang():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "120"])
    note("pids", f"{os.getpid()} {child.pid}")
    child.wait()
"""


class LoginRig:
    """The server refuses the token `expired`."""

    def __init__(self, folder):
        self.folder, self.ca, self.logins = folder, folder / "ca.pem", []
        self.tls, rig = server_context(self.ca), self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers["Content-Length"] or 0))
                rig.logins.append(login := self.headers["Authorization"])
                rig.certificate = self.connection.getpeercert()
                body = json.dumps(_NOTHING).encode()
                self.send_response(401 if login == "Bearer expired" else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 32

            def get_request(self):
                plain, address = super().get_request()
                return rig.tls.wrap_socket(plain, server_side=True), address

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"https://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def kubeconfig(self, code, cluster=None, **fields):
        plugin = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-S", "-c", _PRELUDE + code],
            "env": [{"name": "FOLDER", "value": str(self.folder)}],
        }
        cluster = {"server": self.url, "certificate-authority": "ca.pem", **(cluster or {})}
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"exec": plugin | fields}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (path := self.folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return path

    @property
    def runs(self):
        file = self.folder / "runs"
        return len(file.read_text().splitlines()) if file.exists() else 0

    @property
    def told(self):
        """The last run's KUBERNETES_EXEC_INFO."""
        return json.loads((self.folder / "runs").read_text().splitlines()[-1])

    def hanging(self):
        """Wait for a plugin to call `hang`. Returns its process and its child."""
        deadline = time.monotonic() + 60
        while not (self.folder / "pids").exists():
            assert time.monotonic() < deadline, "the plugin never ran"
            time.sleep(0.02)
        return list(map(int, (self.folder / "pids").read_text().split()))


def is_running(pid):
    """It allows for the moment that a killed process takes to go. A zombie has gone."""
    for _ in range(100):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return False
        except (FileNotFoundError, ProcessLookupError):
            return False
        time.sleep(0.05)
    return True
