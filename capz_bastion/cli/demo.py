"""`demo`: the whole product on this machine, in stages that check what they show."""

import typer

from capz_bastion.cli.sandbox import require_sandbox


def demo() -> None:
    """Build, repair and remove a bastion of each strategy, against a fake Azure.

    It needs no cluster and no Azure account, and exits with 1 if a stage fails.

    Example: capz-bastion demo
    """
    require_sandbox()
    import asyncio

    from capz_bastion.sandbox.demo.runner import run

    try:
        asyncio.run(run())
    except (KeyboardInterrupt, asyncio.CancelledError):
        typer.echo("\nInterrupted. The sandbox is stopped.", err=True)
        raise typer.Exit(130) from None
