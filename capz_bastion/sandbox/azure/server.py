"""Starts and stops the fake's HTTPS server on loopback."""

from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from .control import control_app
from .gateway import Gateway, stamp_request_id
from .run_commands import Machine
from .settings import Settings
from .tls import HOST, server_context
from .wire import ADMIN, STAND_IN


class FakeAzure:
    """ARM and its token endpoint at one address. Steer it through `/_fake/*`.

    Its certificate also holds `hosts`, for programs that have no setting for Azure's address.
    """

    endpoint: str  # set by `start`

    def __init__(
        self,
        directory: Path,
        *,
        operation_seconds: float = 0.05,
        page_size: int = 20,
        hosts: Sequence[str] = (),
    ) -> None:
        self._hosts = hosts
        self._gateway = Gateway(Settings({"default": operation_seconds}), page_size)
        self._runner: web.AppRunner | None = None
        self.observers = self._gateway.observers
        self.ca_file = directory / "azure-ca.pem"
        self.token = self._gateway.directory.token_for(ADMIN)
        self.stand_in_token = self._gateway.directory.token_for(STAND_IN)

    def attach_machine(self, vm_id: str, run_script: Machine) -> None:
        """Give a VM's Run Commands to `run_script`. Without one, its agent never answers."""
        self._gateway.manager.run_commands.attach(vm_id, run_script)

    def set_boot_log(self, resource_id: str, data: bytes, *, blob_size: int = 0) -> None:
        """What a VM has written to its serial port. NULs pad it, to at least `blob_size`."""
        self._gateway.manager.boot_logs.write(resource_id, data, blob_size)

    async def start(self) -> None:
        app = web.Application(client_max_size=4 * 2**20)  # ARM's limit
        app.add_subapp("/_fake", control_app(self._gateway))
        app.add_routes(self._gateway.routes())
        app.on_response_prepare.append(stamp_request_id)
        # A short timeout, so that a request held by a fault can't hold up `stop`.
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        context = server_context(self.ca_file, self._hosts)
        await web.TCPSite(self._runner, HOST, 0, ssl_context=context, backlog=1024).start()
        self.endpoint = f"https://{HOST}:{self._runner.addresses[0][1]}"

    async def stop(self) -> None:
        if self._runner:
            await self._runner.cleanup()
            self._runner = None
        self._gateway.manager.stop()
