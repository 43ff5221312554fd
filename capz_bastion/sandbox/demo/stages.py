"""The demo's stages. Each acts as a user would, reads the result back, and checks it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.api import marks
from capz_bastion.api.raw import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.untyped import condition_of, labels_of, name_of
from capz_bastion.network.nsg import Flow
from capz_bastion.sandbox.demo import screen
from capz_bastion.sandbox.demo.exposure import (
    CONTROL_PLANE,
    JUMP_VMS,
    OFFICE,
    STRANGER,
    Door,
    cluster_of,
    doors,
)
from capz_bastion.sandbox.demo.servers import NAMESPACE, Servers, Snapshot, require
from capz_bastion.sandbox.demo.ssh_client import visitor
from capz_bastion.sandbox.examples import cluster_manifests

RESYNC_SECONDS = 5
GRANT_SECONDS = 10
JUMP, MANAGED, DIRECT = CLUSTERS = ("jump", "managed", "direct")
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
        machines = await servers.objects("Machine")
        up = {m["spec"]["clusterName"] for m in machines if dig(m, "status", "nodeRef")}
        return [cluster for cluster in CLUSTERS if cluster not in up]

    await servers.until("the control planes", without_nodes)
    demo.without_bastions = await servers.azure()
    found = _show_doors(demo.without_bastions)
    exposed = [door.cluster for door in found if door.fate(STRANGER).verdict == "open"]
    require(exposed == list(CLUSTERS), "CAPZ's default should open port 22 on every cluster")
    screen.done(f"As CAPZ builds them, all {len(exposed)} let a stranger reach port 22")


async def ask_for_bastions(demo: Demo) -> None:
    servers = demo.servers
    unions = {
        JUMP: {
            "azureMachine": {
                "replicas": 2,
                "allowedCIDRs": [OFFICE],
                "sshPublicKeys": [demo.public_key],
            }
        },
        DIRECT: {"controlPlaneNode": {"allowedCIDRs": [OFFICE]}},
    }
    for cluster, union in unions.items():
        target = servers.kind("AzureCluster").manifest({"namespace": NAMESPACE, "name": cluster})
        stored = await servers.kube.patch(target, {"spec": {"bastionSpec": union}})
        screen.snippet(f"AzureCluster {cluster}: spec.bastionSpec", stored["spec"]["bastionSpec"])
    spec = {"clusterName": MANAGED, "azureBastion": {"allowedCIDRs": [OFFICE]}}
    written = servers.kind("Bastion").manifest({"namespace": NAMESPACE, "name": MANAGED}, spec=spec)
    stored = await servers.kube.create(written)
    screen.snippet(f"Bastion {MANAGED}, which needs no change to CAPZ's CRD: spec", stored["spec"])

    ready: dict[str, Json] = {}

    async def unready() -> list[str]:
        bastions = {name_of(bastion): bastion for bastion in await servers.objects("Bastion")}
        for name, bastion in bastions.items():
            if (
                name not in ready
                and _holds(bastion, "Ready")
                and _holds(bastion, "PublicSSHClosed")
            ):
                ready[name] = bastion["status"]
                screen.done(f"{name} is ready")
        waiting = (name for name in CLUSTERS if name not in ready)
        return [f"{n} ({condition_of(bastions.get(n), 'Ready').get('message')})" for n in waiting]

    await servers.until("the bastions", unready)
    screen.say("", indent="")
    screen.table(
        ("CLUSTER", "STRATEGY", "ZONE", "ENDPOINT"),
        (
            (name, ready[name]["strategy"], e.get("zone", ""), f"{e['address']}:{e['port']}")
            for name in CLUSTERS
            for e in ready[name]["endpoints"]
        ),
    )


async def show_what_exists(demo: Demo) -> None:
    azure = await demo.servers.azure()
    added = [azure[key] for key in azure.keys() - demo.without_bastions.keys()]
    rows = [(cluster_of(r["id"]), ids.last(r["type"]), r["name"]) for r in added]
    screen.table(("CLUSTER", "NEW IN AZURE", "NAME"), sorted(rows, key=_by_cluster))
    require({row[0] for row in rows} == set(CLUSTERS), "a cluster got nothing new in Azure")

    objects = await _our_objects(demo.servers)
    rows = [(labels_of(o)[marks.CLUSTER_NAME], o["kind"], name_of(o)) for o in objects]
    screen.table(("CLUSTER", "NEW IN KUBERNETES", "NAME"), sorted(rows, key=_by_cluster))
    screen.done(f"{len(added)} resources in Azure and {len(objects)} objects in Kubernetes")


async def show_who_gets_in(demo: Demo) -> None:
    found = _show_doors(await demo.servers.azure())
    for door in found:
        fate = door.fate(STRANGER)
        require(fate.verdict == "closed", f"{fate} may let a stranger in")
    entered = [door.cluster for door in found if door.fate(OFFICE).verdict == "open"]
    require(entered == list(CLUSTERS), f"the office should have one way in to each: {entered}")
    screen.done("The office has one way in to each cluster, and the stranger reaches no port 22")


async def let_the_stranger_in(demo: Demo) -> None:
    servers = demo.servers

    def fate(azure: Snapshot) -> Flow:
        return next(door for door in doors(azure, JUMP) if door.name == JUMP_VMS).fate(STRANGER)

    before = await servers.azure()
    async with visitor(servers, JUMP, demo.key) as guest:
        await guest.run(
            "grant", JUMP, "--from", STRANGER, "--for", f"{GRANT_SECONDS}s", "--reason", "demo"
        )
        opened = fate(await servers.azure())
        require(opened.verdict == "open", f"the grant didn't let the stranger in: {opened}")
        screen.done(f"The jump VMs are open to the stranger, by {opened}")

        screen.say("No VM boots here: the jump VMs and the node are real sshds on loopback.")
        said = await guest.run("ssh", JUMP, guest.target, "--", "echo $SSH_CONNECTION")
        answered = f" 127.0.0.1 {guest.node.port}\n" in said
        require(answered, f"the answer didn't come from the node: {said!r}")
        screen.done(f"The node's sshd, on port {guest.node.port}, ran the command")
        passed = guest.logins()
        require(len(passed) == 1, f"the way should lead through one jump VM: {passed}")
        for name, fingerprint in passed:
            screen.done(f"It went through {name}, whose sshd logged {fingerprint[:23]}...")

    screen.say("Nobody revokes the grant.")
    await servers.until("the grant to expire", lambda: _differences(servers, before))
    closed = fate(await servers.azure())
    require(closed.verdict == "closed", f"the stranger may still get in, by {closed}")
    screen.done(f"The grant expired and its rule is gone: the jump VMs are {closed.verdict} again")


async def repair_drift(demo: Demo) -> None:
    servers = demo.servers

    def control_plane(azure: Snapshot) -> Door:
        return next(door for door in doors(azure, JUMP) if door.name == CONTROL_PLANE)

    converged = await servers.azure()
    deny = control_plane(converged).fate(STRANGER)
    rule = next(r for r in converged.values() if r["name"] == deny.rule)
    screen.say(f"Deleting {deny}.")
    await servers.arm.delete(rule["id"])
    # A resync may come between the deletion and this look.
    now = control_plane(await servers.azure()).fate(STRANGER)
    screen.say(f"For a stranger, port 22 is now {now.verdict}, by {now}.")
    screen.say(f"The controller checks Azure every {RESYNC_SECONDS} s here (by default, 300 s).")

    await servers.until("the repair", lambda: _differences(servers, converged))
    now = control_plane(await servers.azure()).fate(STRANGER)
    screen.done(f"The rule is back at priority {now.priority}, and port 22 is {now.verdict}")


async def remove_everything(demo: Demo) -> None:
    servers = demo.servers
    for source in await servers.objects("AzureCluster"):
        await servers.kube.patch(source, {"spec": {"bastionSpec": None}})
    await servers.kube.request("DELETE", servers.kind("Bastion").path(NAMESPACE, MANAGED))

    async def ours() -> list[str]:
        return _names(await _our_objects(servers))

    await servers.until("the bastions to go", ours)
    screen.done("With both bastionSpecs and the Bastion removed, no object of ours is left")
    # No waiting here: a Bastion may go only once Azure is clean.
    changed = await _differences(servers, demo.without_bastions)
    require(not changed, f"Azure is not as it was: {', '.join(changed)}")
    screen.done(f"Azure's {len(demo.without_bastions)} resources are exactly as they were before")

    for cluster in await servers.objects("Cluster"):
        await servers.kube.delete(cluster)

    async def anything() -> list[str]:
        objects = await servers.objects("Cluster", "AzureCluster", "Machine", "AzureMachine")
        return [*_names(objects), *await servers.azure()]

    await servers.until("the clusters to go", anything)
    screen.done(
        f"With the clusters deleted too, Azure holds {len(await servers.azure())} resources"
    )


STAGES: tuple[tuple[str, Callable[[Demo], Awaitable[None]]], ...] = (
    ("Create three clusters, and see who can reach them", create_clusters),
    ("Ask for a bastion of each strategy", ask_for_bastions),
    ("See what was built", show_what_exists),
    ("See who can reach them now", show_who_gets_in),
    ("Let the stranger in for a moment, and run a command on a node", let_the_stranger_in),
    ("Delete a rule behind the controller's back", repair_drift),
    ("Remove everything", remove_everything),
)


def _show_doors(azure: Snapshot) -> list[Door]:
    def row(door: Door) -> tuple[str, ...]:
        office, stranger = door.fate(OFFICE), door.fate(STRANGER)
        alarm = "OPEN" if stranger.verdict == "open" else stranger.verdict
        return door.cluster, f"{door.name} :{door.port}", office.verdict, alarm, stranger.rule

    found = [door for cluster in CLUSTERS for door in doors(azure, cluster)]
    screen.say(f"The office is {OFFICE}, and the stranger is {STRANGER}.")
    screen.table(("CLUSTER", "TARGET", "OFFICE", "STRANGER", "BY RULE"), map(row, found))
    return found


def _holds(bastion: Json, condition: str) -> bool:
    return condition_of(bastion, condition).get("status") == "True"


def _by_cluster(row: tuple[str, str, str]) -> tuple[int, str, str]:
    return CLUSTERS.index(row[0]), row[1], row[2]


def _names(objects: list[Json]) -> list[str]:
    return [f"{obj['kind']} {name_of(obj)}" for obj in objects]


async def _our_objects(servers: Servers) -> list[Json]:
    built = await servers.objects(*_OUR_KINDS, having=marks.OWNER_LABEL)
    return await servers.objects("Bastion") + built


async def _differences(servers: Servers, wanted: Snapshot) -> list[str]:
    live = await servers.azure()
    return [ids.last(key) for key in sorted({*live, *wanted}) if live.get(key) != wanted.get(key)]
