"""Errors for a name that matches nothing, which say where else the user has one of that name."""

from collections.abc import Awaitable, Sequence

from capz_bastion.api.meta import KubeObject
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import list_for_cluster
from capz_bastion.clients.kube.kinds import BASTION, CLUSTER
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.text import some_of


async def not_found(kube: Kube, owner: ClusterKey) -> BastionError:
    namesakes = kube.list(CLUSTER, None, fields={"metadata.name": owner.cluster})
    fix = await elsewhere(namesakes, owner.cluster) or "check the name and -n"
    return BastionError(Reason.NO_CLUSTER, f"there is no cluster {owner}", fix)


async def no_bastion(kube: Kube, owner: ClusterKey) -> BastionError:
    namesakes = list_for_cluster(kube, BASTION, ClusterKey("", owner.cluster))
    fix = await elsewhere(namesakes, owner.cluster)
    fix = fix or "check the name and -n; `capz-bastion status -A` lists all bastions"
    return BastionError(Reason.NO_BASTION, f"{owner} has no bastion", fix)


async def elsewhere(namesakes: Awaitable[Sequence[KubeObject]], name: str) -> str:
    """A fix that names their namespaces, or "" if there are none or the user may not list them."""
    try:
        namespaces = sorted({found.namespace for found in await namesakes})
    except BastionError:
        return ""
    if len(namespaces) > 1:
        return f"write it with its namespace: {some_of([f'{n}/{name}' for n in namespaces], 10)}"
    return "".join(f"namespace {n} has one of that name: write {n}/{name}" for n in namespaces)
