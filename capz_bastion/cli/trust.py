"""`trust`: the kubeadm bootstrap patch that makes new nodes trust a cluster's user CA."""

import json
import re
import shlex
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from capz_bastion.cli import options
from capz_bastion.cli.output import print_findings, print_notice

if TYPE_CHECKING:
    from capz_bastion.preview.trust_patches import TrustPatches

_WHERE = """\
# Add these items to the lists that you have, with the command first. They go under
#   spec.kubeadmConfigSpec   of the KubeadmControlPlane
#   spec.template.spec       of each KubeadmConfigTemplate for Linux
#   spec                     of each Linux machine pool's KubeadmConfig
# A merge patch would replace those lists. `-o kubectl` and `-o kustomize` keep them.
"""


class TrustFormat(StrEnum):
    FRAGMENT = "fragment"
    KUBECTL = "kubectl"
    KUSTOMIZE = "kustomize"


def trust(
    cluster: Annotated[str, typer.Argument(help="The Cluster whose CA the nodes are to trust.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Its manifests, in place of the live objects."),
    ] = None,
    output: Annotated[
        TrustFormat,
        typer.Option(
            "--output",
            "-o",
            help="fragment is for pasting, and needs no cluster. The others are JSON patches for "
            "each bootstrap config: as commands, or as a Kustomize component.",
        ),
    ] = TrustFormat.FRAGMENT,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print the kubeadm bootstrap patch that makes new nodes accept certificates.

    It never writes. Turn on access.certificates first: a patched node waits for the CA's Secret.
    It exits 1 if its JSON patches leave out a node group.

    Example: capz-bastion trust prod -o kubectl
    """
    import asyncio

    from capz_bastion.api.values import OBJECT_NAME
    from capz_bastion.model import node_trust
    from capz_bastion.model.cluster_key import ClusterKey

    if len(cluster) > 63 or not re.fullmatch(OBJECT_NAME, cluster):
        why = "use up to 63 lower-case letters, digits, . and -"
        raise typer.BadParameter(why, param_hint="CLUSTER")
    secret = ClusterKey(namespace or "", cluster).ca_secret
    waiting = (
        f"A patched node waits for Secret {secret}, so first set access.certificates: true on "
        "the bastion, which creates it."
    )
    if output is TrustFormat.FRAGMENT:
        if files:
            raise typer.BadParameter("files need -o kubectl or -o kustomize")
        typer.echo(_WHERE + as_yaml(node_trust.patch(secret)), nl=False)
        print_notice(waiting)
        return

    from capz_bastion.preview.trust_patches import patches_for_files, patches_for_live

    if files:
        found = patches_for_files(files, cluster, namespace)
    else:
        found = asyncio.run(patches_for_live(cluster, namespace, kubeconfig, context))
    if output is TrustFormat.KUSTOMIZE:
        typer.echo(as_yaml(_component(found)), nl=False)
    else:
        flags = {"kubeconfig": kubeconfig, "context": context}
        _print_commands(found, [f"--{flag}={value}" for flag, value in flags.items() if value])
    if found.patches:
        print_notice(waiting)
        print_notice("A patch replaces the control plane's nodes. Roll the workers yourself.")
    elif not found.skipped:
        print_notice(f"No bootstrap config of {found.owner} lacks the patch.")
    print_findings("warning", found.skipped)
    raise typer.Exit(1 if found.skipped else 0)


def _print_commands(found: "TrustPatches", flags: list[str]) -> None:
    for patch in found.patches:
        words = ["kubectl", "patch", f"{patch.kind.lower()}.{patch.group}/{patch.name}"]
        words += [f"--namespace={found.owner.namespace}", *flags, "--type=json"]
        typer.echo(shlex.join([*words, "-p", json.dumps(patch.operations)]))


def _component(found: "TrustPatches") -> dict[str, object]:
    patches = [
        {
            # Kustomize reads a target's name as a regular expression.
            "target": {"group": p.group, "kind": p.kind, "name": p.name.replace(".", r"\.")},
            "patch": as_yaml(p.operations),
        }
        for p in found.patches
    ]
    return {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": patches,
    }


def as_yaml(value: object) -> str:
    """With a text of several lines as a block, and no line folded."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_scalar(
            self, tag: str, value: str, style: str | None = None
        ) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    return yaml.dump(value, Dumper=Dumper, sort_keys=False, width=10_000)
