"""The Machine controller, which also simulates the bootstrap provider and the Node that joins."""

from capz_bastion.sandbox.standin.kinds import AZURE_MACHINE, SECRET
from capz_bastion.sandbox.standin.objects import (
    Json,
    add_owner,
    deleting,
    dig,
    is_control_plane,
    join_cluster,
    name_of,
    owners,
)
from capz_bastion.sandbox.standin.world import World

FINALIZER = "machine.cluster.x-k8s.io"


async def reconcile(world: World, machine: Json) -> None:
    cluster = world.cluster_of(machine)
    if not await world.admit(machine, cluster, FINALIZER):
        return
    infrastructure = world.follow(AZURE_MACHINE, machine["spec"]["infrastructureRef"])
    if deleting(machine):
        if infrastructure is None:
            await world.release(machine, FINALIZER)
        else:
            async with world.edit(machine) as draft:
                draft.setdefault("status", {})["phase"] = "Deleting"
            await world.delete(infrastructure)
        return
    if cluster is None:
        return

    if infrastructure:
        async with world.edit(infrastructure) as draft:
            # The Machine's owner owned the AzureMachine only until the Machine existed.
            makers = {ref["uid"] for ref in owners(machine)}
            draft["metadata"]["ownerReferences"] = [
                ref for ref in owners(draft) if ref["uid"] not in makers
            ]
            add_owner(draft, machine, controller=True)
            join_cluster(draft, cluster)

    async with world.edit(machine) as draft:
        join_cluster(draft, cluster)
        if not any(ref.get("controller") for ref in owners(machine)):
            add_owner(draft, cluster)
        if _runs_kubeadm(machine) and not world.kinds.reached(draft, "bootstrapDataSecretCreated"):
            await _bootstrap(world, draft, cluster)
        _report(world, draft, infrastructure or {})


def _runs_kubeadm(machine: Json) -> bool:
    return is_control_plane(machine) or bool(dig(machine, "spec", "bootstrap", "configRef"))


async def _bootstrap(world: World, machine: Json, cluster: Json) -> None:
    name = machine["spec"]["bootstrap"].setdefault("dataSecretName", name_of(machine))
    if await world.kube.get(SECRET, world.namespace, name) is None:
        secret = SECRET.manifest(
            {"namespace": world.namespace, "name": name}, stringData={"value": "#cloud-config\n"}
        )
        # The control plane's Machines share one Secret, so the Cluster owns it.
        add_owner(secret, cluster if is_control_plane(machine) else machine)
        join_cluster(secret, cluster)
        await world.create(secret)


def _report(world: World, machine: Json, infrastructure: Json) -> None:
    kinds, status = world.kinds, machine.setdefault("status", {})
    status["phase"] = "Pending"
    if dig(machine, "spec", "bootstrap", "dataSecretName"):
        kinds.reach(machine, "bootstrapDataSecretCreated")
        status["phase"] = "Provisioning"
    if dig(infrastructure, "status", "ready") and dig(infrastructure, "spec", "providerID"):
        kinds.reach(machine, "infrastructureProvisioned")
        machine["spec"]["providerID"] = infrastructure["spec"]["providerID"]
        if addresses := infrastructure["status"].get("addresses"):
            status["addresses"] = addresses
        if _runs_kubeadm(machine):
            node = {"apiVersion": "v1", "kind": "Node"} if kinds.v1beta1 else {}
            status["nodeRef"] = node | {"name": name_of(machine)}
    if kinds.reached(machine, "infrastructureProvisioned"):
        status["phase"] = "Running" if "nodeRef" in status else "Provisioned"
    # From v1beta2 on, a Machine's phase no longer shows that its AzureMachine has failed.
    if kinds.v1beta1 and (reason := dig(infrastructure, "status", "failureReason")):
        status |= {"phase": "Failed", "failureReason": reason}
