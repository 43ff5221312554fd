"""Warning of the Windows nodes that nobody can log in to, whatever the bastion does."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding, Transient
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.node_groups import windows_deployments
from capz_bastion.planner.observed import ListQuery, ObjectQuery, Observed
from capz_bastion.reconcile.observe import Observer

# It takes a read for each node group and rarely changes, so most passes do without.
_KEPT_FOR = timedelta(minutes=10)
# A busy controller or API server gains nothing from another attempt in each pass.
_RETRY_AFTER = timedelta(minutes=2)
# The build waits for it, and matters more.
_PATIENCE_SECONDS = 2
_READABLE = ("AzureMachineTemplate", "KubeadmConfigTemplate")


@dataclass(slots=True)
class NodeLogins:
    warnings: tuple[Finding, ...] = ()
    _due: datetime | None = None

    async def refresh(self, observer: Observer, owner: ClusterKey, now: datetime) -> None:
        """What is forbidden gets no warning. After a slow or failed read, the last ones stay."""
        if self._due is None or now >= self._due:
            self._due = now + _RETRY_AFTER
            with suppress(TimeoutError, Transient):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    self.warnings = await observer.run(partial(_warnings, owner))
                self._due = now + _KEPT_FOR


def _warnings(owner: ClusterKey, observed: Observed) -> tuple[Finding, ...]:
    groups = windows_deployments(owner, nodes := _ObservedNodes(owner, observed))
    if nodes.failures:
        raise nodes.failures[0]
    return tuple(filter(None, (group.windows_without_login() for group in groups)))


@dataclass(frozen=True)
class _ObservedNodes:
    owner: ClusterKey
    observed: Observed
    # Kept here, because `windows_deployments` carries on without what it can't read.
    failures: list[Transient] = field(default_factory=list)

    def get(self, kind: str, name: str) -> Json | None:
        return self._ask(ObjectQuery(kind, name)) if kind in _READABLE else None

    def of(self, kind: str) -> Sequence[Json]:
        labels = ((marks.CLUSTER_NAME, self.owner.cluster),)
        return self._ask(ListQuery(kind, labels)) or []

    def _ask(self, query: ObjectQuery | ListQuery) -> Any:
        try:
            return self.observed.ask(query)
        except Transient as error:
            self.failures.append(error)
            raise
