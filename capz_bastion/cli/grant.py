"""`grant` and `revoke`: access that expires."""

import re
from datetime import timedelta
from typing import Annotated

import typer

from capz_bastion.cli.connect_options import ClusterName
from capz_bastion.cli.options import Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_findings, print_json, print_notice
from capz_bastion.errors import Finding
from capz_bastion.reasons import Reason

Timeout = Annotated[int, typer.Option(min=1, help="Seconds to wait for Azure.")]

_DURATION = re.compile(r"(?:([0-9]{1,6})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,6})s)?")


def parse_duration(text: str) -> timedelta:
    if not text or not (match := _DURATION.fullmatch(text)):
        raise typer.BadParameter("write a duration such as 30m, 2h or 1h30m")
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def grant(
    cluster: ClusterName,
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
    from capz_bastion.api.status import ConditionType
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.grants import open_grant
    from capz_bastion.connect.own_address import resolve_sources
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.model.cluster_key import ClusterKey

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            owner = ClusterKey(namespace or kube.namespace, cluster)
            cidrs = await resolve_sources(sources)
            opened = await open_grant(kube, owner, cidrs, duration, reason, timeout)
        ready = ConditionType.READY
        if not opened.is_true(ready) and (condition := opened.status.condition(ready)):
            print_findings("warning", [Finding(Reason(condition.reason), condition.message)])
        if output is Format.JSON:
            opened["metadata"].pop("managedFields", None)
            print_json(opened)
        else:
            ranges, until = ", ".join(opened.cidrs), opened.expires_at
            typer.echo(f"grant {opened.name}: {cluster} is open to {ranges} until {until}")
        return 0

    raise typer.Exit(run_until_signalled(main()))


def revoke(
    cluster: ClusterName,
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
    from capz_bastion.connect import grants
    from capz_bastion.model.cluster_key import ClusterKey

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            owner = ClusterKey(namespace or kube.namespace, cluster)
            selected = await grants.select_grants(kube, owner, name, allow_several=everything)
            await grants.revoke(kube, selected, timeout)
        for revoked in selected:
            typer.echo(f"grant {revoked.name} is closed")
        if not selected:
            print_notice(f"{owner} has no open grant.")

    asyncio.run(main())
