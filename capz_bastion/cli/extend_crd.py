"""`extend-crd`: add our fields to CAPZ's CRDs."""

from typing import Annotated

import typer

from capz_bastion.cli.options import Context, Kubeconfig


def extend_crd(
    print_only: Annotated[
        bool, typer.Option("--print", help="Print it as a Kustomize component; needs no cluster.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Add azureMachine and controlPlaneNode to CAPZ's CRDs.

    Run it again after each upgrade of CAPZ, which resets them.

    Example: capz-bastion extend-crd
    """
    import asyncio

    import yaml

    from capz_bastion.api.crds import EXTENDED, kustomize_component
    from capz_bastion.clients.kube import crds
    from capz_bastion.clients.kube.client import Kube

    async def extend() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            for name in EXTENDED:
                changed = await crds.extend_crd(kube, name)
                typer.echo(f"{name} {'extended' if changed else 'unchanged'}")

    if print_only:
        typer.echo(yaml.safe_dump(kustomize_component(), sort_keys=False, width=100), nl=False)
    else:
        asyncio.run(extend())
