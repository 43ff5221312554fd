"""A cluster's nodes in their groups, and whether each trusts the cluster's user CA.

It goes by bootstrap configs: a group's says what its next node gets, and a Machine's own what that
node booted with. `plan`, `audit`, `doctor` and `trust` all use it, on live objects or on files.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject, Reference
from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import AccessSpec
from capz_bastion.errors import BastionError, Finding
from capz_bastion.model import node_trust
from capz_bastion.model.capi import (
    Cluster,
    Machine,
    MachineDeployment,
    VmSpec,
)
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.control_planes import HOSTED, ControlPlane
from capz_bastion.reasons import Reason

CONTROL_PLANE, POOL = "KubeadmControlPlane", "MachinePool"
# The kinds of worker groups, and the label by which a Machine names its group.
WORKER_GROUPS = {"MachineDeployment": marks.DEPLOYMENT_NAME, POOL: "cluster.x-k8s.io/pool-name"}
_KUBEADM_PATHS = {
    CONTROL_PLANE: ("spec", "kubeadmConfigSpec"),
    "KubeadmConfigTemplate": ("spec", "template", "spec"),
    "KubeadmConfig": ("spec",),
}
_VM_PATHS = {
    "AzureMachineTemplate": ("spec", "template", "spec"),
    "AzureMachinePool": ("spec", "template"),
    "AzureMachine": ("spec",),
}

TrustState = Literal["trusted", "untrusted", "unknown"]


class NodeObjects(Protocol):
    """One cluster's objects by kind. Both methods raise BastionError if a kind can't be read."""

    def get(self, kind: str, name: str) -> Json | None: ...

    def of(self, kind: str) -> Sequence[Json]: ...


@dataclass(frozen=True)
class CaTrust:
    state: TrustState
    evidence: str


@dataclass(frozen=True)
class BootstrapConfig:
    """An object with a KubeadmConfigSpec. If it is from a file, a field may be of any type."""

    kind: str
    name: str
    body: Json = field(repr=False)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def path(self) -> tuple[str, ...]:
        """Where the KubeadmConfigSpec is."""
        return _KUBEADM_PATHS[self.kind]

    def items(self, name: str) -> list[Any]:
        return found if isinstance(found := dig(self.body, *self.path, name), list) else []

    @property
    def ca_secret(self) -> str:
        """The Secret that it takes a CA from. Without that Secret, none of its nodes starts."""
        files = (file for file in self.items("files") if dig(file, "path") == node_trust.CA_FILE)
        names = [dig(file, "contentFrom", "secret", "name") for file in files]
        return names[-1] if names and isinstance(names[-1], str) else ""

    def trust(self, secret: str) -> CaTrust:
        if self.ca_secret not in ("", secret):
            return CaTrust("untrusted", f"{self} takes its CA from Secret {self.ca_secret}")
        wanted = node_trust.patch(secret)
        paths = [file["path"] for file in wanted["files"]]
        files = [file for file in self.items("files") if dig(file, "path") in paths]
        commands = [line for line in self.items("preKubeadmCommands") if isinstance(line, str)]
        is_well_formed = self.ca_secret and all(
            isinstance(f.get("content", ""), str) for f in files
        )
        spec = {"files": files, "preKubeadmCommands": commands}
        if is_well_formed and node_trust.trusted_secret(spec) == secret:
            return CaTrust("trusted", f"{self} has the trust patch")
        if files or any(node_trust.PRINCIPALS_FILE in line for line in commands):
            return CaTrust("unknown", f"{self} has an edited or incomplete trust patch")
        if "TrustedUserCAKeys" in str(dig(self.body, *self.path)):
            return CaTrust("unknown", f"{self} sets up a CA in a way of its own")
        return CaTrust("untrusted", f"{self} lacks the trust patch")


@dataclass
class NodeGroup:
    """A control plane, a MachineDeployment, a MachinePool, or a Machine that is in none."""

    kind: str
    # Empty if the groups of this kind can't be listed.
    name: str
    new_nodes: CaTrust
    config: BootstrapConfig | None = None
    vm: VmSpec = field(default_factory=VmSpec)
    # The nodes that exist, by the name of their Machine.
    machines: dict[str, CaTrust] = field(default_factory=dict)
    # The cluster as NAMESPACE/NAME, for the commands that a fix names.
    cluster: str = field(default="CLUSTER", compare=False, kw_only=True)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def is_windows(self) -> bool:
        return self.vm.os_type == "Windows"

    def opens_by_run_command(self, access: AccessSpec) -> bool:
        return access.node_login == "RunCommand" and self.kind != POOL and not self.is_windows

    def machines_that_are(self, state: TrustState) -> list[str]:
        return sorted(name for name, trust in self.machines.items() if trust.state == state)

    def distrust(self) -> Finding | None:
        """A warning if any of its nodes, running or to come, would accept no certificate."""
        if self.is_windows:
            cause = f"{self} runs Windows, which accepts no certificate"
            return Finding(Reason.CA_NOT_TRUSTED, cause, "log in to it with a key")
        or_run_command = "" if self.kind == POOL else ", or set access.nodeLogin: RunCommand"
        if self.new_nodes.state == "untrusted":
            cause = f"new nodes of {self} accept no certificate: {self.new_nodes.evidence}"
            fix = f"add the patch that `capz-bastion trust {self.cluster}` prints{or_run_command}"
            return Finding(Reason.CA_NOT_TRUSTED, cause, fix)
        if old := self.machines_that_are("untrusted"):
            cause = f"{len(old)} of the nodes of {self} booted without the CA, such as {old[0]}"
            return Finding(Reason.CA_NOT_TRUSTED, cause, f"replace them{or_run_command}")
        return None

    def windows_without_login(self) -> Finding | None:
        """CAPZ gives a Windows VM no key, so only its bootstrap data can let anyone in."""
        if not (self.is_windows and self.config) or adds_login(self.config.body):
            return None
        cause = f"nobody can log in to {self}: CAPZ ignores sshPublicKey on Windows"
        fix = f"add a user with sshAuthorizedKeys to the users of {self.config}"
        return Finding(Reason.NODES_WITHOUT_KEY, cause, fix)

    def wire(self) -> Json:
        return {
            "kind": self.kind,
            "name": self.name,
            "newNodes": self.new_nodes.state,
            "evidence": self.new_nodes.evidence,
            "machines": [
                {"name": name, "trust": trust.state, "evidence": trust.evidence}
                for name, trust in sorted(self.machines.items())
            ],
        }


def adds_login(config: Json) -> bool:
    """Whether any provider's bootstrap config lists SSH keys, or writes a file of them."""

    def has_keys(value: object) -> bool:
        if isinstance(value, dict):
            # A template leaves an empty string there if its variable is unset.
            keys = value.get("sshAuthorizedKeys") or ()
            is_listed = isinstance(keys, list) and any(str(key).strip() for key in keys)
            return is_listed or any(map(has_keys, value.values()))
        if isinstance(value, list):
            return any(map(has_keys, value))
        return isinstance(value, str) and "authorized_keys" in value

    return has_keys(config.get("spec"))


def windows_deployments(owner: ClusterKey, objects: NodeObjects) -> list[NodeGroup]:
    """This reads no bootstrap config but theirs."""
    return list(_Reader(owner.ca_secret, objects).workers("MachineDeployment", only_windows=True))


def node_groups(
    owner: ClusterKey, cluster: Cluster, objects: NodeObjects, *, control_plane: Json | None = None
) -> list[NodeGroup]:
    """Jump VMs are left out. What can't be read is unknown, and says why.

    `control_plane` is that object if it isn't kubeadm's, which `objects` needn't know.
    """
    groups = _groups(_Reader(owner.ca_secret, objects), cluster.control_plane_ref, control_plane)
    for group in groups:
        group.cluster = str(owner)
    return groups


def _groups(reader: "_Reader", plane: Reference, control_plane: Json | None) -> list[NodeGroup]:
    objects, has_nodes = reader.objects, plane.name and plane.kind not in HOSTED
    found = [reader.control_plane(plane, control_plane)] if has_nodes else []
    found += (group for kind in WORKER_GROUPS for group in reader.workers(kind))
    groups = {(group.kind, group.name): group for group in found}
    try:
        machines = [m for m in map(Machine, objects.of("Machine")) if not _is_jump_vm(m)]
    except BastionError as error:
        return [*found, NodeGroup("Machine", "", _unreadable("Machine", error))]
    for machine in machines:
        key, own = _group_of(machine, plane), reader.machine(machine)
        if key not in groups:
            unlisted = groups.get((key[0], ""))
            gone = CaTrust("unknown", f"{' '.join(key)} can't be found")
            stand_in = NodeGroup(*key, unlisted.new_nodes if unlisted else gone)
            groups[key] = own if key == (own.kind, own.name) else stand_in
        group = groups[key]
        if key == (plane.kind, plane.name):
            # Where the template can't be read, a machine that was made from it stands in.
            group.vm = group.vm or own.vm
        group.machines[machine.name] = _of_instance(group) if group.kind == POOL else own.new_nodes
    return list(groups.values())


def _is_jump_vm(obj: KubeObject) -> bool:
    return dig(obj, "metadata", "labels", marks.OWNER_LABEL) is not None


def _group_of(machine: Machine, plane: Reference) -> tuple[str, str]:
    if marks.CONTROL_PLANE in machine.labels and plane.name:
        return plane.kind or CONTROL_PLANE, plane.name
    named = ((kind, machine.labels.get(label, "")) for kind, label in WORKER_GROUPS.items())
    return next((key for key in named if key[1]), ("Machine", machine.name))


def _of_instance(pool: NodeGroup) -> CaTrust:
    """A pool's instances share one config, which may have changed since they booted."""
    if pool.new_nodes.state == "trusted":
        return CaTrust("unknown", f"{pool.new_nodes.evidence}, but the instance may be older")
    return pool.new_nodes


def _unreadable(kind: str, error: BastionError) -> CaTrust:
    if error.reason == Reason.KUBERNETES_FORBIDDEN:
        return CaTrust("unknown", f"you may not list {kind}s")
    return CaTrust("unknown", f"{kind}s can't be read: {error.findings[0].cause}")


@dataclass(frozen=True)
class _Reader:
    secret: str
    objects: NodeObjects

    def control_plane(self, reference: Reference, body: Json | None) -> NodeGroup:
        kind = reference.kind or CONTROL_PLANE
        config, trust = self._config(Reference(kind=kind, name=reference.name))
        template = ControlPlane(config.body if config else body or {}).machine_template
        vm = self._vm(Reference(kind="AzureMachineTemplate", name=template.name))
        return NodeGroup(kind, reference.name, trust, config, vm)

    def workers(self, kind: str, *, only_windows: bool = False) -> Iterator[NodeGroup]:
        try:
            # A MachinePool has its machine spec in the same field as a MachineDeployment.
            listed = [MachineDeployment(found) for found in self.objects.of(kind)]
        except BastionError as error:
            yield NodeGroup(kind, "", _unreadable(kind, error))
            return
        for group in (group for group in listed if not _is_jump_vm(group)):
            spec = group.machine_spec
            if only_windows and self._vm(spec.infrastructure_ref).os_type != "Windows":
                continue
            yield self._group(kind, group.name, spec.bootstrap_ref, spec.infrastructure_ref)

    def machine(self, machine: Machine) -> NodeGroup:
        # Any other kind is a template, which says nothing about a node that has already booted.
        config = machine.spec.bootstrap_ref
        own = config if config.kind == "KubeadmConfig" else Reference()
        return self._group("Machine", machine.name, own, machine.spec.infrastructure_ref)

    def _group(self, kind: str, name: str, config: Reference, vm: Reference) -> NodeGroup:
        found, trust = self._config(config)
        group = NodeGroup(kind, name, trust, found, self._vm(vm))
        if group.is_windows:
            group.new_nodes = CaTrust("untrusted", "it runs Windows")
        return group

    def _config(self, reference: Reference) -> tuple[BootstrapConfig | None, CaTrust]:
        kind, name = reference.kind, reference.name
        if kind not in _KUBEADM_PATHS:
            return None, CaTrust("unknown", "its bootstrap data doesn't come from a KubeadmConfig")
        try:
            body = self.objects.get(kind, name)
        except BastionError as error:
            return None, _unreadable(kind, error)
        if body is None:
            return None, CaTrust("unknown", f"{kind} {name} can't be found")
        config = BootstrapConfig(kind, name, body)
        return config, config.trust(self.secret)

    def _vm(self, reference: Reference) -> VmSpec:
        try:
            path = _VM_PATHS.get(reference.kind)
            spec = path and dig(self.objects.get(reference.kind, reference.name), *path)
        except BastionError:
            return VmSpec()
        return VmSpec(spec if isinstance(spec, dict) else {})
