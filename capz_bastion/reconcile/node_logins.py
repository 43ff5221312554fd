"""Warning of the Windows nodes that nobody can log in to, whatever the bastion does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.node_groups import windows_deployments
from capz_bastion.planner.observed import ListQuery, ObjectQuery, Observed
from capz_bastion.reconcile.observe import Observer

# It takes a read for each node group and rarely changes, so most passes do without.
_KEPT_FOR = timedelta(minutes=10)
_READABLE = ("AzureMachineTemplate", "KubeadmConfigTemplate")


@dataclass(slots=True)
class NodeLogins:
    warnings: tuple[Finding, ...] = ()
    _read_at: datetime | None = None

    async def refresh(self, observer: Observer, owner: ClusterKey, now: datetime) -> None:
        """What can't be read gets no warning."""
        if self._read_at is None or now - self._read_at >= _KEPT_FOR:
            self.warnings = await observer.run(partial(_warnings, owner))
            self._read_at = now


def _warnings(owner: ClusterKey, observed: Observed) -> tuple[Finding, ...]:
    groups = windows_deployments(owner, _ObservedNodes(owner, observed))
    return tuple(filter(None, (group.windows_without_login() for group in groups)))


@dataclass(frozen=True)
class _ObservedNodes:
    owner: ClusterKey
    observed: Observed

    def get(self, kind: str, name: str) -> Json | None:
        return self.observed.ask(ObjectQuery(kind, name)) if kind in _READABLE else None

    def of(self, kind: str) -> Sequence[Json]:
        labels = ((marks.CLUSTER_NAME, self.owner.cluster),)
        return self.observed.ask(ListQuery(kind, labels)) or []
