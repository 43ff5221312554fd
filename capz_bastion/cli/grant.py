"""`grant` and `revoke`: access that expires."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from capz_bastion.cli.connect_options import ClusterName, complete_cluster, complete_target
from capz_bastion.cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_findings, print_json, print_notice, scope_text
from capz_bastion.cli.picker import pick_target
from capz_bastion.errors import Finding
from capz_bastion.reasons import Reason
from capz_bastion.text import duration_of, printable, timestamp

if TYPE_CHECKING:
    from capz_bastion.api.grant import BastionGrant
    from capz_bastion.connect.revoking import Revocation

Timeout = Annotated[int, typer.Option(min=1, help="Seconds to wait for Azure.")]


def parse_duration(text: str) -> timedelta:
    if (duration := duration_of(text)) is None:
        raise typer.BadParameter("write a duration such as 30m, 2h or 1h30m")
    return duration


def grant(
    cluster: ClusterName,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="CIDR",
            help="An address or range; repeat it for up to 8. `auto` asks the service in "
            "CAPZ_BASTION_ECHO_URL, by default api.ipify.org, for your address. Without it "
            "you get only a certificate, or only wake an on-demand bastion.",
        ),
    ] = None,
    duration: Annotated[
        timedelta | None,
        typer.Option(
            "--for",
            parser=parse_duration,
            metavar="DURATION",
            help="At most 24h. By default 1h, or the bastion's maxDuration if that is less.",
        ),
    ] = None,
    reason: Annotated[str, typer.Option(help="Why; it goes into the record and the log.")] = "",
    timeout: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Seconds to wait for Azure. By default 120, or 600 with Run Command, beside the "
            "time that an on-demand bastion takes to wake.",
        ),
    ] = None,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="MACHINE",
            autocompletion=complete_target,
            help="A machine to log in to; repeatable. By default all that trust the CA.",
        ),
    ] = None,
) -> None:
    """Get access for a while: a way in for a source, a certificate, or both.

    It returns when the grant is in force. `ssh`, `tunnel` and `ssh-config` then use it.

    Example: capz-bastion grant prod --from 203.0.113.7 --for 30m --reason "etcd is down"
    """
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import ClusterAccess
    from capz_bastion.connect.grant_states import warnings_of
    from capz_bastion.connect.grants import open_grant
    from capz_bastion.connect.needs import targets_to_name
    from capz_bastion.connect.own_address import resolve_sources
    from capz_bastion.connect.processes import run_until_signalled
    from capz_bastion.model.cluster_key import ClusterKey

    async def main() -> int:
        async with Kube.connect(kubeconfig, context) as kube:
            owner, names = ClusterKey(namespace or kube.namespace, cluster), []
            if targets:
                access = await ClusterAccess.read(kube, owner, will_wake=True)
                names = targets_to_name(access, [pick_target(access.targets, t) for t in targets])
            cidrs = await resolve_sources(sources or [])
            opened = await open_grant(
                kube, owner, cidrs, duration, reason, timeout, targets=names, notify=print_notice
            )
        print_findings("warning", warnings_of(opened))
        if output is Format.JSON:
            opened["metadata"].pop("managedFields", None)
            print_json(opened)
        else:
            typer.echo(printable(f"grant {opened.name}: {_opens(opened)}"))
        return 0

    raise typer.Exit(run_until_signalled(main()))


def _opens(opened: "BastionGrant") -> str:
    parts = [f"{opened.cluster_name} is open to {', '.join(opened.cidrs)}"] if opened.cidrs else []
    if opened.public_key:
        machines = ", ".join(opened.targets) or "the nodes that trust the CA"
        parts.append(f"{opened.user} may log in to {machines}")
    parts = parts or [f"the bastion of {opened.cluster_name} is awake"]
    return f"{', and '.join(parts)} until {opened.expires_at}"


def revoke(
    cluster: Annotated[
        str | None,
        typer.Argument(help="The cluster; optional with --user.", autocompletion=complete_cluster),
    ] = None,
    name: Annotated[
        str | None, typer.Argument(metavar="[GRANT]", help="Needed if there are several.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="All the cluster's grants.")] = False,
    timeout: Timeout = 120,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="All this person's grants, also pending.")
    ] = None,
    all_namespaces: AllNamespaces = False,
) -> None:
    """End a grant now, or all of one person's.

    It returns when the rules are gone. Connections that are already open stay up.

    Example: capz-bastion revoke -A --user alice@example.com
    """
    if [bool(name), everything, user is not None].count(True) > 1:
        raise typer.BadParameter("name a grant, or pass --all or --user, but only one of them")
    if user == "":
        raise typer.BadParameter("--user is empty")
    if not user and (all_namespaces or not cluster):
        raise typer.BadParameter(
            "-A needs --user" if all_namespaces else "name a CLUSTER or --user"
        )
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect import grants
    from capz_bastion.connect.revoking import revoke_each
    from capz_bastion.model.cluster_key import ClusterKey

    async def select(kube: Kube) -> list["BastionGrant"]:
        scope = namespace or kube.namespace
        if user:
            where = None if all_namespaces else scope
            listed = list(filter(grants.is_current, await grants.list_grants(kube, where, cluster)))
            found = [g for g in listed if g.user == user]
            print_findings("warning", [_may_be_theirs(g) for g in listed if not g.user])
            nothing = f"No open or pending grant names {user} {scope_text(where, cluster)}."
        else:
            owner = ClusterKey(scope, cluster or "")
            found = await grants.select_grants(kube, owner, name, allow_several=everything)
            nothing = f"{owner} has no open grant."
        if not found:
            print_notice(nothing)
        return found

    async def main() -> list["Revocation"]:
        async with Kube.connect(kubeconfig, context) as kube:
            return await revoke_each(kube, await select(kube), timeout)

    revocations = asyncio.run(main())
    _report(revocations, name_clusters=bool(user))
    if user:
        print_notice("A certificate of a grant that ended earlier lives for at most 5 minutes.")
        print_notice(f"{user} can ask again for as long as they may create grants.")
    if any(revocation.error for revocation in revocations):
        raise typer.Exit(1)


def _may_be_theirs(grant: "BastionGrant") -> Finding:
    cluster, name, namespace = grant.cluster_name, grant.name, grant.namespace
    cause = f"{namespace}/{cluster}: grant {name} for {', '.join(grant.cidrs)} names no user"
    fix = f"if it may be theirs, run `capz-bastion revoke {cluster} {name} -n {namespace}`"
    return Finding(Reason.REQUESTER_UNVERIFIED, cause, fix)


def _report(revocations: list["Revocation"], *, name_clusters: bool) -> None:
    failed = []
    for revocation in revocations:
        revoked = revocation.grant
        cluster = f"{revoked.namespace}/{revoked.cluster_name}"
        if revocation.error:
            failed.append(cluster)
            print_findings("error", revocation.error.findings)
        else:
            typer.echo(f"{f'{cluster}: ' if name_clusters else ''}grant {revoked.name} is closed")
    # The certificate of a grant that we couldn't revoke is still being renewed.
    ends = (
        r.certified_until if r.is_stored or not r.grant.public_key else r.grant.expires_at
        for r in revocations
    )
    if (last := max(ends, default="")) > timestamp(datetime.now(UTC)):
        typer.echo(printable(f"the last certificate lives until {last}"))
    if failed and name_clusters:
        print_notice(f"Access may still be open on: {', '.join(dict.fromkeys(failed))}")
