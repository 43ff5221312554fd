"""What the connecting commands share: arguments, shell completion and the optional grant."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from capz_bastion.cli.output import print_findings, print_notice
from capz_bastion.cli.parsing import split_namespace
from capz_bastion.errors import BastionError

if TYPE_CHECKING:
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import ClusterAccess
    from capz_bastion.connect.entry import Entry
    from capz_bastion.connect.local_grants import LocalGrant
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.ssh_config import Preferences
    from capz_bastion.connect.targets import Target
    from capz_bastion.model.cluster_key import ClusterKey

# How long a command that may get in without a grant waits for one.
_IMPLIED_SECONDS = 15


def complete_cluster(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, machines=False)


def complete_target(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, machines=True)


def _complete(ctx: typer.Context, incomplete: str, *, machines: bool) -> list[str]:
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.clients.kube.kinds import CLUSTER
    from capz_bastion.connect.targets import read_targets
    from capz_bastion.model.cluster_key import ClusterKey

    async def read() -> list[str]:
        path = ctx.params.get("kubeconfig")
        kubeconfig = Path(path).expanduser() if path else None
        connection = Kube.connect(kubeconfig, ctx.params.get("context"), interactive=False)
        async with asyncio.timeout(5), connection as kube:
            namespace = ctx.params.get("namespace")
            if machines:
                namespace, cluster = split_namespace(ctx.params["cluster"], namespace)
                owner = ClusterKey(namespace or kube.namespace, cluster)
                return [target.name for target in await read_targets(kube, owner)]
            written = incomplete.rpartition("/")[0]
            found = await kube.list(CLUSTER, written or namespace or kube.namespace)
            return [f"{written}/{cluster.name}" if written else cluster.name for cluster in found]

    try:
        return [name for name in asyncio.run(read()) if name.startswith(incomplete)]
    except Exception:
        # Any message would land in the middle of the line that the user is typing.
        return []


ClusterName = Annotated[
    str, Argument(help="The cluster, as NAME or NAMESPACE/NAME.", autocompletion=complete_cluster)
]
TargetName = Annotated[
    str | None,
    Argument(
        help="Any unique part of a machine's name, or an IP address.",
        autocompletion=complete_target,
    ),
]
Via = Annotated[str | None, Option(metavar="ENDPOINT", help="Use this endpoint and no other.")]
User = Annotated[str | None, Option("--user", "-l", help="The user on the target, if not capi.")]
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
GrantSources = Annotated[
    list[str] | None,
    Option(
        "--grant",
        metavar="CIDR",
        help="Open the bastion to this source, or to `auto`, and close it afterwards. "
        "`none` asks only for a certificate, and is the default on an on-demand bastion.",
    ),
]
Parallel = Annotated[
    int | None,
    Option(min=1, help="How many machines at a time. By default 20, or 5 with Azure Bastion."),
]
GrantReason = Annotated[str, Option(help="Why the grant is needed.")]


async def read_access(
    kube: "Kube", namespace: str | None, cluster: str, via: str | None, *, will_wake: bool = False
) -> "ClusterAccess":
    from capz_bastion.connect.endpoints import ClusterAccess
    from capz_bastion.model.cluster_key import ClusterKey

    owner = ClusterKey(namespace or kube.namespace, cluster)
    access = await ClusterAccess.read(kube, owner, will_wake=will_wake)
    print_findings("warning", access.warnings)
    if off := access.switched_off:
        if will_wake:
            raise BastionError(off.reason, off.cause, off.fix)
        print_findings("warning", [off])
    elif access.is_asleep and not will_wake:
        print_notice(
            f"The bastion is idle. `capz-bastion grant {owner}` wakes it; plain ssh can't."
        )
    return access.only(via) if via else access


@asynccontextmanager
async def enter(
    kube: "Kube",
    access: "ClusterAccess",
    need: "Need",
    preferences: "Preferences",
    via: str | None,
    sources: list[str] | None,
    reason: str,
    until: datetime | None = None,
) -> AsyncIterator["Entry"]:
    from capz_bastion.connect.entry import Entry

    way = way_in(kube, access, via, sources, reason, need, until=until)
    async with way as (current, local):
        yield Entry(kube, current, local, preferences, print_notice, has_woken=access.is_asleep)


def explain_failed_login(entry: "Entry", need: "Need", target: "Target | None") -> None:
    if need.uses_ca and not entry.local:
        print_notice("You had no certificate. `--grant auto` or `none` asks for one.")
    print_notice(f"If ssh couldn't connect, {entry.access.doctor_hint(target)} says why.")


@asynccontextmanager
async def way_in(
    kube: "Kube",
    access: "ClusterAccess",
    via: str | None,
    sources: list[str] | None,
    reason: str,
    need: "Need",
    *,
    until: datetime | None = None,
) -> AsyncIterator[tuple["ClusterAccess", "LocalGrant | None"]]:
    """Like `optional_grant`, but it also keeps an on-demand bastion awake.

    It gives the endpoints as they are by then, since a VM that wakes is a new one.
    """
    import asyncio

    from capz_bastion.connect import reuse

    owner, rules, local = access.owner, access.rules, None
    has_formalities = rules.require_approval or (rules.require_reason and not reason)
    is_implied = access.on_demand and not sources
    is_implied = is_implied and not reuse.usable_for(await reuse.own_grants(kube, owner), need)
    sources = ["none"] if is_implied else sources
    granted = optional_grant(
        kube, owner, sources, reason, need, on_demand=access.on_demand, until=until
    )
    async with AsyncExitStack() as stack:
        if is_implied and not access.is_asleep:
            # A static key needs no grant, so one that can't be had must not stop the user.
            try:
                if not has_formalities:
                    async with asyncio.timeout(None if need.run_command else _IMPLIED_SECONDS):
                        local = await stack.enter_async_context(granted)
            except (BastionError, TimeoutError) as error:
                print_notice(str(error) or "The controller doesn't answer.")
            if local is None:
                print_notice("You hold no grant, so the bastion may go to sleep and cut you off.")
        else:
            if is_implied:
                print_notice("If the bastion doesn't admit your address, pass `--grant auto`.")
            local = await stack.enter_async_context(granted)
        if access.on_demand:
            access = await read_access(kube, owner.namespace, owner.cluster, via)
        yield access, local


@asynccontextmanager
async def optional_grant(
    kube: "Kube",
    owner: "ClusterKey",
    sources: list[str] | None,
    reason: str,
    need: "Need | None" = None,
    *,
    on_demand: bool = False,
    until: datetime | None = None,
) -> AsyncIterator["LocalGrant | None"]:
    """The user's own grant if it will do, else a new one if there are sources, else none."""
    from capz_bastion.connect import grants, reuse
    from capz_bastion.connect.grant_states import warnings_of
    from capz_bastion.connect.local_grants import LocalGrant
    from capz_bastion.connect.needs import Need
    from capz_bastion.connect.own_address import resolve_sources

    need, cidrs = need or Need(), await resolve_sources(sources or [])
    own = await reuse.own_grants(kube, owner)
    fitting = reuse.reusable_for(own, need, cidrs) if sources else reuse.usable_for(own, need)
    if found := next((found for found in fitting if found.local.join()), None):
        print_notice(f"Using your grant {found.grant.name}, which ends {found.grant.expires_at}.")
        patience = grants.patience_for(need.run_command, found.grant.targets)
        granted = grants.using(kube, found.grant, found.local, patience, print_notice)
    elif sources:
        what = f"Getting a {'certificate' if need.uses_ca else 'grant'} for {owner}"
        what = f"Opening {owner} to {', '.join(cidrs)}" if cidrs else what
        print_notice(f"{what} until this command ends.")
        granted = grants.temporary_grant(
            kube,
            owner,
            cidrs,
            reason,
            targets=need.targets,
            notify=print_notice,
            with_key=need.uses_ca,
            until=until,
        )
    else:
        for unfit in own if need.uses_ca else ():
            print_notice(f"Not using your grant {unfit.grant.name}: {reuse.why_not(unfit, need)}")
        yield None
        return
    async with granted as grant:
        print_findings("warning", warnings_of(grant))
        if on_demand:
            print_notice(
                f"Your grant ends at {grant.expires_at}. The bastion then goes to sleep and cuts "
                f"this connection, unless `capz-bastion grant {owner}` holds it awake."
            )
        yield LocalGrant.of(grant)
