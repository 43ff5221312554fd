"""`capz-bastion sandbox`: run the whole product on this machine."""

import asyncio
import shlex
import signal
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

app = typer.Typer(help="Try it on this machine, against a fake Azure.", no_args_is_help=True)


@app.command()
def up(
    directory: Annotated[
        Path, typer.Option("--dir", file_okay=False, help="Where its settings and logs go.")
    ],
    controller: Annotated[bool, typer.Option(help="Run the controller in it.")] = True,
    crds: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="A folder of Cluster API's and CAPZ's real CRDs."
        ),
    ] = None,
) -> None:
    """Run an API server, a fake Azure and a stand-in for CAPZ until interrupted.

    Example: capz-bastion sandbox up --dir ./sandbox
    """
    require_sandbox()
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(directory, controller, crds))


@app.command()
def install() -> None:
    """Fetch the programs that a sandbox runs, and print where they are.

    Example: capz-bastion sandbox install
    """
    require_sandbox()
    from capz_bastion.sandbox.binaries import ensure_binaries

    typer.echo(asyncio.run(ensure_binaries()).directory)


def require_sandbox() -> None:
    """The container image is built without the package: see .dockerignore."""
    if find_spec("capz_bastion.sandbox") is None:
        cause = "the sandbox is left out of the container image"
        fix = "run this outside the image, after `pip install '.[sandbox]'` in a clone"
        raise BastionError(Reason.SANDBOX_EXTRA_MISSING, cause, fix)


async def _serve(directory: Path, controller: bool, crds: Path | None) -> None:
    from capz_bastion.sandbox.harness import Sandbox

    _cancel_on_signal()
    async with Sandbox(directory, controller=controller, crds=crds) as sandbox:
        typer.echo(
            "The sandbox is ready, and Ctrl-C stops it. In another terminal:\n"
            f"  . {shlex.quote(str(sandbox.directory / 'env'))}\n"
            f"  {shlex.quote(str(sandbox.kubectl))} get clusters,bastions -A",
            err=True,
        )
        if sandbox.controller is None:
            await asyncio.Event().wait()
        else:
            await sandbox.controller.process.wait()
            raise sandbox.controller.failure()


def _cancel_on_signal() -> None:
    task = asyncio.current_task()
    assert task is not None

    def cancel() -> None:
        if not task.cancelling():  # A second signal must not interrupt the cleanup.
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, cancel)
