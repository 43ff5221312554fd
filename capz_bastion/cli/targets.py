"""`targets`: the machines that `ssh` and `tunnel` can reach."""

from capz_bastion.cli.connect_options import ClusterName
from capz_bastion.cli.options import Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import print_json, print_notice, print_table
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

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
    from capz_bastion.clients.kube.kinds import CLUSTER
    from capz_bastion.connect.targets import Target, read_targets
    from capz_bastion.model.cluster_key import ClusterKey

    async def read() -> list[Target]:
        async with Kube.connect(kubeconfig, context) as kube:
            owner = ClusterKey(namespace or kube.namespace, cluster)
            found = await read_targets(kube, owner)
            if not found and not await kube.get(CLUSTER, owner.namespace, cluster):
                cause = f"there is no cluster {owner}"
                raise BastionError(Reason.NO_CLUSTER, cause, "check the name and -n")
            return found

    rows = [
        {column: getattr(target, column) for column in _COLUMNS}
        | {"resourceID": target.resource_id}
        for target in asyncio.run(read())
    ]
    if output is Format.JSON:
        print_json({"version": 1, "targets": rows})
    elif rows:
        print_table([c.upper() for c in _COLUMNS], ([row[c] for c in _COLUMNS] for row in rows))
    else:
        print_notice(f"{cluster} has no machines yet.")
