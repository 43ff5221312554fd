"""What the sets, stored or in the files, would do to the one cluster that `--cluster` names."""

from dataclasses import replace

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.bastion_set import BastionSet
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import BASTION_SET, NAMESPACE
from capz_bastion.errors import BastionError, Finding, SpecError
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.selectors import is_empty
from capz_bastion.planner.sets.fleet import Fleet, template_of
from capz_bastion.preview.edits import EditedCluster
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.preview.report import SetReport
from capz_bastion.preview.sets.applied import apply_reach
from capz_bastion.preview.sets.outcomes import set_outcomes
from capz_bastion.preview.sets.sources import SetSource, sets_after_apply
from capz_bastion.preview.views import labelled_namespace
from capz_bastion.reasons import Reason

_FIX = "plan with that right to have it checked"


async def apply_sets(
    kube: Kube, live: ClusterObjects, edited: EditedCluster, manifests: Manifests | None
) -> list[SetReport]:
    """Changes `edited`. Reports the sets that are in the files or that reach the cluster."""
    sources = await _sources(kube, live, edited, manifests)
    SpecError.check(error for source in sources.values() for error in source.errors)
    if not sources:
        return []
    fleet, name, namespace = Fleet(), edited.objects.owner.namespace, None
    fleet.add_objects(edited.objects)
    if not all(is_empty(one.bastion_set.namespace_selector) for one in sources.values()):
        try:
            namespace = await kube.get(NAMESPACE, None, name)
        except Forbidden:
            # Guessing its labels could show a working bastion as pruned.
            if any(source.manifest for source in sources.values()):
                raise
            cause = f"you may not read Namespace {name}, so no set is taken into account"
            edited.warnings.append(Finding(Reason.ASSUMED, cause, _FIX))
            return []
    fleet.add_namespace(namespace or labelled_namespace(name, {}))
    reports = []
    for outcome in set_outcomes(sources, fleet, whole_fleet=False):
        report = outcome.report
        for reach in report.clusters:
            apply_reach(edited, outcome, reach)
        if report.errors and not any(reach.bastion for reach in report.clusters):
            # A broken set is no error of a cluster that it has given nothing.
            report = replace(report, errors=[])
        if report.clusters or outcome.source.manifest:
            reports.append(report)
    return reports


async def _sources(
    kube: Kube, live: ClusterObjects, edited: EditedCluster, manifests: Manifests | None
) -> dict[str, SetSource]:
    try:
        return sets_after_apply(await kube.list(BASTION_SET), manifests)
    except Forbidden:
        # Sets are cluster-scoped, so a tenant can't read them.
        stand_ins = (_set_of(bastion) for bastion in live.bastions if bastion.set_name)
        if sources := sets_after_apply(stand_ins, manifests):
            cause = (
                "you may not list BastionSets, so a set's Bastion is assumed to be as its set "
                "wants it, and no other set to match"
            )
            edited.warnings.append(Finding(Reason.ASSUMED, cause, _FIX))
        return sources
    except BastionError as error:
        if error.reason != Reason.NOT_INSTALLED:
            raise
        return sets_after_apply((), manifests)


def _set_of(bastion: Bastion) -> BastionSet:
    """A set that would write this Bastion."""
    template = template_of(bastion)
    spec = {"namespaceSelector": {}, "clusterSelector": {}, "template": {"spec": template}}
    return BastionSet(metadata={"name": bastion.set_name}, spec=spec)
