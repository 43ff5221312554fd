"""The shell commands that the doctor suggests as fixes. It never runs them."""

import json
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.model import ids
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects


@dataclass(frozen=True)
class FixCommands:
    """Builds quoted commands that go to the same management cluster as the doctor's own reads."""

    kubeconfig: Path | None = None
    context: str | None = None
    # How the doctor was told to reach Azure, for a command of ours that does so too.
    azure_flags: tuple[str, ...] = field(default=(), kw_only=True)

    def kubectl(self, *words: str) -> str:
        return self._line("kubectl", *words)

    def capz_bastion(self, *words: str) -> str:
        return self._line("capz-bastion", *words)

    def boot_log(self, owner: ClusterKey, machine: str) -> str:
        return self.capz_bastion("boot-log", str(owner), machine, *self.azure_flags)

    def apply_definitions(self) -> str:
        """Install our CRDs and the admission policy, also over an edited one."""
        apply = self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-")
        return f"{manifests('--crds-only')} | {apply}"

    def kubectl_on(self, verb: str, obj: KubeObject, *words: str) -> str:
        # Name the API group too: other projects also have kinds called Cluster and Bastion.
        kind = f"{obj.kind.lower()}.{obj.api_version.partition('/')[0]}"
        return self.kubectl(verb, kind, obj.name, "-n", obj.namespace, *words)

    def patch(self, obj: KubeObject, changes: Json) -> str:
        return self.kubectl_on("patch", obj, "--type=merge", "-p", json.dumps(changes))

    def reconcile(self, obj: KubeObject, now: datetime) -> str:
        """Change an annotation, which makes the object's controller reconcile it."""
        annotation = f"{marks.GROUP}/nudge={now.isoformat()}"
        return self.kubectl_on("annotate", obj, "--overwrite", annotation)

    def edit_spec(self, objects: ClusterObjects, bastion: Bastion, changes: Json) -> str:
        """Change a Bastion's spec in the object where the user wrote it."""
        if bastion.is_copy and (cluster := objects.cluster) and cluster.topology:
            # The topology controller would undo a patch, and we don't know which variable to set.
            return self.kubectl("edit", "cluster", cluster.name, f"--namespace={cluster.namespace}")
        if bastion.set_name:
            return self.edit_set(bastion)
        if bastion.is_copy and objects.azure_cluster:
            return self.patch(objects.azure_cluster, {"spec": {"bastionSpec": changes}})
        return self.patch(bastion, {"spec": changes})

    def edit_set(self, bastion: Bastion) -> str:
        """A set puts back edits to its Bastion. No patch is offered, since it reaches a fleet."""
        return self.kubectl("edit", f"bastionset.{marks.GROUP}", bastion.set_name)

    def _line(self, *words: str) -> str:
        flags = {"kubeconfig": self.kubeconfig, "context": self.context}
        return shlex.join([*words, *(f"--{flag}={to}" for flag, to in flags.items() if to)])


def manifests(*words: str) -> str:
    return shlex.join(["capz-bastion", "manifests", *words])


def az(command: str, within: str = "", **flags: object) -> str:
    """`within` is a resource ID, from which --subscription and --resource-group are taken."""
    if within:
        group = ids.group_of(within)
        flags = {"subscription": group.subscription, "resource_group": group.name, **flags}
    words = (f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())
    return shlex.join(["az", *command.split(), *words])
