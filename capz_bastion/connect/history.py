"""Reading the records of grants. It takes no right but to list them."""

from datetime import datetime

from capz_bastion.api import marks
from capz_bastion.api.grant_record import BastionGrantRecord, RecordSpec
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT_RECORD
from capz_bastion.connect import sanitize
from capz_bastion.connect.grant_states import moment_of


async def read_history(
    kube: Kube,
    namespace: str | None,
    cluster: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
) -> list[BastionGrantRecord]:
    """Oldest first. None stands for any. The cluster need not exist any more."""
    labels = {marks.CLUSTER_NAME: sanitize.name(cluster)} if cluster else None
    found = [
        record
        for record in await kube.list(GRANT_RECORD, namespace, labels=labels)
        if user in (None, record.spec.user) and (since is None or lasted_until(record.spec, since))
    ]
    return sorted(found, key=lambda r: (r.spec.requested_at, r.namespace, r.name))


def lasted_until(record: RecordSpec, moment: datetime) -> bool:
    """Whether it was open or pending then, or later. One that was never seen closed may be."""
    last = record.closed_at if record.opened_at else record.ended_at or record.expires_at
    end = moment_of(last)
    return end is None or end >= moment


def is_closed(record: RecordSpec, now: datetime) -> bool:
    """`closedAt` lies ahead while the last certificate lives."""
    closed = moment_of(record.closed_at)
    return closed is not None and closed <= now
