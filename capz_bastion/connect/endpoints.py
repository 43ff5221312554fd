"""A cluster's way in, read once and checked: its endpoints, and the machines behind them."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Self

from capz_bastion.api.raw import Json, dig
from capz_bastion.api.status import Endpoint
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.connect import sanitize
from capz_bastion.connect.targets import Target, read_targets
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.capi import (
    ADMIN_USER,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import condition_of
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class ClusterEndpoints:
    owner: ClusterKey
    # Never empty. The ready ones come first.
    endpoints: list[Endpoint]
    targets: list[Target]
    warnings: list[Finding] = field(default_factory=list)

    @classmethod
    async def read(cls, kube: Kube, owner: ClusterKey) -> Self:
        owner = ClusterKey(sanitize.name(owner.namespace), sanitize.name(owner.cluster))
        scene, targets = await asyncio.gather(
            read_cluster_objects(kube, owner), read_targets(kube, owner)
        )
        if scene.serving is None:
            fix = "check the name and -n; `capz-bastion status -A` lists all bastions"
            raise BastionError(Reason.NO_BASTION, f"{owner} has no bastion", fix)
        return cls.of(owner, scene.serving, targets)

    @classmethod
    def of(cls, owner: ClusterKey, bastion: Json, targets: list[Target]) -> Self:
        endpoints, warnings = [], []
        for index, published in enumerate(dig(bastion, "status", "endpoints") or []):
            if not (published.get("address") or published.get("resourceID")):
                continue
            try:
                endpoints.append(_checked(published))
            except BastionError as error:
                warnings.append(replace(error.findings[0], field=f"status.endpoints[{index}]"))
        if not endpoints:
            said = " ".join(map(str, warnings)) or condition_of(bastion, "Ready").get("message")
            cause = f"the bastion of {owner} has no endpoint to try: {said or 'it has no status'}"
            raise BastionError(
                Reason.NO_ENDPOINT, cause, f"run `capz-bastion doctor {owner.cluster}`"
            )
        # One that isn't ready may answer all the same, and is better than a refusal.
        return cls(owner, sorted(endpoints, key=lambda e: not e.ready), targets, warnings)

    @property
    def azure_bastion(self) -> Endpoint | None:
        return self.endpoints[0] if self.endpoints[0].resource_id else None

    def only(self, name: str) -> Self:
        if chosen := [endpoint for endpoint in self.endpoints if endpoint.name == name]:
            return replace(self, endpoints=chosen)
        fix = f"name one of: {', '.join(endpoint.name for endpoint in self.endpoints)}"
        raise BastionError(Reason.NO_ENDPOINT, f"there is no endpoint {name!r}", fix, "--via")

    def endpoint_on(self, target: Target) -> Endpoint | None:
        """The endpoint that is this very machine, which then takes no jump."""
        return next((e for e in self.endpoints if e.machine and e.machine == target.machine), None)

    def identity_of(self, endpoint: Endpoint) -> str:
        known = (t.identity for t in self.targets if t.machine and t.machine == endpoint.machine)
        return next(known, endpoint.machine or endpoint.name)

    def alias(self, name: str) -> str:
        return f"{name}.{self.owner.cluster}.{self.owner.namespace}.capz"


def _checked(published: Json) -> Endpoint:
    ready = published.get("ready") is True
    if published.get("resourceID"):
        host_id = sanitize.resource_id(published["resourceID"])
        return Endpoint(
            name=host_id.rpartition("/")[2],
            port=443,
            ready=ready,
            resource_id=host_id,
            sku=str(published.get("sku", "")),
            tunneling=published.get("tunneling") is True,
        )
    key, machine = published.get("hostKey"), published.get("machine")
    return Endpoint(
        name=sanitize.name(published.get("name")),
        address=sanitize.address(published["address"]),
        port=sanitize.port(published.get("port")),
        user=sanitize.user(published.get("user") or ADMIN_USER),
        # A bad key refuses the endpoint. Leaving it out would mean trusting any key.
        host_key=sanitize.host_key(key) if key else "",
        machine=sanitize.name(machine) if machine else "",
        ready=ready,
    )
