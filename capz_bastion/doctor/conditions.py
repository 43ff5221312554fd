"""Whether the cluster has a Bastion, and what that Bastion's conditions say."""

import json
import shlex
from collections.abc import Iterator

from capz_bastion.api import marks
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.api.status import ConditionType
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.reasons import Reason


def check_conditions(
    objects: ClusterObjects, source: str, fixes: FixCommands, *, host_failed: bool
) -> Iterator[Check]:
    """With `host_failed`, "not ready" is only a warning: the host's own check names the cause."""
    hop, owner = Hop.CONDITIONS, objects.owner
    if (bastion := objects.serving) is None:
        yield _no_bastion(objects, source, fixes)
        return
    name, status = f"Bastion {bastion.name}", bastion.status
    wait = fixes.kubectl_on("wait", bastion, "--for=condition=Ready", "--timeout=15m")
    if objects.is_paused(bastion) and bastion.is_idle:
        yield hop.failed(Reason.PAUSED, f"{name} is paused, so no grant wakes it", "unpause it")
    elif objects.is_paused(bastion):
        cause = f"{name} is paused: nothing is repaired and no grant opens"
        yield hop.warning(Reason.PAUSED, cause)
    if (lost := status.condition(ConditionType.SOURCE_LOST)) and lost.status == "True":
        yield hop.warning(Reason.SOURCE_LOST, lost.message)

    if bastion.deleting or objects.deleting:
        fix = "create it again once it is gone"
        yield hop.failed(Reason.REMOVING, f"{name} is being removed", fix)
    elif bastion.suspended and "azureMachine" in bastion.raw_spec:
        command = fixes.capz_bastion("resume", owner.cluster, "-n", owner.namespace, "--wait")
        yield hop.failed(Reason.SUSPENDED, f"{name} is suspended", "resume it", command)
    elif bastion.is_true(ConditionType.READY):
        state = "is idle, and a grant wakes it" if bastion.is_idle else "is ready"
        yield hop.ok(f"{name} {state}")
    else:
        ready = status.condition(ConditionType.READY)
        reason = Reason(ready.reason) if ready else Reason.PROGRESSING
        cause = f"{name} is not ready: {(ready and ready.message) or 'it has no status yet'}"
        hosts = status.reason(ConditionType.HOSTS_READY)
        if hosts == Reason.WAKING and reason in (Reason.PROGRESSING, hosts):
            detail = ready.message if ready else ""
            yield hop.warning(Reason.WAKING, f"{name} is waking: {detail}", "wait for it", wait)
        elif host_failed and reason in (Reason.PROGRESSING, hosts):
            yield hop.warning(reason, cause)
        elif reason == Reason.PROGRESSING or reason.startswith(Reason.WAITING):
            yield hop.failed(reason, cause, "wait for it", wait)
        elif bastion.set_name:
            yield hop.failed(reason, cause, "do as the message says", fixes.edit_set(bastion))
        else:
            edit = fixes.kubectl_on("edit", (bastion.is_copy and objects.azure_cluster) or bastion)
            yield hop.failed(reason, cause, "do as the message says", edit)


def _no_bastion(objects: ClusterObjects, source: str, fixes: FixCommands) -> Check:
    owner, azure_cluster = objects.owner, objects.azure_cluster
    if azure_cluster and any(strategy in azure_cluster.bastion_config for strategy in STRATEGIES):
        cause = "the AzureCluster asks for a bastion, but the controller has created no Bastion"
        fix = "check that the controller runs and serves this cluster, and that it isn't paused"
        return Hop.CONDITIONS.failed(Reason.NO_BASTION, cause, fix)
    bastion = {
        "apiVersion": marks.API_VERSION,
        "kind": "Bastion",
        "metadata": {"namespace": owner.namespace, "name": owner.cluster},
        "spec": {
            "clusterName": owner.cluster,
            # A quick fix must not lock anybody else out.
            "closePublicSSH": False,
            "controlPlaneNode": {"allowedCIDRs": [source] if source else []},
        },
    }
    command = f"echo {shlex.quote(json.dumps(bastion))} | {fixes.kubectl('create', '-f', '-')}"
    fix = "add one; the quickest uses the control plane's nodes, and builds no VM"
    return Hop.CONDITIONS.failed(Reason.NO_BASTION, f"{owner} has no bastion", fix, command)
