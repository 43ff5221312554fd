"""`approve`: a second person's consent to a grant."""

import sys
from typing import Annotated

import typer

from capz_bastion.cli.grants import state_word, targets_text
from capz_bastion.cli.options import Context, Kubeconfig, Namespace
from capz_bastion.text import printable


def approve(
    name: Annotated[str, typer.Argument(metavar="GRANT", help="As `grants` lists it.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask at a terminal.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Approve another person's grant.

    It shows the grant, and approves exactly that. A waiting `ssh` or `grant` then goes on.

    Example: capz-bastion approve prod-x7k2p -n team
    """
    import asyncio

    from capz_bastion.api.grant import BastionGrant
    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect import approval

    async def read() -> BastionGrant:
        async with Kube.connect(kubeconfig, context) as kube:
            return await approval.read_for_approval(kube, namespace or kube.namespace, name)

    async def write() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            await approval.approve(kube, grant)

    grant = asyncio.run(read())
    facts = {
        "Cluster": f"{grant.namespace}/{grant.cluster_name}",
        "User": grant.user,
        "Sources": ", ".join(grant.cidrs),
        "Targets": targets_text(grant.targets, has_key=bool(grant.public_key)),
        "Until": grant.expires_at,
        "State": state_word(grant),
        "Reason": grant.reason,
    }
    for label, value in facts.items():
        typer.echo(f"{label + ':':9}{printable(value) or '-'}")
    if grant.approved_by:
        typer.echo(printable(f"grant {grant.name} was already approved by {grant.approved_by}"))
        return
    if not yes and sys.stdin.isatty():
        typer.confirm("Approve it?", abort=True, err=True)
    asyncio.run(write())
    typer.echo(f"grant {grant.name} is approved")
