"""`grant` and `revoke`: access that expires."""

import re
from datetime import timedelta
from typing import Annotated

import typer

from capz_bastion.cli.connect_options import Cluster
from capz_bastion.cli.options import Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_findings, print_json
from capz_bastion.errors import BastionError, Finding
from capz_bastion.reasons import Reason
from capz_bastion.text import printable

Timeout = Annotated[int, typer.Option(min=1, help="Seconds to wait for Azure.")]

_DURATION = re.compile(r"(?:([0-9]{1,6})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,6})s)?")


def parse_duration(text: str) -> timedelta:
    if not text or not (match := _DURATION.fullmatch(text)):
        raise typer.BadParameter("write a duration such as 30m, 2h or 1h30m")
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def grant(
    cluster: Cluster,
    sources: Annotated[
        list[str],
        typer.Option(
            "--from",
            metavar="CIDR",
            help="An address or range; repeat it for up to 8. `auto` asks the service in "
            "CAPZ_BASTION_ECHO_URL, by default api.ipify.org, for your address.",
        ),
    ],
    duration: Annotated[
        timedelta,
        typer.Option("--for", parser=parse_duration, metavar="DURATION", help="At most 24h."),
    ] = "1h",  # type: ignore[assignment]  # typer sends a default through the parser too.
    reason: Annotated[str, typer.Option(help="Why; it goes into the events and the log.")] = "",
    timeout: Timeout = 120,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Open the bastion to a source for a while.

    It returns when the rule is in force.

    Example: capz-bastion grant prod --from 203.0.113.7 --for 30m --reason "etcd is down"
    """
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.grants import open_grant
    from capz_bastion.connect.own_address import resolve_sources
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.model.cluster_key import ClusterKey
    from capz_bastion.model.untyped import condition_of, name_of

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            owner, cidrs = (
                ClusterKey(namespace or kube.namespace, cluster),
                await resolve_sources(sources),
            )
            opened = await open_grant(kube, owner, cidrs, duration, reason, timeout)
        if (ready := condition_of(opened, "Ready"))["status"] != "True":
            print_findings("warning", [Finding(ready["reason"], ready["message"])])
        if output is Format.JSON:
            opened["metadata"].pop("managedFields", None)
            print_json(opened)
        else:
            ranges, until = ", ".join(opened["spec"]["cidrs"]), opened["spec"]["expiresAt"]
            typer.echo(f"grant {name_of(opened)}: {cluster} is open to {ranges} until {until}")
        return 0

    raise typer.Exit(run_until_signalled(main()))


def revoke(
    cluster: Cluster,
    name: Annotated[
        str | None, typer.Argument(metavar="[GRANT]", help="Needed if there are several.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="All the cluster's grants.")] = False,
    timeout: Timeout = 120,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """End a grant now.

    It returns when the rule is gone. Connections that are already open stay up.

    Example: capz-bastion revoke prod --all
    """
    if name and everything:
        raise typer.BadParameter("name a grant or pass --all, not both")
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.clients.kube.cluster_objects import list_for_cluster
    from capz_bastion.clients.kube.kinds import GRANT
    from capz_bastion.connect import grants
    from capz_bastion.model.cluster_key import ClusterKey
    from capz_bastion.model.untyped import condition_of, name_of

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            owner = ClusterKey(namespace or kube.namespace, cluster)
            found = await list_for_cluster(kube, GRANT, owner)
            if not found:
                # A mistyped name must not pass for a closed bastion.
                await grants.require_bastion(kube, owner)
            current = [g for g in found if condition_of(g, "Ready").get("reason") != Reason.EXPIRED]
            chosen = [g for g in found if name_of(g) == name] if name else current
            choices = ", ".join(f"{name_of(g)} ({' '.join(g['spec']['cidrs'])})" for g in current)
            if name and not chosen:
                cause = f"{owner} has no grant {name}"
                raise BastionError(Reason.NOT_FOUND, cause, f"its grants are: {choices or 'none'}")
            if len(chosen) > 1 and not everything:
                cause = f"{owner} has several grants: {choices}"
                raise BastionError(Reason.AMBIGUOUS, cause, "name one, or pass --all")
            await grants.revoke(kube, chosen, timeout)
            for revoked in chosen:
                typer.echo(f"grant {name_of(revoked)} is closed")
            if not chosen:
                typer.echo(printable(f"{owner} has no open grant."), err=True)

    asyncio.run(main())
