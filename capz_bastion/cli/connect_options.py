"""What the commands that get in have in common: arguments, completion and the optional grant."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from capz_bastion.cli.output import print_findings
from capz_bastion.text import printable

if TYPE_CHECKING:
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import ClusterEndpoints
    from capz_bastion.model.cluster_key import ClusterKey


def complete_cluster(ctx: typer.Context, incomplete: str) -> list[str]:
    from capz_bastion.clients.kube.kinds import CLUSTER
    from capz_bastion.model.untyped import name_of

    async def names(kube: "Kube", namespace: str) -> list[str]:
        return [name_of(cluster) for cluster in await kube.list(CLUSTER, namespace)]

    return _complete(ctx, incomplete, names)


def complete_target(ctx: typer.Context, incomplete: str) -> list[str]:
    from capz_bastion.connect.targets import read_targets
    from capz_bastion.model.cluster_key import ClusterKey

    async def names(kube: "Kube", namespace: str) -> list[str]:
        return [
            t.name for t in await read_targets(kube, ClusterKey(namespace, ctx.params["cluster"]))
        ]

    return _complete(ctx, incomplete, names)


def _complete(
    ctx: typer.Context, incomplete: str, names: Callable[["Kube", str], Awaitable[list[str]]]
) -> list[str]:
    import asyncio

    from capz_bastion.clients.kube.client import Kube

    async def read() -> list[str]:
        path = ctx.params.get("kubeconfig")
        kubeconfig = Path(path).expanduser() if path else None
        async with asyncio.timeout(5), Kube.connect(kubeconfig, ctx.params.get("context")) as kube:
            return await names(kube, ctx.params.get("namespace") or kube.namespace)

    try:
        return [name for name in asyncio.run(read()) if name.startswith(incomplete)]
    except Exception:
        # Any message would land in the middle of the line that the user is typing.
        return []


Cluster = Annotated[str, Argument(help="The cluster's name.", autocompletion=complete_cluster)]
TargetName = Annotated[
    str | None,
    Argument(
        help="A machine's name, the start of it, or an IP address.", autocompletion=complete_target
    ),
]
Via = Annotated[str | None, Option(metavar="ENDPOINT", help="Use this endpoint and no other.")]
Login = Annotated[str | None, Option("--user", "-l", help="The target's account, if not capi.")]
Identities = Annotated[
    list[Path] | None,
    Option("--identity", "-i", exists=True, dir_okay=False, help="A private key, for every hop."),
]
SshConfig = Annotated[
    Path | None,
    Option("--ssh-config", "-F", exists=True, dir_okay=False, help="In place of ~/.ssh/config."),
]
SshOverrides = Annotated[
    Path | None,
    Option(
        "--ssh-config-first",
        envvar="CAPZ_BASTION_SSH_OVERRIDES",
        exists=True,
        dir_okay=False,
        help="An ssh config that wins over our addresses, ports and users.",
    ),
]
SshOptions = Annotated[
    list[str] | None,
    Option("--ssh-option", metavar="KEY=VALUE", help="An ssh option for every hop; repeatable."),
]
Grant = Annotated[
    list[str] | None,
    Option(
        "--grant",
        metavar="CIDR",
        help="Open the bastion to this source, or to `auto`, and close it afterwards.",
    ),
]
Reason = Annotated[str, Option(help="Why the grant is needed.")]


def say(text: str) -> None:
    typer.echo(printable(text), err=True)


async def find_entrance(
    kube: "Kube", namespace: str | None, cluster: str, via: str | None
) -> "ClusterEndpoints":
    from capz_bastion.connect.endpoints import ClusterEndpoints
    from capz_bastion.model.cluster_key import ClusterKey

    entrance = await ClusterEndpoints.read(kube, ClusterKey(namespace or kube.namespace, cluster))
    print_findings("warning", entrance.warnings)
    return entrance.only(via) if via else entrance


@asynccontextmanager
async def granted(
    kube: "Kube", owner: "ClusterKey", sources: list[str] | None, reason: str
) -> AsyncIterator[None]:
    from capz_bastion.connect.grants import temporary_grant
    from capz_bastion.connect.own_address import resolve_sources

    if not sources:
        yield
        return
    cidrs = await resolve_sources(sources)
    say(f"Opening {owner} to {', '.join(cidrs)} until this command ends.")
    async with temporary_grant(kube, owner, cidrs, reason=reason):
        yield
