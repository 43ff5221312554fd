"""The demo's stages. Each acts as a user would, reads the result back, and checks it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import dig
from capz_bastion.api.status import BastionStatus, ConditionType
from capz_bastion.model import ids
from capz_bastion.model.capi import Machine
from capz_bastion.network.nsg import Flow
from capz_bastion.sandbox.confinement import has_namespaces
from capz_bastion.sandbox.demo import screen
from capz_bastion.sandbox.demo.exposure import (
    CONTROL_PLANE,
    JUMP_VMS,
    OFFICE,
    STRANGER,
    SubnetPort,
    cluster_of,
    subnet_ports,
)
from capz_bastion.sandbox.demo.people import let_a_person_in
from capz_bastion.sandbox.demo.servers import NAMESPACE, Servers, Snapshot, require
from capz_bastion.sandbox.demo.ssh_client import ssh_client
from capz_bastion.sandbox.examples import cluster_manifests

RESYNC_SECONDS = 5
GRANT_SECONDS = 10
JUMP, MANAGED, DIRECT = CLUSTERS = ("jump", "managed", "direct")
_FINISHED = (ConditionType.READY, ConditionType.PUBLIC_SSH_CLOSED)
_OUR_KINDS = ("MachineDeployment", "Machine", "AzureMachineTemplate", "AzureMachine", "Secret")


@dataclass
class Demo:
    """What the stages share."""

    servers: Servers
    key: Ed25519PrivateKey = field(default_factory=Ed25519PrivateKey.generate)
    without_bastions: Snapshot = field(default_factory=dict)

    @property
    def public_key(self) -> str:
        return self.key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


async def create_clusters(demo: Demo) -> None:
    servers = demo.servers
    for cluster in CLUSTERS:
        for manifest in cluster_manifests(cluster, subscription_id=servers.sandbox.subscription_id):
            await servers.kube.create(manifest)

    async def without_nodes() -> list[str]:
        machines = map(Machine, await servers.objects("Machine"))
        up = {m.spec.cluster_name for m in machines if dig(m, "status", "nodeRef")}
        return [cluster for cluster in CLUSTERS if cluster not in up]

    await servers.until("the control planes", without_nodes)
    demo.without_bastions = await servers.azure()
    found = _show_exposure(demo.without_bastions)
    exposed = [subnet.cluster for subnet in found if subnet.flow_from(STRANGER).verdict == "open"]
    require(exposed == list(CLUSTERS), "CAPZ's default should open port 22 on every cluster")
    screen.done(f"As CAPZ builds them, all {len(exposed)} let a stranger reach port 22")


async def create_bastions(demo: Demo) -> None:
    servers = demo.servers
    bastion_specs = {
        JUMP: {
            "azureMachine": {
                "replicas": 2,
                "allowedCIDRs": [OFFICE],
                "sshPublicKeys": [demo.public_key],
            }
        },
        DIRECT: {"controlPlaneNode": {"allowedCIDRs": [OFFICE]}},
    }
    for cluster, bastion_spec in bastion_specs.items():
        target = servers.kind("AzureCluster").manifest({"namespace": NAMESPACE, "name": cluster})
        stored = await servers.kube.patch(target, {"spec": {"bastionSpec": bastion_spec}})
        screen.snippet(f"AzureCluster {cluster}: spec.bastionSpec", stored["spec"]["bastionSpec"])
    spec = {"clusterName": MANAGED, "azureBastion": {"allowedCIDRs": [OFFICE]}}
    written = servers.kind("Bastion").manifest({"namespace": NAMESPACE, "name": MANAGED}, spec=spec)
    stored = await servers.kube.create(written)
    screen.snippet(f"Bastion {MANAGED}, which needs no change to CAPZ's CRD: spec", stored["spec"])

    ready: dict[str, BastionStatus] = {}

    async def unready() -> list[str]:
        bastions = {found.name: Bastion(found) for found in await servers.objects("Bastion")}
        for name, bastion in bastions.items():
            if name not in ready and all(map(bastion.is_true, _FINISHED)):
                ready[name] = bastion.status
                screen.done(f"{name} is ready")
        waiting = (name for name in CLUSTERS if name not in ready)
        return [f"{name} ({_ready_message(bastions.get(name))})" for name in waiting]

    await servers.until("the bastions", unready)
    screen.say("", indent="")
    screen.table(
        ("CLUSTER", "STRATEGY", "ZONE", "ENDPOINT"),
        (
            (name, ready[name].strategy, e.zone, f"{e.address}:{e.port}")
            for name in CLUSTERS
            for e in ready[name].endpoints
        ),
    )


async def show_new_resources(demo: Demo) -> None:
    azure = await demo.servers.azure()
    added = [azure[key] for key in azure.keys() - demo.without_bastions.keys()]
    rows = [(cluster_of(r["id"]), ids.last(r["type"]), r["name"]) for r in added]
    screen.table(("CLUSTER", "NEW IN AZURE", "NAME"), sorted(rows, key=_by_cluster))
    require({row[0] for row in rows} == set(CLUSTERS), "a cluster got nothing new in Azure")

    objects = await _our_objects(demo.servers)
    rows = [(o.labels[marks.CLUSTER_NAME], o.kind, o.name) for o in objects]
    screen.table(("CLUSTER", "NEW IN KUBERNETES", "NAME"), sorted(rows, key=_by_cluster))
    screen.done(f"{len(added)} resources in Azure and {len(objects)} objects in Kubernetes")


async def check_exposure(demo: Demo) -> None:
    found = _show_exposure(await demo.servers.azure())
    for subnet in found:
        flow = subnet.flow_from(STRANGER)
        require(flow.verdict == "closed", f"{flow} may let a stranger in")
    reachable = [subnet.cluster for subnet in found if subnet.flow_from(OFFICE).verdict == "open"]
    require(reachable == list(CLUSTERS), f"the office should have one way in to each: {reachable}")
    screen.done("The office has one way in to each cluster, and the stranger reaches no port 22")


async def grant_access(demo: Demo) -> None:
    servers = demo.servers

    before = await servers.azure()
    async with ssh_client(servers, JUMP, demo.key) as client:
        await client.run(
            "grant", JUMP, "--from", STRANGER, "--for", f"{GRANT_SECONDS}s", "--reason", "demo"
        )
        opened = _stranger_flow(await servers.azure(), JUMP_VMS)
        require(opened.verdict == "open", f"the grant didn't let the stranger in: {opened}")
        screen.done(f"The jump VMs are open to the stranger, by {opened}")

        screen.say("No VM boots here: the jump VMs and the node are real sshds on loopback.")
        output = await client.run("ssh", JUMP, client.target, "--", "echo $SSH_CONNECTION")
        answered = f" 127.0.0.1 {client.node.port}\n" in output
        require(answered, f"the answer didn't come from the node: {output!r}")
        screen.done(f"The node's sshd, on port {client.node.port}, ran the command")
        logins = client.logins()
        require(len(logins) == 1, f"the connection should pass through one jump VM: {logins}")
        for name, fingerprint in logins:
            screen.done(f"It went through {name}, whose sshd logged {fingerprint[:23]}...")

    screen.say("Nobody revokes the grant.")
    await servers.until("the grant to expire", lambda: _differences(servers, before))
    closed = _stranger_flow(await servers.azure(), JUMP_VMS)
    require(closed.verdict == "closed", f"the stranger may still get in, by {closed}")
    screen.done(f"The grant expired and its rule is gone: the jump VMs are {closed.verdict} again")


async def admit_a_person(demo: Demo) -> None:
    if has_namespaces():
        await let_a_person_in(demo.servers)
    else:
        screen.say("Skipped: its sshds need user namespaces, which this machine doesn't allow.")


async def repair_drift(demo: Demo) -> None:
    servers = demo.servers

    converged = await servers.azure()
    deny = _stranger_flow(converged, CONTROL_PLANE)
    rule = next(r for r in converged.values() if r["name"] == deny.rule)
    screen.say(f"Deleting {deny}.")
    await servers.arm.delete(rule["id"])
    # This isn't checked: the controller may already have restored the rule.
    now = _stranger_flow(await servers.azure(), CONTROL_PLANE)
    screen.say(f"For a stranger, port 22 is now {now.verdict}, by {now}.")
    screen.say(f"The controller checks Azure every {RESYNC_SECONDS} s here (by default, 300 s).")

    await servers.until("the repair", lambda: _differences(servers, converged))
    now = _stranger_flow(await servers.azure(), CONTROL_PLANE)
    screen.done(f"The rule is back at priority {now.priority}, and port 22 is {now.verdict}")


async def remove_everything(demo: Demo) -> None:
    servers = demo.servers
    for source in await servers.objects("AzureCluster"):
        await servers.kube.patch(source, {"spec": {"bastionSpec": None}})
    await servers.kube.request("DELETE", servers.kind("Bastion").path(NAMESPACE, MANAGED))

    async def ours() -> list[str]:
        return _names(await _our_objects(servers))

    await servers.until("the bastions to be deleted", ours)
    screen.done("With both bastionSpecs and the Bastion removed, no object of ours is left")
    # No need to wait: a Bastion keeps its finalizer until its Azure resources are gone.
    changed = await _differences(servers, demo.without_bastions)
    require(not changed, f"Azure is not as it was: {', '.join(changed)}")
    screen.done(f"Azure's {len(demo.without_bastions)} resources are exactly as they were before")

    for cluster in await servers.objects("Cluster"):
        await servers.kube.delete(cluster)

    async def anything() -> list[str]:
        objects = await servers.objects("Cluster", "AzureCluster", "Machine", "AzureMachine")
        return [*_names(objects), *await servers.azure()]

    await servers.until("the clusters to be deleted", anything)
    screen.done(
        f"With the clusters deleted too, Azure holds {len(await servers.azure())} resources"
    )


STAGES: tuple[tuple[str, Callable[[Demo], Awaitable[None]]], ...] = (
    ("Create three clusters, and see who can reach them", create_clusters),
    ("Ask for a bastion of each strategy", create_bastions),
    ("See what was built", show_new_resources),
    ("See who can reach them now", check_exposure),
    ("Let the stranger in for a moment, and run a command on a node", grant_access),
    ("Let a person in under her own name, with no key anywhere", admit_a_person),
    ("Delete a rule behind the controller's back", repair_drift),
    ("Remove everything", remove_everything),
)


def _show_exposure(azure: Snapshot) -> list[SubnetPort]:
    def row(subnet: SubnetPort) -> tuple[str, ...]:
        office, stranger = subnet.flow_from(OFFICE), subnet.flow_from(STRANGER)
        highlighted = "OPEN" if stranger.verdict == "open" else stranger.verdict
        target = f"{subnet.name} :{subnet.port}"
        return subnet.cluster, target, office.verdict, highlighted, stranger.rule

    found = [subnet for cluster in CLUSTERS for subnet in subnet_ports(azure, cluster)]
    screen.say(f"The office is {OFFICE}, and the stranger is {STRANGER}.")
    screen.table(("CLUSTER", "TARGET", "OFFICE", "STRANGER", "BY RULE"), map(row, found))
    return found


def _stranger_flow(azure: Snapshot, name: str) -> Flow:
    """What happens to the stranger at one subnet of the cluster with jump VMs."""
    found = next(subnet for subnet in subnet_ports(azure, JUMP) if subnet.name == name)
    return found.flow_from(STRANGER)


def _ready_message(bastion: Bastion | None) -> str:
    ready = bastion.status.condition(ConditionType.READY) if bastion else None
    return ready.message if ready else "no status yet"


def _by_cluster(row: tuple[str, str, str]) -> tuple[int, str, str]:
    return CLUSTERS.index(row[0]), row[1], row[2]


def _names(objects: list[KubeObject]) -> list[str]:
    return [f"{obj.kind} {obj.name}" for obj in objects]


async def _our_objects(servers: Servers) -> list[KubeObject]:
    built = await servers.objects(*_OUR_KINDS, having=marks.OWNER_LABEL)
    return await servers.objects("Bastion") + built


async def _differences(servers: Servers, wanted: Snapshot) -> list[str]:
    live = await servers.azure()
    return [ids.last(key) for key in sorted({*live, *wanted}) if live.get(key) != wanted.get(key)]
