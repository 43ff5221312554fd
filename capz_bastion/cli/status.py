"""`status`: bastions, their endpoints, and what is wrong with them."""

from typing import Annotated

import typer

from capz_bastion.cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_json, print_notice


def status(
    cluster: Annotated[str | None, typer.Argument(help="Show only this one, in full.")] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    missing: Annotated[
        bool,
        typer.Option("--missing", help="List the Azure clusters that have no bastion instead."),
    ] = False,
) -> None:
    """Show bastions and why any isn't ready.

    Example: capz-bastion status -A
    """
    if missing and cluster:
        raise typer.BadParameter("--missing lists clusters, so it takes no CLUSTER")
    import asyncio

    from capz_bastion.cli.status_output import as_json, print_bastions, print_missing
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import clusters_without_bastion, list_bastions

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            scope = None if all_namespaces else namespace or kube.namespace
            bastions = await list_bastions(kube, scope, cluster)
            if missing:
                print_missing(await clusters_without_bastion(kube, scope, bastions), scope, output)
                return
        if output is Format.JSON:
            print_json({"version": 1, "bastions": [as_json(bastion) for bastion in bastions]})
        elif bastions:
            print_bastions(bastions, in_full=cluster is not None)
        else:
            print_notice(f"No bastions in {f'namespace {scope}' if scope else 'any namespace'}.")

    asyncio.run(main())
