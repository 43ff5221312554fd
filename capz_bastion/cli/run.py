"""`run`: the controller."""

import signal
import sys
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

from typer import BadParameter, Option

from capz_bastion.cli.options import ArmEndpoint, AuthorityHost, AzureCaFile, Context, Kubeconfig
from capz_bastion.text import days_or_duration_of

# For what neither a watch nor a sweep sees, such as a namespace's labels.
_RESYNC_BESIDE_SWEEPS = 4 * 3600


class LogFormat(StrEnum):
    JSON = "json"
    TEXT = "text"


def _retention(text: str) -> timedelta:
    if not (found := days_or_duration_of(text)):
        raise BadParameter("write a duration above zero, such as 90d or 12h")
    return found


def run(
    namespace: Annotated[
        str | None,
        Option("--namespace", "--watch-namespace", "-n", help="Serve only this namespace."),
    ] = None,
    watch_filter: Annotated[
        str | None,
        Option(help="Serve only clusters with this value of cluster.x-k8s.io/watch-filter."),
    ] = None,
    resync: Annotated[
        float | None,
        Option(
            envvar="CAPZ_BASTION_RESYNC",
            min=1,
            help="Check for drift by a full pass over each cluster every so many seconds, "
            "instead of by sweeps.",
        ),
    ] = None,
    leader_elect: Annotated[
        bool, Option("--leader-elect", help="Work only while holding a Lease.")
    ] = False,
    lease_namespace: Annotated[
        str | None, Option(help="Defaults to the Pod's namespace, or the context's.")
    ] = None,
    lease_duration: Annotated[
        float, Option(min=1, help="Seconds after which an unrenewed Lease is taken over.")
    ] = 15,
    watch_timeout: Annotated[
        int, Option(min=1, help="Seconds after which each watch is reopened.")
    ] = 60,
    azure_budget: Annotated[
        float, Option(min=0.01, max=1, help="Our share of Azure's request limits.")
    ] = 0.25,
    azure_refill: Annotated[
        float, Option(min=0.01, help="How much faster than published those limits refill.")
    ] = 1,
    health_address: Annotated[
        str | None, Option(metavar="[HOST]:PORT", help="Where to serve /healthz and /readyz.")
    ] = None,
    metrics_address: Annotated[
        str | None, Option(metavar="[HOST]:PORT", help="Where to serve /metrics.")
    ] = None,
    log_format: Annotated[
        LogFormat | None, Option(help="Defaults to text on a terminal, and JSON elsewhere.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log every read too.")] = False,
    arm_endpoint: ArmEndpoint = None,
    authority_host: AuthorityHost = None,
    azure_ca_file: AzureCaFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    sweep: Annotated[
        float | None,
        Option(
            envvar="CAPZ_BASTION_SWEEP",
            min=0.1,
            help="Seconds between listings of the NSGs, to find drift. Defaults to 45 unless "
            "--resync is given. Other resources are listed in every 18th sweep.",
        ),
    ] = None,
    keep_records: Annotated[
        timedelta | None,
        Option(
            envvar="CAPZ_BASTION_KEEP_RECORDS",
            parser=_retention,
            metavar="DURATION",
            help="How long a grant's record stays after it has closed. Defaults to 90d.",
        ),
    ] = None,
) -> None:
    """Run the controller.

    Example: capz-bastion run --namespace team-a
    """
    # A container's first process ignores a signal that has no handler, and the imports are slow.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    import asyncio

    from capz_bastion.clients.azure.budget import Allowance
    from capz_bastion.clients.azure.clouds import CloudUrls
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.controller import logs
    from capz_bastion.controller.manager import Manager, Settings
    from capz_bastion.controller.records import KEEP_RECORDS
    from capz_bastion.controller.sweep import SWEEP_SECONDS

    as_json = log_format is LogFormat.JSON if log_format else not sys.stderr.isatty()
    logs.set_up(as_json=as_json, verbose=verbose)

    async def main() -> None:
        async with Kube.connect(kubeconfig, context, long_running=True) as kube:
            settings = Settings(
                endpoints=CloudUrls(arm_endpoint, authority_host, azure_ca_file),
                allowance=Allowance(azure_budget, azure_refill),
                namespace=namespace or None,
                watch_filter=watch_filter or None,
                resync_seconds=resync or _RESYNC_BESIDE_SWEEPS,
                sweep_seconds=sweep or (None if resync else SWEEP_SECONDS),
                watch_seconds=watch_timeout,
                health_address=health_address,
                metrics_address=metrics_address,
                lease_namespace=(lease_namespace or kube.namespace) if leader_elect else None,
                lease_seconds=lease_duration,
                keep_records=keep_records or KEEP_RECORDS,
            )
            await Manager(kube, settings).serve()

    asyncio.run(main())
