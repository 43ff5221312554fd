"""Where a tunnel ends, and which host it has to log in to for that."""

from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Self

from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.kubeconfig import ApiServer
from capz_bastion.connect.routes import routes_to
from capz_bastion.connect.session import Session
from capz_bastion.connect.ssh_config import Preferences
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Tunnel:
    session: Session
    # None is the session's own host.
    address: str | None
    port: int

    @classmethod
    def to_machine(
        cls,
        entrance: ClusterEndpoints,
        target: Target | None,
        port: int,
        preferences: Preferences,
        say: Callable[[str], None],
    ) -> Self:
        if target is None or entrance.azure_bastion or entrance.endpoint_on(target):
            return cls(Session(entrance, target, preferences, say), None, port)
        # The jump host forwards, so the target needs no sshd: a Windows node may have none.
        address = routes_to(entrance, target)[0][-1].address
        return cls(Session(entrance, None, preferences, say), address, port)

    @classmethod
    def to_api(
        cls,
        entrance: ClusterEndpoints,
        through: Target | None,
        api: ApiServer,
        preferences: Preferences,
        say: Callable[[str], None],
    ) -> Self:
        if through is None and entrance.azure_bastion:
            # Azure Bastion reaches VMs, and no load balancer.
            nodes = [t for t in entrance.targets if t.role == "control-plane" and t.resource_id]
            through = min(nodes, key=lambda node: node.phase != "Running", default=None)
            if through is None:
                fix = "name a machine to go through"
                raise BastionError(Reason.NO_TARGET, "no control plane machine has a VM", fix)
        return cls(Session(entrance, through, preferences, say), api.address, api.port)

    def open(self, local_port: int) -> AbstractAsyncContextManager[Process]:
        if self.address is None:
            return self.session.forward_to_host(local_port, self.port)
        return self.session.forward(local_port, self.address, self.port)
