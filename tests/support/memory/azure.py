"""The sandbox's fake Azure without its HTTPS server, and the two clients that call it."""

import asyncio
import json
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl

from capz_bastion.clients.azure import errors
from capz_bastion.sandbox.azure.faults import Fault, Faults
from capz_bastion.sandbox.azure.identity import Directory
from capz_bastion.sandbox.azure.manager import ResourceManager
from capz_bastion.sandbox.azure.settings import Settings
from capz_bastion.sandbox.azure.wire import ADMIN, STAND_IN, ArmError, Call
from capz_bastion.sandbox.standin import arm as stand_in
from tests.support.site import snapshot_of

CONTROLLER = "controller"


@dataclass(frozen=True)
class Write:
    caller: str
    method: str
    id: str
    accepted: bool

    @property
    def name(self):
        return self.id.rpartition("/")[2]


class Azure:
    """Its methods act as an administrator would, and fail the test if Azure refuses."""

    def __init__(self):
        self._faults = Faults()
        self.settings = Settings({"default": 0})
        self._manager = ResourceManager(self.settings, Directory(), self._faults, 1000)
        self.writes = []
        # The paths that the controller has read, and a part of those that get no answer.
        self.reads, self.hanging = [], None
        # Functions to call once, after the controller has read and just before it writes.
        self.before_next_write = []

    def get(self, resource_id):
        status, body, _ = self.send(ADMIN, "GET", resource_id)
        return body if status == 200 else None

    def put(self, resource_id, body):
        self._change("PUT", resource_id, body)
        return self.get(resource_id)

    def post(self, path):
        self._change("POST", path)

    def delete(self, resource_id):
        self._change("DELETE", resource_id)

    def attach_machine(self, vm_id, run_script):
        """`await run_script(script)` gives the output of each Run Command on that VM."""
        self._manager.run_commands.attach(vm_id, run_script)

    def resources(self):
        return json.loads(json.dumps(self._manager.everything()))

    def snapshot(self):
        return snapshot_of(self.resources())

    def fault(self, path, **fault):
        """Inject a fault of `sandbox/azure/faults.py`. Returns a function that lifts it."""
        fault = Fault.from_json({"path": path, "caller": CONTROLLER, "times": None, **fault})
        return partial(self._faults.remove, self._faults.add(fault))

    def send(self, caller, method, url, body=None, headers=None):
        """Returns the status, body and headers of the reply. Bodies are copied, as by HTTP."""
        while caller == CONTROLLER and method != "GET" and self.before_next_write:
            self.before_next_write.pop()()
        path, _, query = url.partition("?")
        body = json.loads(json.dumps(body or {}))
        call = Call(method, "", path, caller, dict(parse_qsl(query)), headers or {}, body)
        try:
            if fault := self._faults.take("before", method, path, caller):
                raise fault.error
            reply = self._manager.handle(call)
        except ArmError as error:
            reply = error.reply()
        if method != "GET":
            self.writes.append(Write(caller, method, path, reply.status < 400))
        elif caller == CONTROLLER:
            self.reads.append(path)
        return reply.status, json.loads(json.dumps(reply.body or {})), reply.headers

    def _change(self, method, path, body=None):
        """It takes no time, whatever the controller's operations take."""
        seconds, self.settings.operation_seconds = self.settings.operation_seconds, {"default": 0}
        status, answer, _ = self.send(ADMIN, method, path, body)
        self.settings.operation_seconds = seconds
        assert status < 400, answer


class ControllerArm:
    """Stands in for the product's `ArmPool` and `Arm`, and translates errors with their code."""

    def __init__(self, azure):
        self._azure = azure

    def client(self, principal, environment):
        return self

    def with_priority(self, *, urgent, closing=False):
        return self

    async def sizes(self, arm, subscription, location):
        path = f"/subscriptions/{subscription}/providers/Microsoft.Compute/skus"
        _, page, _ = self._send("GET", f"{path}?$filter=location eq '{location}'")
        return {size["name"].lower(): size for size in page["value"]}

    async def get(self, resource_id):
        while self._azure.hanging and self._azure.hanging in resource_id:
            await asyncio.sleep(10)
        status, body, _ = self._send("GET", f"{resource_id}?$expand=instanceView")
        return None if status == 404 else body

    async def scan(self, path, query=""):
        url = f"{path}?{query}"
        while url:
            _, page, _ = self._send("GET", url, absent_ok=False)
            yield page["value"]
            url = page.get("nextLink")

    async def put(self, resource_id, body, headers):
        await self._write("PUT", resource_id, body, headers)

    async def delete(self, resource_id):
        await self._write("DELETE", resource_id)

    async def run_command(self, vm_id, script):
        body = {"commandId": "RunShellScript", "script": script.split("\n")}
        operation = await self._write("POST", f"{vm_id}/runCommand", body)
        return operation["properties"]["output"]["value"][0]["message"]

    async def _write(self, method, resource_id, body=None, headers=None):
        _, _, accepted = self._send(method, resource_id, body, headers)
        while url := accepted.get("Azure-AsyncOperation"):
            await asyncio.sleep(0.1)
            _, operation, _ = self._send("GET", url)
            if "error" in operation:
                raise errors.translate_error(200, operation["error"], resource_id)
            if operation["status"] == "Succeeded":
                return operation
        return None

    def _send(self, method, url, body=None, headers=None, absent_ok=True):
        status, answer, headers = self._azure.send(CONTROLLER, method, url, body, headers)
        response = SimpleNamespace(status_code=status, headers=headers, json=lambda: answer)
        if error := errors.error_in(
            response, method, f"{method} {url}", absent_ok and method in ("GET", "DELETE")
        ):
            raise error
        return status, answer, headers


class StandInArm(stand_in.Arm):
    def __init__(self, azure):
        self._azure, self._endpoint, self._locks = azure, "", {}

    async def _send(self, method, url, body=None, headers=None):
        status, answer, headers = self._azure.send(STAND_IN, method, url, body, headers)
        if status >= 400:
            raise stand_in.ArmError(status, answer)
        return answer, SimpleNamespace(status=status, headers=headers)
