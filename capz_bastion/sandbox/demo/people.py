"""The stage in which a person gets in under their own name, on a cluster that has no SSH key."""

import re
from contextlib import AsyncExitStack

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import dig
from capz_bastion.api.status import ConditionType
from capz_bastion.install import manifests
from capz_bastion.model import ids
from capz_bastion.model.capi import Machine
from capz_bastion.sandbox.demo import screen
from capz_bastion.sandbox.demo.exposure import STRANGER
from capz_bastion.sandbox.demo.servers import NAMESPACE, Servers, require
from capz_bastion.sandbox.demo.ssh_client import SshClient, client_env, start_jump_hosts
from capz_bastion.sandbox.examples import cluster_manifests
from capz_bastion.sandbox.sshd import Sshd
from capz_bastion.sandbox.standin.kinds import Kind

CLUSTER, PERSON, GROUP = "prod", "ada@example.com", "on-call"
_RBAC = "rbac.authorization.k8s.io"
_SPEC = {"azureMachine": {}, "access": {"certificates": True, "nodeLogin": "RunCommand"}}


async def let_a_person_in(servers: Servers) -> None:
    sandbox, before = servers.sandbox, await servers.azure()
    bastion, worker, control_plane = await _create_cluster(servers)
    await _bind_on_call_role(servers)
    kubeconfig = await sandbox.kubeconfig_for_user(PERSON, [GROUP])
    screen.say(f"{PERSON} has just joined the group {GROUP}. She has a kubeconfig, and no key.")

    async with AsyncExitStack() as stack:
        folder = sandbox.directory / CLUSTER
        jump_hosts = await start_jump_hosts(stack, servers, bastion, folder)
        nodes = {}
        for machine, trust in ((worker, None), (control_plane, bastion.status.user_ca)):
            vm_id = dig(machine, "spec", "providerID").removeprefix("azure://")
            name, host = machine.name, ids.last(vm_id)
            server = Sshd.node(sandbox.binaries, folder / name, [], hostname=host, trust=trust)
            nodes[name] = await stack.enter_async_context(server)
            sandbox.azure.attach_machine(vm_id, nodes[name].run_script)
        home = folder / "home"
        env = client_env(sandbox, home, CLUSTER, jump_hosts | nodes, None)
        env["KUBECONFIG"] = str(kubeconfig)
        client = SshClient(home, env, jump_hosts, worker.name, nodes[worker.name])

        await _reach_a_keyless_node(servers, client)
        await _reach_a_trusting_node(client, control_plane.name, nodes[control_plane.name])

    await _delete_cluster(servers, set(before))
    screen.say(f"The cluster {CLUSTER} is now deleted. Its records stay.")
    rows = [row for row in (await client.run("history", CLUSTER)).splitlines() if PERSON in row]
    require(len(rows) == 2, f"the history should show both of her grants: {rows}")
    screen.done("The history says who got in, where, when and why")


async def _reach_a_keyless_node(servers: Servers, client: SshClient) -> None:
    screen.say("The worker has no key at all, so Azure Run Command lets her in.")
    why = ("--grant", STRANGER, "--reason", "kubelet is down")
    await client.run("ssh", CLUSTER, client.target, *why, "--", "whoami")
    for name, host in {**client.jump_hosts, client.target: client.node}.items():
        _show_login(name, host)

    async def lines_left() -> list[str]:
        return client.node.authorized_keys.read_text().splitlines()

    await servers.until("the worker to forget the grant", lines_left)
    screen.done("The grant ended with her command, and the worker's authorized_keys is empty again")


async def _reach_a_trusting_node(client: SshClient, name: str, node: Sshd) -> None:
    screen.say("The control plane booted with the trust patch, so her certificate is enough.")
    await client.run("grant", CLUSTER, "--from", STRANGER, "--reason", "etcd is slow")
    await client.run("ssh", CLUSTER, name, "--", "whoami")
    _show_login(name, node)
    await client.run("revoke", "-A", "--user", PERSON)


def _show_login(name: str, host: Sshd) -> None:
    found = re.findall(r"Accepted publickey .* ID (\S+)", host.log.read_text())
    require(found and found[-1].startswith(f"user={PERSON},"), f"{name} didn't log her: {found}")
    screen.done(f"The sshd of {name} logged {found[-1]}")


async def _create_cluster(servers: Servers) -> tuple[Bastion, Machine, Machine]:
    """Its Bastion once that is ready, its worker and its control plane node."""
    subscription = servers.sandbox.subscription_id
    for obj in cluster_manifests(CLUSTER, subscription_id=subscription, bastion=_SPEC, workers=1):
        await servers.kube.create(obj)
    screen.snippet(f"AzureCluster {CLUSTER}: spec.bastionSpec", _SPEC)

    async def nodes() -> list[Machine]:
        machines = map(Machine, await servers.objects("Machine"))
        up = (m for m in machines if m.spec.cluster_name == CLUSTER and dig(m, "status", "nodeRef"))
        return sorted(up, key=lambda machine: marks.CONTROL_PLANE in machine.labels)

    async def bastions() -> list[Bastion]:
        found = map(Bastion, await servers.objects("Bastion"))
        return [b for b in found if b.name == CLUSTER and b.is_true(ConditionType.READY)]

    async def missing() -> list[str]:
        if not await bastions():
            return ["its bastion"]
        return [] if len(await nodes()) == 2 else ["its nodes"]

    await servers.until(CLUSTER, missing)
    worker, control_plane = await nodes()
    return (await bastions())[0], worker, control_plane


async def _bind_on_call_role(servers: Servers) -> None:
    shipped = manifests.permissions(manifests.Install())
    await servers.kube.create(
        next(o for o in shipped if o["metadata"]["name"] == manifests.ON_CALL)
    )
    binding = Kind(f"{_RBAC}/v1", "ClusterRoleBinding").manifest(
        {"name": GROUP},
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": manifests.ON_CALL},
        subjects=[{"apiGroup": _RBAC, "kind": "Group", "name": GROUP}],
    )
    await servers.kube.create(binding)


async def _delete_cluster(servers: Servers, others: set[str]) -> None:
    await servers.kube.request("DELETE", servers.kind("Cluster").path(NAMESPACE, CLUSTER))

    async def left() -> list[str]:
        objects = await servers.objects("Cluster", "AzureCluster", "Bastion")
        in_azure = map(ids.last, set(await servers.azure()) - others)
        return [*(obj.kind for obj in objects if obj.name == CLUSTER), *in_azure]

    await servers.until(f"{CLUSTER} to be deleted", left)
