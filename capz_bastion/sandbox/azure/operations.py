"""Long operations: each top-level resource has at most one running."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from uuid import uuid4

from .faults import Faults
from .ids import ResourceId
from .kinds.types import BASTION, NSG
from .settings import Settings
from .store import Resource, Store, new_etag
from .wire import ArmError, Call, Json, Reply

_REMEMBERED = 100_000
# Retry-After on the accepted write, then on each poll. The last one repeats. Recordings show the
# 3 of a new NSG, the 10 of deletions and the polls of a new host. Any other 10 is assumed.
_HINTS = (10,)
_PUT_HINTS = {NSG: (3, 10), BASTION: (10, 10, 20, 20, 40, 40, 80, 160)}


@dataclass(slots=True)
class Operation:
    target: ResourceId
    method: str
    provider: str  # the URL of the provider and region that it is polled at
    id: str = field(default_factory=lambda: str(uuid4()))
    status: str = "InProgress"
    error: Json | None = None
    timer: asyncio.TimerHandle | None = None
    hints: tuple[int, ...] = ()  # Retry-After: for the write, then for each poll
    polls: int = 0
    output: Json | None = None  # what an action gives back

    @property
    def headers(self) -> dict[str, str]:
        query = "?api-version=2024-05-01"
        if not self.target.path:  # Resource Manager deletes a group itself, and has no status page
            base = self.provider.partition("/providers/")[0]
            return {"Location": f"{base}/operationresults/{self.id}{query}", **self._hint(0)}
        headers = {"Azure-AsyncOperation": f"{self.provider}/operations/{self.id}{query}"}
        if self.target.namespace == "Microsoft.Network":
            headers["Azure-AsyncNotification"] = "Enabled"
        if self.method != "PUT":
            headers["Location"] = f"{self.provider}/operationResults/{self.id}{query}"
        return headers | self._hint(0)

    def report(self) -> Reply:
        """The answer at its Azure-AsyncOperation URL."""
        body: Json = {"status": self.status, **({"error": self.error} if self.error else {})}
        if self.output:
            body["properties"] = {"output": self.output}
        return Reply(200, body, self._next_hint() if self.status == "InProgress" else {})

    def result(self) -> Reply:
        """The answer at its Location URL."""
        if self.status == "InProgress":
            return Reply(202, headers=self.headers | self._next_hint())
        if self.error:
            return Reply(409, {"error": self.error})
        if self.output:
            return Reply(200, self.output)
        return Reply(204 if self.target.path else 200)

    def _next_hint(self) -> dict[str, str]:
        self.polls += 1
        return self._hint(self.polls)

    def _hint(self, turn: int) -> dict[str, str]:
        if not self.hints:
            return {}
        return {"Retry-After": str(self.hints[min(turn, len(self.hints) - 1)])}

    def end(self, error: ArmError | None) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None
        if error is None:
            self.status = "Succeeded"
        else:
            self.status = "Canceled" if error.code == "Canceled" else "Failed"
            self.error = error.to_json()


class Operations:
    def __init__(self, store: Store, settings: Settings, faults: Faults) -> None:
        self._store = store
        self._settings = settings
        self._faults = faults
        self._running: dict[str, Operation] = {}
        self._by_id: OrderedDict[str, Operation] = OrderedDict()
        self._actions: set[asyncio.Task[None]] = set()

    def get(self, id: str) -> Operation | None:
        return self._by_id.get(id.lower())

    def running(self, id: ResourceId) -> Operation | None:
        return self._running.get(id.root.key)

    def begin(
        self,
        call: Call,
        target: Resource,
        state: str = "Updating",
        effect: Callable[[], None] | None = None,
        *,
        at_once: bool = False,
    ) -> Operation:
        """Hold `target` in `state` for a while, then run `effect`, which may still refuse.

        `at_once` is for a write that leaves Azure nothing to do. A fault still applies to it.
        """
        id, root = target.id, self._store.roots[target.id.root.key]
        self.cancel(id)
        self._running[root.id.key] = operation = self._new(call, id, root.location)
        self._mark(id, state, busy=True)

        fault = self._faults.take("operation", call.method, call.path, call.caller)
        error = fault.error if fault else None
        if at_once and not fault:
            self._finish(operation, effect, None)
            return operation
        real = _PUT_HINTS.get(id.type, _HINTS) if call.method == "PUT" else _HINTS
        # Whole seconds, or the SDK rejects the answer. On 0 it uses its own interval.
        scale = self._settings.hint_scale(id.type)
        operation.hints = tuple(round(hint * scale) for hint in real)
        if seconds := self._settings.seconds_for(id.type) + (fault.delay if fault else 0):
            loop = asyncio.get_running_loop()
            operation.timer = loop.call_later(seconds, self._finish, operation, effect, error)
        else:
            self._finish(operation, effect, error)
        return operation

    def begin_action(
        self, call: Call, target: Resource, work: Callable[[], Awaitable[Json]]
    ) -> Operation:
        """An operation that leaves `target` as it is. It waits its time, then lasts for `work`."""
        operation = self._new(call, target.id, target.location)
        type = f"{target.id.type}/{call.path.rpartition('/')[2]}"
        operation.hints = tuple(round(hint * self._settings.hint_scale(type)) for hint in _HINTS)
        fault = self._faults.take("operation", call.method, call.path, call.caller)

        async def act() -> None:
            await asyncio.sleep(self._settings.seconds_for(type) + (fault.delay if fault else 0))
            error = fault.error if fault else None
            try:
                operation.output = None if error else await work()
            except ArmError as refusal:
                error = refusal
            operation.end(error)

        task = asyncio.create_task(act())
        self._actions.add(task)
        task.add_done_callback(self._actions.discard)
        return operation

    def cancel(self, id: ResourceId) -> None:
        if operation := self._running.pop(id.root.key, None):
            details = ["CanceledAndSupersededDueToAnotherOperation"]
            operation.end(ArmError("Canceled", "A later operation took over.", details=details))

    def stop(self) -> None:
        for operation in list(self._running.values()):
            self.cancel(operation.target)
        for task in self._actions:
            task.cancel()

    def _new(self, call: Call, id: ResourceId, location: str) -> Operation:
        provider = f"{ResourceId(id.subscription)}/providers/{id.type.partition('/')[0]}"
        operation = Operation(id, call.method, f"{call.origin}{provider}/locations/{location}")
        self._by_id[operation.id] = operation
        if len(self._by_id) > _REMEMBERED:
            self._by_id.popitem(last=False)
        return operation

    def _finish(
        self, operation: Operation, effect: Callable[[], None] | None, error: ArmError | None
    ) -> None:
        del self._running[operation.target.root.key]
        self._mark(operation.target, "Failed" if error else "Succeeded", busy=False)
        if effect and not error:
            try:
                effect()
            except ArmError as refusal:
                error = refusal
        operation.end(error)

    def _mark(self, id: ResourceId, state: str, *, busy: bool) -> None:
        root = self._store.roots[id.root.key]
        root.busy, root.etag = busy, new_etag()
        if target := root.part(id):
            for part in target.tree():
                part.state = state
