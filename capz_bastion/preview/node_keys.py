"""Finding the nodes that nobody could log in to. Only a file shows it: CAPZ fills in a key."""

from collections.abc import Iterator
from typing import Any

from capz_bastion.api import marks
from capz_bastion.api.raw import dig
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.untyped import labels_of
from capz_bastion.preview.advisories import keyless
from capz_bastion.preview.clusters import Site
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.report import Located

_KEYS = {
    "AzureMachineTemplate": ("spec", "template", "spec", "sshPublicKey"),
    "AzureMachinePool": ("spec", "template", "sshPublicKey"),
}


class Nodes:
    def __init__(self, manifests: Manifests) -> None:
        self._manifests = manifests
        self._workers: dict[ClusterKey, list[Manifest]] = {}
        for group in (*manifests.of_kind("MachineDeployment"), *manifests.of_kind("MachinePool")):
            owner = ClusterKey(group.namespace, group.text("spec", "clusterName"))
            self._workers.setdefault(owner, []).append(group)

    def without_key(self, site: Site, *, control_plane: bool = True) -> Iterator[Located]:
        planes = self._control_plane(site) if control_plane else []
        for found in dict.fromkeys(filter(None, (*planes, *self._workers_of(site.owner)))):
            path = _KEYS.get(found.kind)
            if not path or found.problems or marks.OWNER_LABEL in labels_of(found.body):
                continue
            # Windows nodes take their keys from the bootstrap data.
            if not found.text(*path) and found.text(*path[:-1], "osDisk", "osType") != "Windows":
                yield found.locate(keyless(f"{found.kind} {found.name}", ".".join(path)))

    def _control_plane(self, site: Site) -> list[Manifest | None]:
        reference = dig(site.cluster and site.cluster.body, "spec", "controlPlaneRef")
        if (plane := self._follow(site.owner, reference)) is None:
            return [site.control_plane_template]
        if _adds_login(dig(plane.body, "spec", "kubeadmConfigSpec")):
            return []
        machine = dig(plane.body, "spec", "machineTemplate")
        reference = dig(dig(machine, "spec") or machine, "infrastructureRef")
        return [self._follow(site.owner, reference, "AzureMachineTemplate")]

    def _workers_of(self, owner: ClusterKey) -> Iterator[Manifest | None]:
        for group in self._workers.get(owner, ()):
            machine = dig(group.body, "spec", "template", "spec")
            config = self._follow(owner, dig(machine, "bootstrap", "configRef"))
            spec = dig(config and config.body, "spec")
            if not _adds_login(dig(spec, "template", "spec") or spec):
                yield self._follow(owner, dig(machine, "infrastructureRef"))

    def _follow(self, owner: ClusterKey, reference: Any, kind: str = "") -> Manifest | None:
        kind, name = dig(reference, "kind") or kind, dig(reference, "name")
        return self._manifests.get(str(kind), owner.namespace, str(name))


def _adds_login(kubeadm: Any) -> bool:
    users = dig(kubeadm, "users")
    return isinstance(users, list) and any(dig(user, "sshAuthorizedKeys") for user in users)
