"""`suspend` and `resume`: remove the jump VMs before `clusterctl move`, and recreate them after."""

from collections.abc import Callable
from typing import Annotated

import typer

from capz_bastion.cli.options import AllNamespaces, Context, Kubeconfig, Namespace

ClusterFilter = Annotated[str | None, typer.Argument(help="Defaults to all in the namespace.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return only once it has taken effect.")]
Timeout = Annotated[int, typer.Option(min=1, help="Seconds after which --wait gives up.")]


_SUSPEND_HELP = """Remove the jump VMs, which block `clusterctl move`.

Addresses, host keys and rules stay, and public SSH stays closed.

Example: capz-bastion suspend -n team-a --wait
"""
_RESUME_HELP = """Bring suspended jump VMs back, with the same addresses and host keys.

Example: capz-bastion resume -n team-a --wait
"""


def _command(description: str, *, suspended: bool) -> Callable[..., None]:
    def command(
        cluster: ClusterFilter = None,
        namespace: Namespace = None,
        all_namespaces: AllNamespaces = False,
        wait: Wait = False,
        timeout: Timeout = 900,
        kubeconfig: Kubeconfig = None,
        context: Context = None,
    ) -> None:
        import asyncio

        from capz_bastion.clients.kube.client import Kube
        from capz_bastion.connect.endpoints import list_bastions
        from capz_bastion.reconcile import suspension

        async def main() -> None:
            async with Kube.connect(kubeconfig, context) as kube:
                scope = None if all_namespaces else namespace or kube.namespace
                bastions = await list_bastions(kube, scope, cluster)
                if not bastions:
                    typer.echo("No bastions found.", err=True)
                for bastion in bastions:
                    changed = await suspension.request_suspension(kube, bastion, suspended)
                    result = ("suspended" if suspended else "resumed") if changed else "unchanged"
                    typer.echo(f"{bastion.namespace}/{bastion.name} {result}")
                if wait:
                    await suspension.wait_until_applied(kube, bastions, suspended, timeout)

        asyncio.run(main())

    command.__doc__ = description
    return command


suspend = _command(_SUSPEND_HELP, suspended=True)
resume = _command(_RESUME_HELP, suspended=False)
