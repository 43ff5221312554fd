"""Finding a grant that this person has already asked for on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from capz_bastion.api.grant import BastionGrant
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.cluster_objects import list_for_cluster
from capz_bastion.clients.kube.kinds import GRANT
from capz_bastion.connect.grant_states import has_ended, is_pending, is_usable, obstacle
from capz_bastion.connect.local_grants import LocalGrant, remove_outlived
from capz_bastion.connect.needs import Need
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.planner.nsg.grants import grant_sources

# Whoever asks for a grant gets a new one in place of one that is about to end.
_LEAST_TIME_LEFT = timedelta(minutes=1)


@dataclass(frozen=True)
class OwnGrant:
    grant: BastionGrant
    local: LocalGrant


async def own_grants(kube: Kube, owner: ClusterKey) -> list[OwnGrant]:
    """Our grants that haven't ended. The keys of those that have are removed."""
    remove_outlived()
    # Folders first: each is younger than its grant, so the list can't miss a grant that is new.
    if not (folders := LocalGrant.all_of(owner)):
        return []
    grants = {grant.uid: grant for grant in await list_for_cluster(kube, GRANT, owner)}
    me, found = await kube.user_name(), []
    for local in folders:
        grant = grants.get(local.folder.name)
        if grant and not has_ended(grant):
            found += [OwnGrant(grant, local)] if grant.user == me else []
        elif grant or local.is_from(kube.config.cluster.server):
            local.remove()
    return found


def usable_for(own: Sequence[OwnGrant], need: Need) -> list[OwnGrant]:
    """For a command that asks for no grant: those that may get it in now, best first."""
    usable = (o for o in _with_key(own, need) if is_usable(o.grant) and need.is_allowed_by(o.grant))
    return _best_first(list(usable), need)


def reusable_for(own: Sequence[OwnGrant], need: Need, cidrs: list[str]) -> list[OwnGrant]:
    """For a command that asks for these sources: those that are as good as a new grant."""
    wanted, soon = grant_sources(cidrs, "--grant"), datetime.now(UTC) + _LEAST_TIME_LEFT

    def will_do(grant: BastionGrant) -> bool:
        alive = (is_usable(grant) or is_pending(grant)) and grant.ends_at > soon
        return alive and need.is_met_by(grant) and not wanted - grant_sources(grant.cidrs, "cidrs")

    return _best_first([o for o in _with_key(own, need) if will_do(o.grant)], need)


def why_not(found: OwnGrant, need: Need) -> str:
    """Why `usable_for` has left a grant out."""
    if not found.local.has_key:
        return "it has no key on this machine"
    if not need.is_allowed_by(found.grant):
        return f"it is only for {', '.join(found.grant.targets)}"
    return obstacle(found.grant)


def _with_key(own: Sequence[OwnGrant], need: Need) -> list[OwnGrant]:
    return [found for found in own if found.local.has_key or not need.uses_ca]


def _best_first(own: list[OwnGrant], need: Need) -> list[OwnGrant]:
    def rank(found: OwnGrant) -> tuple[bool, bool, bool, datetime]:
        grant = found.grant
        return is_usable(grant), need.is_met_by(grant), not found.local.is_temporary, grant.ends_at

    return sorted(own, key=rank, reverse=True)
