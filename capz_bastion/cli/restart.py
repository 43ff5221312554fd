"""`restart` and `rotate`: replace a bastion's jump VMs, their host keys, or the user CA."""

from typing import TYPE_CHECKING, Annotated

import typer

from capz_bastion.cli.connect_options import ClusterName
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.cli.output import print_notice
from capz_bastion.cli.suspend import Timeout, Wait

if TYPE_CHECKING:
    from capz_bastion.api.bastion import Bastion
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.reconcile.maintenance import Request


def restart(
    cluster: ClusterName,
    namespace: Namespace = None,
    wait: Wait = False,
    timeout: Timeout = 1800,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Replace the jump VMs with new ones, one at a time.

    Addresses and host keys stay. Connections through a VM end when it is replaced.

    Example: capz-bastion restart prod --wait
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.reconcile.maintenance import restart_request

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            bastion = await _read_bastion(kube, namespace, cluster)
            if request := await restart_request(kube, bastion):
                await _carry_out(kube, bastion, [request], "restart", timeout if wait else None)
            else:
                print_notice("There is no VM to replace. The next one boots the newest image.")

    asyncio.run(main())


def rotate(
    cluster: ClusterName,
    host_keys: Annotated[
        bool, typer.Option("--host-keys", help="Give each jump VM a new host key.")
    ] = False,
    ca: Annotated[
        bool, typer.Option("--ca", help="Replace the CA that signs people's certificates.")
    ] = False,
    namespace: Namespace = None,
    wait: Wait = False,
    timeout: Timeout = 1800,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Replace the host keys or the user CA, and with them the jump VMs.

    The old CA signs until every host trusts the new one, so nobody is locked out.

    Example: capz-bastion rotate prod --host-keys --wait
    """
    if not (host_keys or ca):
        raise typer.BadParameter("pass --host-keys, --ca or both")
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.reconcile.maintenance import ca_request, host_keys_request

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            bastion = await _read_bastion(kube, namespace, cluster)
            requests = [host_keys_request(bastion)] if host_keys else []
            requests += [ca_request(bastion)] if ca else []
            if host_keys:
                print_notice("A saved `ssh-config` pins the old keys: write it again afterwards.")
            if ca and bastion.access.node_login == "Preinstalled":
                print_notice("It finishes once you have rolled the nodes, which trust the old CA.")
            await _carry_out(kube, bastion, requests, "rotation", timeout if wait else None)

    asyncio.run(main())


async def _read_bastion(kube: "Kube", namespace: str | None, cluster: str) -> "Bastion":
    from capz_bastion.connect.grants import serving_bastion
    from capz_bastion.model.cluster_key import ClusterKey

    return await serving_bastion(kube, ClusterKey(namespace or kube.namespace, cluster))


async def _carry_out(
    kube: "Kube", bastion: "Bastion", requests: list["Request"], what: str, seconds: int | None
) -> None:
    from capz_bastion.reconcile.maintenance import send, wait_until_done

    await send(kube, bastion, requests)
    if seconds:
        await wait_until_done(kube, bastion, requests, seconds, print_notice)
    typer.echo(f"{bastion.namespace}/{bastion.name}: {what} {'done' if seconds else 'requested'}")
