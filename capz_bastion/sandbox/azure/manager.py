"""Resource Manager's routing: finds what a path names, authorises, and dispatches."""

import re
from dataclasses import replace

from .boot_logs import BootLogs
from .faults import Faults
from .groups import Groups, show_group
from .identity import Directory
from .ids import GROUP, ResourceId
from .kinds import canonical, show
from .kinds.machines import POWER_AFTER, instance_view
from .kinds.sizes import list_skus
from .kinds.types import INSTANCE, VM
from .locks import LOCK, LOCK_PATH, Locks
from .operations import Operation, Operations
from .paging import page
from .resources import Resources
from .run_commands import RunCommands
from .settings import Settings
from .store import Store
from .tags import TAGS, TAGS_PATH, handle_tags
from .wire import ArmError, Call, Json, Reply, not_allowed
from .writes import Admission

_GROUPS = "Microsoft.Resources/subscriptions/resourceGroups"
_GROUP_LIST = re.compile(r"/subscriptions/([^/]+)/resourceGroups", re.IGNORECASE)
_GROUP_RESULT = re.compile(r"/subscriptions/[^/]+/operationresults/([^/]+)", re.IGNORECASE)
_PERMISSIONS = re.compile(r"(.+)/providers/Microsoft\.Authorization/permissions", re.IGNORECASE)


class ResourceManager:
    def __init__(
        self, settings: Settings, directory: Directory, faults: Faults, page_size: int
    ) -> None:
        self._settings = settings
        self._directory = directory
        self._page_size = page_size
        self._store = store = Store()
        self._locks = Locks()
        self._operations = Operations(store, settings, faults)
        self._groups = Groups(store, self._operations, self._locks)
        admission = Admission(store, settings, directory)
        self._resources = Resources(
            store, self._groups, admission, self._operations, page_size, settings
        )
        self.run_commands = RunCommands(store, self._groups, self._resources, self._operations)
        self.boot_logs = BootLogs(store, self._groups, self._resources)

    def stop(self) -> None:
        self._operations.stop()

    def everything(self, subscription: str = "") -> list[Json]:
        store = self._store
        roots = store.inside(ResourceId(subscription)) if subscription else store.roots.values()
        return [show(store, root) if root.id.path else show_group(root) for root in roots]

    def handle(self, call: Call) -> Reply:
        if match := LOCK_PATH.fullmatch(call.path):
            return self._lock(call, _parse(match["scope"]), match["name"])
        if match := TAGS_PATH.fullmatch(call.path):
            return self._tags(call, _parse(match["scope"]))
        if call.method == "GET" and (match := _PERMISSIONS.fullmatch(call.path)):
            return self._permissions(call, _parse(match[1]))
        if call.method == "GET" and (match := _GROUP_LIST.fullmatch(call.path)):
            return self._list_groups(call, ResourceId(match[1]))
        if call.method == "GET" and (match := _GROUP_RESULT.fullmatch(call.path)):
            return self._operation(call, match[1]).result()

        id = _parse(call.path)
        match call.method, id.namespace.lower(), *map(str.lower, id.path):
            case _, "" if id.group:
                self._authorize(call, _GROUPS, id)
                return self._groups.handle(call, id)
            case "GET", _, "locations", _, "operations" | "operationresults", _:
                return self._poll(call, id)
            case "GET", "microsoft.compute", "skus":
                self._authorize(call, "Microsoft.Compute/skus", id)
                return list_skus(call, self._settings, self._page_size)
            case "GET", "microsoft.compute", "virtualmachines", _, "instanceview":
                self._authorize(call, f"{VM}/instanceView", id.root)
                return Reply(200, instance_view(self._resources.require(id.root)))
            case "POST", "microsoft.compute", "virtualmachines", _, verb if verb in POWER_AFTER:
                self._authorize(call, f"{VM}/{id.name}", id.root)
                return self._resources.set_power(call, id.root, POWER_AFTER[verb])
            case "POST", "microsoft.compute", "virtualmachines", _, "runcommand":
                self._authorize(call, f"{VM}/runCommand", id.root)
                return self.run_commands.handle(call, id.root)
            case "POST", "microsoft.compute", *_, "retrievebootdiagnosticsdata":
                vm = canonical(replace(id, path=id.path[:-1]))
                if vm.type in (VM, INSTANCE):
                    self._authorize(call, f"{vm.type}/retrieveBootDiagnosticsData", vm)
                    return self.boot_logs.sign(call, vm)
        id = canonical(id)
        self._authorize(call, id.type, id)
        return self._resources.handle(call, id)

    def _authorize(self, call: Call, type: str, target: ResourceId) -> None:
        verbs = {"GET": "read", "HEAD": "read", "DELETE": "delete", "POST": "action"}
        self._directory.authorize(call.caller, f"{type}/{verbs.get(call.method, 'write')}", target)

    def _list_groups(self, call: Call, subscription: ResourceId) -> Reply:
        self._authorize(call, _GROUPS, subscription)
        keys = self._store.keys(subscription, GROUP)
        return page(call, keys, lambda key: show_group(self._store.roots[key]), self._page_size)

    def _permissions(self, call: Call, scope: ResourceId) -> Reply:
        if scope.group:
            self._groups.require(scope)
        return Reply(200, self._directory.permissions(call.caller, scope))

    def _lock(self, call: Call, scope: ResourceId, name: str | None) -> Reply:
        if not scope.group:
            raise not_allowed(call)
        self._authorize(call, LOCK, scope)
        locked = self._resources.require(scope)
        if call.method == "PUT" and locked.state == "Deleting":
            raise ArmError("Conflict", f"{scope} is being deleted.", 409)
        return self._locks.handle(call, locked.id, name)

    def _tags(self, call: Call, scope: ResourceId) -> Reply:
        self._authorize(call, TAGS, scope)
        resource = self._resources.require(scope)
        if call.method != "GET":
            self._groups.check_writable(call.method, scope)
        return handle_tags(call, resource)

    def _poll(self, call: Call, id: ResourceId) -> Reply:
        operation = self._operation(call, id.name)
        return operation.report() if id.path[2].lower() == "operations" else operation.result()

    def _operation(self, call: Call, name: str) -> Operation:
        if not (operation := self._operations.get(name)):
            raise ArmError("NotFound", f"There is no operation {name}.", 404)
        # An operation lies outside its resource, so a role on the resource alone can't see it.
        if not self._directory.principal(call.caller).reaches(operation.target.scope):
            message = f"The client '{call.caller}' has no role on {operation.target.scope}."
            raise ArmError("AuthorizationFailed", message, 403)
        return operation


def _parse(path: str) -> ResourceId:
    if id := ResourceId.parse(path):
        return id
    raise ArmError("InvalidResourceId", f"{path} is not an ARM path.", 404)
