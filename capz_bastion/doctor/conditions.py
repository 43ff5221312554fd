"""The conditions hop: what the Bastion says about itself."""

import json
import shlex
from collections.abc import Iterator

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import STRATEGIES
from capz_bastion.doctor.commands import Tools
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.model.capi import (
    AzureCluster,
)
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.untyped import condition_of, is_deleting, name_of
from capz_bastion.reasons import Reason


def check_conditions(
    scene: ClusterObjects, source: str, tools: Tools, *, explained: bool
) -> Iterator[Check]:
    """`explained` says that a later hop failed, which tells more than "a host isn't ready"."""
    hop, owner = Hop.CONDITIONS, scene.owner
    if (bastion := scene.serving) is None:
        yield _no_bastion(scene, source, tools)
        return
    name, ready = f"Bastion {name_of(bastion)}", condition_of(bastion, "Ready")
    written = scene.azure_cluster if Bastion(bastion).is_copy and scene.azure_cluster else bastion
    if scene.paused or bastion.paused:
        yield hop.warning(
            Reason.PAUSED, f"{name} is paused: nothing is repaired and no grant opens"
        )
    if (lost := condition_of(bastion, "SourceLost")).get("status") == "True":
        yield hop.warning(Reason.SOURCE_LOST, lost["message"])

    if is_deleting(bastion) or scene.deleting:
        yield hop.failed(
            Reason.REMOVING, f"{name} is being removed", "create it again once it is gone"
        )
    elif bastion.suspended and "azureMachine" in bastion["spec"]:
        command = tools.ours("resume", owner.cluster, "-n", owner.namespace, "--wait")
        yield hop.failed(Reason.SUSPENDED, f"{name} is suspended", "resume it", command)
    elif ready.get("status") == "True":
        yield hop.ok(f"{name} is ready")
    else:
        reason = ready.get("reason", Reason.PROGRESSING)
        cause = f"{name} is not ready: {ready.get('message', 'it has no status yet')}"
        passing = reason in (Reason.PROGRESSING, condition_of(bastion, "HostsReady").get("reason"))
        if passing and explained:
            yield hop.warning(reason, cause)
        elif reason == Reason.PROGRESSING or reason.startswith(Reason.WAITING):
            wait = tools.on("wait", bastion, "--for=condition=Ready", "--timeout=15m")
            yield hop.failed(reason, cause, "wait for it", wait)
        else:
            yield hop.failed(reason, cause, "do as the message says", tools.on("edit", written))


def _no_bastion(scene: ClusterObjects, source: str, tools: Tools) -> Check:
    owner = scene.owner
    if any(
        member in (scene.azure_cluster or AzureCluster()).bastion_config for member in STRATEGIES
    ):
        cause = "the AzureCluster asks for a bastion, but the controller has made no Bastion of it"
        fix = "check that the controller runs and serves this cluster, and that it isn't paused"
        return Hop.CONDITIONS.failed(Reason.NO_BASTION, cause, fix)
    bastion: Json = {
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
    command = f"echo {shlex.quote(json.dumps(bastion))} | {tools.kubectl('create', '-f', '-')}"
    fix = "add one; the quickest uses the control plane's nodes, and builds no VM"
    return Hop.CONDITIONS.failed(Reason.NO_BASTION, f"{owner} has no bastion", fix, command)
