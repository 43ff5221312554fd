"""Spelling the commands that fix things. Every word is quoted for the shell."""

import json
import shlex
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json, dig
from capz_bastion.model import ids
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.untyped import name_of


@dataclass(frozen=True)
class Tools:
    """A fix must go to the management cluster that the doctor looked at."""

    kubeconfig: Path | None = None
    context: str | None = None

    def kubectl(self, *words: str) -> str:
        return self._line("kubectl", *words)

    def ours(self, *words: str) -> str:
        return self._line("capz-bastion", *words)

    def on(self, verb: str, obj: Json, *words: str) -> str:
        # With its group: other projects have kinds named Cluster and Bastion too.
        kind = f"{obj['kind'].lower()}.{obj['apiVersion'].partition('/')[0]}"
        return self.kubectl(verb, kind, name_of(obj), "-n", obj["metadata"]["namespace"], *words)

    def patch(self, obj: Json, changes: Json) -> str:
        return self.on("patch", obj, "--type=merge", "-p", json.dumps(changes))

    def nudge(self, obj: Json, now: datetime) -> str:
        """Any change to an object makes its controller look at Azure again."""
        return self.on("annotate", obj, "--overwrite", f"{marks.GROUP}/nudge={now.isoformat()}")

    def edit_spec(self, scene: ClusterObjects, bastion: Json, changes: Json) -> str:
        """Change a Bastion's spec where the user wrote it."""
        if Bastion(bastion).is_copy and dig(scene.cluster, "spec", "topology"):
            # The topology controller would undo a patch, and only the user knows their variables.
            where = f"--namespace={scene.owner.namespace}"
            return self.kubectl("edit", "cluster", scene.owner.cluster, where)
        if Bastion(bastion).is_copy and scene.azure_cluster:
            return self.patch(scene.azure_cluster, {"spec": {"bastionSpec": changes}})
        return self.patch(bastion, {"spec": changes})

    def _line(self, *words: str) -> str:
        where = {"kubeconfig": self.kubeconfig, "context": self.context}
        return shlex.join([*words, *(f"--{flag}={to}" for flag, to in where.items() if to)])


def manifests(*words: str) -> str:
    return shlex.join(["capz-bastion", "manifests", *words])


def az(command: str, within: str = "", **flags: object) -> str:
    """`within` is the ID of any resource in the subscription and group that are meant."""
    if within:
        group = ids.group_of(within)
        flags = {"subscription": group.subscription, "resource_group": group.name, **flags}
    spelt = (f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())
    return shlex.join(["az", *command.split(), *spelt])
