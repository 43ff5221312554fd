"""`ssh-config`: an include file for plain ssh, scp, Ansible and editors."""

import typer

from capz_bastion.cli import connect_options
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason


def ssh_config(
    cluster: connect_options.ClusterName,
    via: connect_options.Via = None,
    user: connect_options.User = None,
    identities: connect_options.Identities = None,
    overrides: connect_options.SshOverrides = None,
    options: connect_options.SshOptions = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print ssh configuration that works without the management cluster.

    Include it at the top of ~/.ssh/config. Hosts are named MACHINE.CLUSTER.NAMESPACE.capz.
    While you hold a grant, ssh fetches and uses its certificate.

    Example: capz-bastion ssh-config prod > ~/.ssh/prod.conf
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.endpoints import ClusterAccess
    from capz_bastion.connect.refresh import refreshing_logins
    from capz_bastion.connect.routes import Logins, all_hosts, with_certificates
    from capz_bastion.connect.ssh_config import Preferences, include_file, state_directory

    async def read() -> tuple[ClusterAccess, Logins]:
        async with Kube.connect(kubeconfig, context) as kube:
            access = await connect_options.read_access(kube, namespace, cluster, via)
            return access, refreshing_logins(access, kube, kubeconfig)

    access, logins = asyncio.run(read())
    if not (hosts := all_hosts(access, user)):
        raise BastionError(Reason.NO_TARGET, f"no machine of {access.owner} has a VM yet")
    if access.rules.uses_ca:
        hosts = with_certificates(access, hosts, logins)
    preferences = Preferences(None, overrides, options or (), identities or ())
    text = include_file(hosts, preferences, state_directory(access.owner))
    typer.echo(f"# {access.owner}, from `capz-bastion ssh-config`. Renew it after a rollout.\n")
    typer.echo(text, nl=False)
