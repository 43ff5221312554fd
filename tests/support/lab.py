"""A sandbox on a thread of its own and the real controller beside it, for blocking tests."""

import asyncio
import os
import ssl
import subprocess
import sys
import threading
import time

import httpx2

from capz_bastion.install import manifests
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.processes import Child
from capz_bastion.sandbox.standin.arm import Arm
from tests.support.azure_bodies import SentBodies
from tests.support.flavors import UPSTREAM

# The fake has no rate limits unless a test turns them on.
UNHURRIED = ("--azure-budget", "1", "--azure-refill", "100")
PATIENCE = int(os.environ.get("TEST_PATIENCE", "90"))


def eventually(look, seconds=PATIENCE):
    """The first true answer of `look`, which may also say "not yet" by a failed assertion."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            answer = look()
            assert answer, "it never became true"
            return answer
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def refusals(log):
    """The lines of a controller's log that show a missing permission."""
    return [
        line
        for line in log.splitlines()
        if ("KubernetesForbidden" in line or "is forbidden" in line)
        and "because it is being terminated" not in line
    ]


class Lab:
    """Options go to the Sandbox. It takes the real CRDs where they are at hand.

    The controller has the rights that `capz-bastion manifests` gives it, and no more.
    """

    def __init__(self, directory, *, controller_args=(), loop=None, **options):
        self.directory = directory
        self.controller_args = controller_args
        self.controller = None
        self.sent_bodies = SentBodies()
        self._options = {"crds": UPSTREAM and UPSTREAM / "crds", "resync": 3600, **options}
        self.loop = loop or asyncio.new_event_loop()
        self._thread = None if loop else threading.Thread(target=self.loop.run_forever, daemon=True)

    def __enter__(self):
        async def start():
            self.sandbox = await Sandbox(
                self.directory, controller=False, **self._options
            ).__aenter__()
            azure = self.sandbox.azure
            azure.observers.append(self.sent_bodies.record)
            self.arm = Arm(azure.endpoint, azure.ca_file, azure.token)

        if self._thread:
            self._thread.start()
        self.run(start())
        self.kube = self.sandbox.kube
        trust = ssl.create_default_context(cafile=self.sandbox.azure.ca_file)
        self._fake = httpx2.Client(
            base_url=self.sandbox.azure.endpoint, verify=trust, trust_env=False
        )
        self.env = {**os.environ, **self.sandbox.env}
        install = manifests.Install()
        for manifest in (*manifests.namespace(install), *manifests.permissions(install)):
            self.run(self.kube.create(manifest))
        self.controller_env = self.env_of(manifests.NAMESPACE, manifests.NAME)
        return self

    def __exit__(self, *_):
        self.stop_controller()
        self._fake.close()
        self.run(self.arm.close())
        self.run(self.sandbox.__aexit__())
        if self._thread:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
        self.sent_bodies.check()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def env_of(self, namespace, service_account):
        """The environment of a process that has only this ServiceAccount's rights."""
        kubeconfig = self.run(self.sandbox.kubeconfig_for(namespace, service_account))
        return {**self.env, "KUBECONFIG": str(kubeconfig)}

    def fake(self, method, page, body=None, **query):
        """Call one of the fake Azure's /_fake pages."""
        response = self._fake.request(method, f"/_fake/{page}", json=body, params=query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "capz_bastion", *map(str, arguments)]
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 120, **options}
        return subprocess.run(command, check=False, **options)

    def kubectl(self, *arguments, stdin=None, env=None):
        command = [self.sandbox.kubectl, "--cache-dir", self.directory / "kubectl", *arguments]
        env = env or self.env
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)

    @property
    def controller_log(self):
        path = self.directory / "controller.log"
        return path.read_text() if path.exists() else ""

    def start_controller(self, *arguments):
        """Start it, unless it runs with these arguments. Only an event or a nudge starts a pass."""
        arguments = ("--resync", "3600", *UNHURRIED, *self.controller_args, *arguments)
        if (
            self.controller
            and self.controller.process.returncode is None
            and self._running == arguments
        ):
            return
        self.stop_controller()
        command = [sys.executable, "-m", "capz_bastion", "run", *arguments]
        log = self.directory / "controller.log"
        self.controller = self.run(Child.start(command, log, env=self.controller_env))
        self._running = arguments

    def stop_controller(self, grace=10):
        """With no grace, by SIGKILL."""
        if self.controller:
            self.run(self.controller.stop(grace))
            self.controller = None
