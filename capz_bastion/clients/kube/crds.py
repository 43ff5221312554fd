"""Installing our CRDs, and adding our fields to CAPZ's."""

from pathlib import Path

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from capz_bastion.api import crds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BY_NAME, CRD
from capz_bastion.errors import BastionError, Stale
from capz_bastion.install import manifests
from capz_bastion.reasons import Reason

_until_settled = retry(
    retry=retry_if_exception_type(Stale),
    wait=wait_fixed(0.1),
    stop=stop_after_delay(30),
    reraise=True,
)


@_until_settled
async def extend_crd(kube: Kube, name: str) -> bool:
    """Add our fields to one of CAPZ's CRDs. Returns whether it lacked any."""
    live = await kube.get(CRD, None, name)
    if live is None or not crds.config_schemas(live):
        cause = f"the cluster has no CRD {name} with a bastionSpec"
        fix = "run `clusterctl init --infrastructure azure`"
        raise BastionError(Reason.NOT_INSTALLED, cause, fix)
    wanted = crds.extended(live)
    if wanted != live:
        await kube.replace(CRD, wanted)
    return wanted != live


async def install_crds(kubeconfig: Path) -> None:
    """Install our CRDs, their admission policy and the extension."""
    async with Kube.connect(kubeconfig) as kube:
        for name in crds.EXTENDED:
            await extend_crd(kube, name)
        for crd in crds.own_crds():
            await kube.apply(CRD, crd)
            await _established(kube, crd["metadata"]["name"])
        for obj in manifests.admission():
            await kube.apply(BY_NAME[obj["kind"]], obj)


@_until_settled
async def _established(kube: Kube, name: str) -> None:
    if not ((crd := await kube.get(CRD, None, name)) and crd.is_true("Established")):
        raise Stale(Reason.NOT_INSTALLED, f"the API server doesn't serve {name} yet")
