"""Whether the names on grants are verified, and if not, why."""

from contextlib import suppress
from datetime import datetime

from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.policy import read_policy
from capz_bastion.connect.endpoints import access_rules
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.install import missing_permissions
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import Finding
from capz_bastion.install import rbac
from capz_bastion.install.manifests import Install
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.access.verification import INSTALL_POLICY, NOT_ENFORCED
from capz_bastion.reasons import Reason


async def check_policy(
    kube: Kube, install: Install, clusters: list[ClusterObjects], fixes: FixCommands, now: datetime
) -> Check:
    problem = (await read_policy(kube, now)).problem
    problem = problem or await _unreadable(kube, install) or _not_enforced(clusters)
    if problem is None:
        return Hop.INSTALL.ok("the admission policy that verifies names on grants is installed")
    commands = [] if problem == NOT_ENFORCED else [fixes.apply_definitions()]
    cause, serving = f"names on grants aren't verified: {problem.cause}", []
    for objects in clusters:
        if objects.serving and access_rules(objects.serving).needs_verified_user:
            serving.append(objects.owner.cluster)
    if not serving:
        cause += "; grants still open, and their records say unverified"
        return Hop.INSTALL.warning(problem.reason, cause, problem.fix, *commands)
    cause += f"; so no grant opens {', '.join(serving)}"
    return Hop.INSTALL.failed(problem.reason, cause, problem.fix, *commands)


async def _unreadable(kube: Kube, install: Install) -> Finding | None:
    # `check_permissions` already says so if the caller may not ask.
    with suppress(Forbidden):
        everywhere = Install(namespace=install.namespace)
        if (await missing_permissions(kube, everywhere, rbac.POLICY_READER))[0]:
            cause = "the controller may not read the admission policy"
            return Finding(Reason.POLICY_NOT_ENFORCED, cause, INSTALL_POLICY)
    return None


def _not_enforced(clusters: list[ClusterObjects]) -> Finding | None:
    """Only a write shows this, so go by the controller's test of the newest grant."""
    tested = [
        (grant.created_at, grant.is_verified)
        for objects in clusters
        for grant in objects.grants
        if (ready := grant.status.condition(ConditionType.READY))
        and (grant.is_verified or NOT_ENFORCED.cause in ready.message)
    ]
    return None if max(tested, default=("", True))[1] else NOT_ENFORCED
