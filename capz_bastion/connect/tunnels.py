"""Planning a tunnel: which host to log in to, and which address and port to forward to."""

from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Self

from capz_bastion.connect.endpoints import ClusterAccess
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
    # None stands for the host that the session logs in to.
    address: str | None
    port: int

    @classmethod
    def to_machine(
        cls,
        access: ClusterAccess,
        target: Target | None,
        port: int,
        preferences: Preferences,
        notify: Callable[[str], None],
    ) -> Self:
        if target is None or access.azure_bastion or access.endpoint_on(target):
            return cls(Session(access, target, preferences, notify), None, port)
        # The jump host forwards, so the target needs no sshd: a Windows node may have none.
        address = routes_to(access, target)[0][-1].address
        return cls(Session(access, None, preferences, notify), address, port)

    @classmethod
    def to_api(
        cls,
        access: ClusterAccess,
        through: Target | None,
        api: ApiServer,
        preferences: Preferences,
        notify: Callable[[str], None],
    ) -> Self:
        if through is None and access.azure_bastion:
            # Azure Bastion can't connect to a load balancer, so go through a control plane VM.
            nodes = [t for t in access.targets if t.role == "control-plane" and t.resource_id]
            through = min(nodes, key=lambda node: node.phase != "Running", default=None)
            if through is None:
                fix = "name a machine to go through"
                raise BastionError(Reason.NO_TARGET, "no control plane machine has a VM", fix)
        return cls(Session(access, through, preferences, notify), api.address, api.port)

    def open(self, local_port: int) -> AbstractAsyncContextManager[Process]:
        if self.address is None:
            return self.session.forward_to_host(local_port, self.port)
        return self.session.forward(local_port, self.address, self.port)
