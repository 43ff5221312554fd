"""The action Run Command for Linux VMs. What a script does is up to the attached machine."""

from collections.abc import Awaitable, Callable
from functools import partial

from .groups import Groups
from .ids import ResourceId
from .operations import Operation, Operations
from .resources import Resources
from .store import Resource, Store
from .wire import ArmError, Call, Json, Reply, read, read_list, read_object, refuse_unknown_keys

# Runs a script and returns what it printed.
Machine = Callable[[str], Awaitable[str]]

_KEPT_BYTES = 4096


class RunCommands:
    def __init__(
        self, store: Store, groups: Groups, resources: Resources, operations: Operations
    ) -> None:
        self._store = store
        self._groups = groups
        self._resources = resources
        self._operations = operations
        self._machines: dict[str, Machine] = {}
        self._latest: dict[str, Operation] = {}

    def attach(self, vm_id: str, machine: Machine) -> None:
        self._machines[vm_id.lower()] = machine

    def handle(self, call: Call, id: ResourceId) -> Reply:
        vm = self._resources.require(id)
        self._groups.check_writable(call.method, id)
        script = _script_in(call.body)
        if not _is_running(vm):
            raise ArmError("OperationNotAllowed", "The operation requires a running VM.", 409)
        if not read(read_object(vm.properties, "osProfile"), "allowExtensionOperations", True):
            raise ArmError("OperationNotAllowed", "Extension operations are disallowed.", 409)
        if (latest := self._latest.get(id.key)) and latest.status == "InProgress":
            raise ArmError("Conflict", "Run command extension execution is in progress.", 409)
        operation = self._operations.begin_action(call, vm, partial(self._run, id, script))
        self._latest[id.key] = operation
        return Reply(202, headers=operation.headers)

    async def _run(self, id: ResourceId, script: str) -> Json:
        if not ((vm := self._store.get(id)) and _is_running(vm)):
            raise ArmError("OperationPreempted", "A more recent operation has preempted this one.")
        if not (machine := self._machines.get(id.key)):
            message = f"VM '{id.name}' has not reported status for VM agent or extensions."
            raise ArmError("VMAgentStatusCommunicationError", message)
        try:
            output = await machine(script)
        except Exception as error:  # Whatever it is, the caller should get to read it.
            raise ArmError("VMExtensionProvisioningError", f"The agent failed: {error}") from None
        # The script's exit status plays no part: the Linux extension always reports success.
        kept = output.encode()[-_KEPT_BYTES:].decode(errors="replace")
        status = {
            "code": "ProvisioningState/succeeded",
            "level": "Info",
            "displayStatus": "Provisioning succeeded",
            "message": f"Enable succeeded: \n[stdout]\n{kept}\n[stderr]\n",
        }
        return {"value": [status]}


def _script_in(body: Json) -> str:
    refuse_unknown_keys(body, ["commandId", "script", "parameters"])
    if (command := read(body, "commandId", "")) != "RunShellScript":
        raise ArmError("NotFound", f"A Linux VM has no command {command!r}.", 404)
    return "\n".join(read_list(body, "script", str))


def _is_running(vm: Resource) -> bool:
    return vm.state not in ("Creating", "Deleting") and vm.hidden["power"] == "running"
