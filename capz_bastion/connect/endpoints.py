"""Finding a cluster's bastion, with its validated endpoints and the machines behind it."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Self

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import AccessSpec
from capz_bastion.api.status import IDLE_REASONS, BastionStatus, ConditionType, Endpoint
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.clients.kube.kinds import BASTION, CLUSTER
from capz_bastion.connect import sanitize
from capz_bastion.connect.lookup import no_bastion
from capz_bastion.connect.targets import Target, read_targets
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.capi import ADMIN_USER, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.text import printable


@dataclass(frozen=True)
class ClusterAccess:
    owner: ClusterKey
    # Never empty. The ready ones come first.
    endpoints: list[Endpoint]
    targets: list[Target]
    warnings: list[Finding] = field(default_factory=list)
    rules: AccessSpec = field(default_factory=AccessSpec.model_construct)
    on_demand: bool = False
    # Whether it is on demand, and has no host until a grant has woken one.
    is_asleep: bool = False
    # Set if someone has taken its hosts away, so that connecting is of no use.
    switched_off: Finding | None = None

    @classmethod
    async def read(cls, kube: Kube, owner: ClusterKey, *, will_wake: bool = False) -> Self:
        """With `will_wake`, an on-demand bastion's endpoints may lack an address so far."""
        owner = ClusterKey(sanitize.name(owner.namespace), sanitize.name(owner.cluster))
        objects, targets = await asyncio.gather(
            read_cluster_objects(kube, owner), read_targets(kube, owner)
        )
        if objects.serving is None:
            raise await no_bastion(kube, owner)
        return cls.of(owner, objects.serving, targets, will_wake=will_wake)

    @classmethod
    def of(
        cls, owner: ClusterKey, bastion: Json, targets: list[Target], *, will_wake: bool = False
    ) -> Self:
        """Reads the endpoints as raw JSON, so that an invalid one costs only a warning."""
        endpoints, warnings, on_demand = [], [], Bastion(bastion).is_on_demand
        for index, published in enumerate(dig(bastion, "status", "endpoints") or []):
            is_located = published.get("address") or published.get("resourceID")
            if not (is_located or (will_wake and on_demand)):
                continue
            try:
                endpoints.append(_sanitized(published))
            except BastionError as error:
                warnings.append(replace(error.findings[0], field=f"status.endpoints[{index}]"))
        if not endpoints:
            raise _no_endpoint(owner, bastion, warnings)
        # An endpoint that isn't ready may still answer, so it is tried last.
        endpoints.sort(key=lambda endpoint: not endpoint.ready)
        # A change of strategy can list VMs beside an Azure Bastion host. They are reached in
        # different ways, so we use the kind that is ready.
        alike = [e for e in endpoints if bool(e.resource_id) == bool(endpoints[0].resource_id)]
        is_asleep = on_demand and not alike[0].ready
        off = None if alike[0].ready else _switched_off(owner, bastion)
        return cls(
            owner, alike, targets, warnings, access_rules(bastion), on_demand, is_asleep, off
        )

    @property
    def azure_bastion(self) -> Endpoint | None:
        return self.endpoints[0] if self.endpoints[0].resource_id else None

    def only(self, name: str) -> Self:
        if chosen := [endpoint for endpoint in self.endpoints if endpoint.name == name]:
            return replace(self, endpoints=chosen)
        fix = f"name one of: {', '.join(endpoint.name for endpoint in self.endpoints)}"
        raise BastionError(Reason.NO_ENDPOINT, f"there is no endpoint {name!r}", fix, "--via")

    def endpoint_on(self, target: Target) -> Endpoint | None:
        """The endpoint that runs on the target itself, so that no jump is needed."""
        return next((e for e in self.endpoints if e.machine and e.machine == target.machine), None)

    def machine_of(self, endpoint: Endpoint) -> Target | None:
        return next((t for t in self.targets if t.machine and t.machine == endpoint.machine), None)

    def host_key_name(self, endpoint: Endpoint) -> str:
        target = self.machine_of(endpoint)
        return target.host_key_name if target else endpoint.machine or endpoint.name

    def doctor_hint(self, target: Target | None = None) -> str:
        return f"`capz-bastion doctor {self.owner}{f' {target.query}' if target else ''}`"

    def alias(self, name: str) -> str:
        return f"{name}.{self.owner.cluster}.{self.owner.namespace}.capz"


def access_rules(bastion: Json) -> AccessSpec:
    """The defaults if `access` is invalid: static keys must work, and a grant's status says why."""
    try:
        return Bastion(bastion).access
    except SpecError:
        return AccessSpec.model_construct()


async def list_bastions(kube: Kube, namespace: str | None, cluster: str | None) -> list[Bastion]:
    """None stands for all namespaces or all clusters. Raises if a named cluster has no Bastion."""
    found = [b for b in await kube.list(BASTION, namespace) if cluster in (None, b.cluster_name)]
    if cluster and not found:
        if namespace:
            raise await no_bastion(kube, ClusterKey(namespace, cluster))
        cause = f"no cluster {cluster} in any namespace has a bastion"
        raise BastionError(Reason.NO_BASTION, cause, "check the name")
    return found


async def clusters_without_bastion(
    kube: Kube, namespace: str | None, bastions: list[Bastion]
) -> list[Cluster]:
    """The Azure clusters whose public SSH none of these Bastions looks after."""
    served = {(found.namespace, found.cluster_name) for found in bastions if not found.deleting}
    return [
        cluster
        async for cluster in kube.scan(CLUSTER, namespace)
        if cluster.infrastructure_ref.kind == "AzureCluster"
        and not (cluster.deleting or (cluster.namespace, cluster.name) in served)
    ]


def _conditions(bastion: Json) -> BastionStatus:
    return BastionStatus(conditions=dig(bastion, "status", "conditions") or [])


def _switched_off(owner: ClusterKey, bastion: Json) -> Finding | None:
    reason = _conditions(bastion).reason(ConditionType.HOSTS_READY)
    if reason == Reason.SCALED_TO_ZERO:
        cause = f"the bastion of {owner} is scaled to zero"
        return Finding(Reason.NO_ENDPOINT, cause, "set azureMachine.replicas to 1 or more")
    if reason in (Reason.SUSPENDING, Reason.SUSPENDED):
        cause = f"the bastion of {owner} is suspended, so it has no jump VM"
        return Finding(Reason.SUSPENDED, cause, f"run `capz-bastion resume {owner} --wait`")
    return None


def _no_endpoint(owner: ClusterKey, bastion: Json, warnings: list[Finding]) -> BastionError:
    status = _conditions(bastion)
    if off := _switched_off(owner, bastion):
        return BastionError(Reason.NO_ENDPOINT, off.cause, off.fix)
    if status.reason(ConditionType.HOSTS_READY) in IDLE_REASONS:
        cause = f"the bastion of {owner} is idle, and has an address only while it runs"
        return BastionError(Reason.NO_ENDPOINT, cause, f"run `capz-bastion grant {owner}`")
    why = "it has no status yet"
    if ready := status.condition(ConditionType.READY):
        why = "its status lists no address" if ready.status == "True" else ready.message
    cause = f"the bastion of {owner} has no usable endpoint: {' '.join(map(str, warnings)) or why}"
    return BastionError(Reason.NO_ENDPOINT, cause, f"run `capz-bastion doctor {owner}`")


def _sanitized(published: Json) -> Endpoint:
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
    address, key, machine = map(published.get, ("address", "hostKey", "machine"))
    return Endpoint(
        name=sanitize.name(published.get("name")),
        address=sanitize.address(address) if address else "",
        port=sanitize.port(published.get("port")),
        user=sanitize.user(published.get("user") or ADMIN_USER),
        # Reject the whole endpoint if its key is invalid: without one, ssh would trust any key.
        host_key=sanitize.host_key(key) if key else "",
        machine=sanitize.name(machine) if machine else "",
        # These never reach ssh, so an odd one must not cost the endpoint.
        key_fingerprints=list(map(printable, published.get("keyFingerprints") or ())),
        user_cas=list(map(printable, published.get("userCAs") or ())),
        ready=ready,
    )
