"""Finding the nodes that have no SSH key. Only a file shows this: CAPZ fills in a random one."""

from collections.abc import Iterator

from capz_bastion.api import marks
from capz_bastion.api.meta import KubeObject, Reference
from capz_bastion.errors import Finding
from capz_bastion.model.capi import MachineDeployment
from capz_bastion.model.control_planes import ControlPlane
from capz_bastion.model.node_groups import CONTROL_PLANE, WORKER_GROUPS, adds_login
from capz_bastion.preview.access import PeopleAccess
from capz_bastion.preview.clusters import WrittenCluster
from capz_bastion.preview.loading.lines import Located
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.node_objects import WrittenNodes
from capz_bastion.reasons import Reason

_KEY_PATHS = {
    "AzureMachineTemplate": ("spec", "template", "spec", "sshPublicKey"),
    "AzureMachinePool": ("spec", "template", "sshPublicKey"),
}


class NodeKeys:
    def __init__(self, manifests: Manifests) -> None:
        self._manifests, self.nodes = manifests, WrittenNodes(manifests)

    def without_key(
        self,
        cluster: WrittenCluster,
        *,
        control_plane: bool = True,
        access: PeopleAccess | None = None,
    ) -> Iterator[Located]:
        """A warning for each of the cluster's machine templates and pools that needs a key."""

        def needs_key(kind: str, name: str) -> bool:
            return not (access and access.lets_in(kind, name))

        plane, objects = cluster.capi_cluster.control_plane_ref, self.nodes.of(cluster.owner)
        control_plane = control_plane and needs_key(plane.kind or CONTROL_PLANE, plane.name)
        templates = [self._control_plane_template(cluster)] if control_plane else []
        for kind in WORKER_GROUPS:
            # A MachinePool has its machine spec in the same field as a MachineDeployment.
            for group in map(MachineDeployment, objects.of(kind)):
                machine = group.machine_spec
                has_login = _adds_login(self._get(cluster, machine.bootstrap_ref))
                if needs_key(kind, group.name) and not has_login:
                    templates.append(self._get(cluster, machine.infrastructure_ref))
        for found in dict.fromkeys(filter(None, templates)):
            path = _KEY_PATHS.get(found.kind)
            if not path or found.errors or marks.OWNER_LABEL in KubeObject(found.body).labels:
                continue
            # Windows nodes take no key from here, and get a warning of their own.
            if not found.text(*path) and found.text(*path[:-1], "osDisk", "osType") != "Windows":
                yield found.locate(no_key_warning(f"{found.kind} {found.name}", ".".join(path)))

    def _control_plane_template(self, cluster: WrittenCluster) -> Manifest | None:
        if (plane := self._get(cluster, cluster.capi_cluster.control_plane_ref)) is None:
            return cluster.control_plane_template
        reference = ControlPlane(plane.body).machine_template
        return None if _adds_login(plane) else self._get(cluster, reference, "AzureMachineTemplate")

    def _get(self, cluster: WrittenCluster, ref: Reference, kind: str = "") -> Manifest | None:
        return self._manifests.get(ref.kind or kind, cluster.owner.namespace, ref.name)


def _adds_login(config: Manifest | None) -> bool:
    return config is not None and adds_login(config.body)


def no_key_warning(template: str, field: str) -> Finding:
    cause = f"{template} has no SSH key, so CAPZ makes one up, and nobody can log in to its nodes"
    fix = "set it to a public key in base64; with clusterctl, set AZURE_SSH_PUBLIC_KEY_B64"
    return Finding(Reason.NODES_WITHOUT_KEY, cause, fix, field)
