"""What BastionSets have to do with a cluster's way in. Most callers may not list them."""

from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import BASTION_SET
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason


async def check_set_crd(kube: Kube, fixes: FixCommands) -> Check:
    """An upgrade of the controller alone leaves this CRD out. Bastions work without it."""
    try:
        await kube.probe(BASTION_SET, None)
    except Forbidden:
        return Hop.INSTALL.unknown("you may not list BastionSets, so their CRD is unchecked")
    except BastionError as error:
        if error.reason != Reason.NOT_INSTALLED:
            raise
        cause, fix = error.findings[0].cause, "install this release's CRDs"
        return Hop.INSTALL.warning(error.reason, cause, fix, fixes.apply_definitions())
    return Hop.INSTALL.ok("the CRD for BastionSets is served")


async def check_sets_of(kube: Kube, owner: ClusterKey) -> list[Check]:
    """Why the sets that match a cluster have given it no Bastion, as far as they say."""
    try:
        sets = await kube.list(BASTION_SET)
    except BastionError:
        return []  # `check_set_crd` says why.
    return [
        Hop.CONDITIONS.warning(
            Reason(note.reason), f"BastionSet {found.name} matches {owner}, but: {note.message}"
        )
        for found in sets
        for note in (*found.status.skipped, *found.status.unready)
        if ClusterKey(note.namespace, note.name) == owner
    ]
