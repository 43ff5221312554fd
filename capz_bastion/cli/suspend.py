"""`suspend` and `resume`: take jump VMs away for a move, and bring them back."""

from pathlib import Path
from typing import Annotated

import typer

from capz_bastion.cli.options import AllNamespaces, Context, Kubeconfig, Namespace
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

Cluster = Annotated[str | None, typer.Argument(help="Defaults to every one in the namespace.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return only once it has taken effect.")]
Timeout = Annotated[int, typer.Option(min=1, help="Seconds after which --wait gives up.")]


def suspend(
    cluster: Cluster = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    wait: Wait = False,
    timeout: Timeout = 900,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove the jump VMs, which block `clusterctl move`.

    Addresses, host keys and rules stay, and public SSH stays closed.

    Example: capz-bastion suspend -n team-a --wait
    """
    _switch(True, cluster, namespace, all_namespaces, timeout if wait else 0, kubeconfig, context)


def resume(
    cluster: Cluster = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    wait: Wait = False,
    timeout: Timeout = 900,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Bring suspended jump VMs back, with the same addresses and host keys.

    Example: capz-bastion resume -n team-a --wait
    """
    _switch(False, cluster, namespace, all_namespaces, timeout if wait else 0, kubeconfig, context)


def _switch(
    suspended: bool,
    cluster: str | None,
    namespace: str | None,
    everywhere: bool,
    patience: int,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.clients.kube.kinds import BASTION
    from capz_bastion.reconcile import suspension

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            listed = await kube.list(BASTION, None if everywhere else namespace or kube.namespace)
            chosen = [b for b in listed if cluster in (None, b["spec"]["clusterName"])]
            if cluster and not chosen:
                cause = f"no cluster {cluster} here has a bastion"
                raise BastionError(Reason.NO_BASTION, cause, "check the name and -n")
            if not chosen:
                typer.echo("No bastions found.", err=True)
            for bastion in chosen:
                changed = await suspension.set_suspended(kube, bastion, suspended)
                done = "suspended" if suspended else "resumed"
                where = f"{bastion['metadata']['namespace']}/{bastion['metadata']['name']}"
                typer.echo(f"{where} {done if changed else 'unchanged'}")
            if patience:
                await suspension.wait_for(kube, chosen, suspended, patience)

    asyncio.run(main())
