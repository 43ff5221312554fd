"""The list of commands. Each is a function of the same name, in a module of the same name."""

from importlib import import_module
from typing import Annotated

import typer

from capz_bastion.cli.parsing import Command, ExecCommand, SshCommand

_CONNECTING = ("ssh", "exec", "cp", "collect", "targets", "tunnel", "ssh-config")
_GRANTING = ("grant", "grants", "approve", "revoke", "history")
_INSPECTING = ("plan", "audit", "doctor", "boot-log", "status")
_MAINTAINING = ("restart", "rotate", "suspend", "resume")
_OPERATING = ("run", "manifests", "trust", "extend-crd", "demo")
_COMMANDS = (*_CONNECTING, *_GRANTING, *_INSPECTING, *_MAINTAINING, *_OPERATING)
# These share the module of a related command.
_MODULE_OF = {"revoke": "grant", "resume": "suspend", "rotate": "restart"}
_PARSER_OF = {"ssh": SshCommand, "exec": ExecCommand}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"capz-bastion {version('capz-bastion')}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def build_app(wanted: str | None = None) -> typer.Typer:
    """If `wanted` names a command, import only that one, to start faster."""
    app = typer.Typer(
        help="A safe way in to Cluster API Azure clusters.",
        callback=_global_options,
        no_args_is_help=True,
        # Local variables may hold secrets.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        function = name.replace("-", "_")
        module = import_module(f"capz_bastion.cli.{_MODULE_OF.get(name, function)}")
        app.command(name, cls=_PARSER_OF.get(name, Command))(getattr(module, function))
    if wanted not in _COMMANDS:
        app.add_typer(import_module("capz_bastion.cli.sandbox").app, name="sandbox")
    return app
