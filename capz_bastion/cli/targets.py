"""`targets`: the machines that `ssh` and `tunnel` can reach."""

from capz_bastion.cli.connect_options import ClusterName
from capz_bastion.cli.options import Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_json, print_notice, print_table

_COLUMNS = ("name", "address", "role", "os", "zone", "phase")


def targets(
    cluster: ClusterName,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List a cluster's machines, even those that never became Nodes.

    Example: capz-bastion targets prod
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.targets import Target, require_targets
    from capz_bastion.model.cluster_key import ClusterKey

    async def read() -> list[Target]:
        async with Kube.connect(kubeconfig, context) as kube:
            return await require_targets(kube, ClusterKey(namespace or kube.namespace, cluster))

    rows = [
        {column: getattr(target, column) for column in _COLUMNS}
        | {"resourceID": target.resource_id, "failure": target.failure}
        for target in asyncio.run(read())
    ]
    if output is Format.JSON:
        print_json({"version": 1, "targets": rows})
    elif rows:
        shown = (*_COLUMNS, "failure") if any(row["failure"] for row in rows) else _COLUMNS
        print_table([c.upper() for c in shown], ([row[c] for c in shown] for row in rows))
    else:
        print_notice(f"{cluster} has no machines yet.")
