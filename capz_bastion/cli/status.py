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
    wait: Annotated[
        bool,
        typer.Option(
            "--wait", help="First wait until each is ready or idle, with its latest spec."
        ),
    ] = False,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds after which --wait gives up.")] = 900,
    controller_namespace: Annotated[
        str | None, typer.Option(help="Where the controller runs, if not in the usual place.")
    ] = None,
) -> None:
    """Show bastions, their open grants, and why any isn't ready.

    Example: capz-bastion status -A
    """
    if missing and cluster:
        raise typer.BadParameter("--missing lists clusters, so it takes no CLUSTER")
    if missing and wait:
        raise typer.BadParameter("--wait waits for bastions, so it can't be used with --missing")
    import asyncio
    from datetime import UTC, datetime

    from capz_bastion.cli.status_output import print_missing, print_standings, standing_as_json
    from capz_bastion.cli.status_wait import wait_until_ready
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import clusters_without_bastion, list_bastions
    from capz_bastion.doctor.standing import Standing, read_standings

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            scope = None if all_namespaces else namespace or kube.namespace
            if missing:
                bastions = await list_bastions(kube, scope, None)
                print_missing(await clusters_without_bastion(kube, scope, bastions), scope, output)
                return

            async def read() -> list[Standing]:
                found, now = await list_bastions(kube, scope, cluster), datetime.now(UTC)
                return await read_standings(kube, found, scope, controller_namespace, now)

            if wait:
                await kube.log_in()  # The timeout is not for a person who is logging in.
                asked = f"{scope}/{cluster}" if scope and cluster else ""
                standings, late = await wait_until_ready(read, timeout, asked)
            else:
                standings, late = await read(), None
            kube.check_login()
        if output is Format.JSON:
            print_json({"version": 1, "bastions": list(map(standing_as_json, standings))})
        elif standings:
            print_standings(standings, in_full=cluster is not None)
        elif not late:
            print_notice(f"No bastions in {f'namespace {scope}' if scope else 'any namespace'}.")
        if late:
            raise late

    asyncio.run(main())
