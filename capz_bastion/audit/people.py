"""Who can log in to a cluster: the holders of grants, the CA's nodes, and the static keys."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.audit import keys
from capz_bastion.audit.machines import AuditedMachine
from capz_bastion.audit.reader import ClusterReader
from capz_bastion.audit.report import PeopleAudit
from capz_bastion.clients.kube.kinds import BASTION, GRANT
from capz_bastion.clients.kube.object_index import NODE_KINDS, LiveNodeObjects, ObjectIndex
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.holders import holders_among
from capz_bastion.model.node_groups import node_groups
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.reasons import Reason

KINDS = (*keys.KINDS, *NODE_KINDS.values(), GRANT)


def audit_people(
    reader: ClusterReader,
    index: ObjectIndex,
    objects: ClusterObjects,
    machines: list[AuditedMachine],
    now: datetime,
) -> PeopleAudit:
    owner, cluster = objects.owner, objects.require_clusters()[0]
    result = PeopleAudit(
        static_keys=keys.static_keys(reader, index, machines),
        node_groups=node_groups(owner, cluster, LiveNodeObjects(index, owner)),
    )
    try:
        objects = replace(objects, bastions=index.of(BASTION, owner), grants=index.of(GRANT, owner))
    except BastionError as error:
        cause = f"who holds access is unknown: {error.findings[0].cause}"
        result.notes.append(Finding(error.reason, cause, "get the role capz-bastion-auditor"))
        return result
    active = {grant.name for grant in GrantReview.of(objects, now).active}
    result.holders = holders_among(objects.grants, active, now)
    if (bastion := objects.serving) and bastion.uses_ca:
        result.uses_ca = True
        result.notes += _notes(bastion, result)
    return result


def _notes(bastion: Bastion, found: PeopleAudit) -> Iterator[Finding]:
    """What still stands between this cluster and a name on every login."""
    for group in found.node_groups:
        if not group.opens_by_run_command(bastion.access) and (warning := group.distrust()):
            yield warning
    if count := sum(bool(key.fingerprint) for key in found.static_keys):
        cause = (
            f"{count} static {'key logs' if count == 1 else 'keys log'} in with no name or record"
        )
        fix = "keep only those for emergencies; a key that CAPZ made up is held by nobody"
        yield Finding(Reason.STATIC_KEY, cause, fix)
