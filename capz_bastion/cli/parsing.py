"""What commands do to their arguments beyond typer: NAMESPACE/NAME, and remote commands."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import typer
from typer.core import TyperCommand

from capz_bastion.cli import hints

# typer's own Context class is private in some releases, and click's in others.
Context = Any


def split_namespace(name: str, namespace: str | None) -> tuple[str | None, str]:
    """The namespace and the name, from NAME or NAMESPACE/NAME and the value of -n."""
    if "/" not in name:
        return namespace, name
    written, _, rest = name.partition("/")
    if not (written and rest) or "/" in rest:
        raise typer.BadParameter(f"write NAME or NAMESPACE/NAME, not {name!r}")
    if namespace and namespace != written:
        raise typer.BadParameter(f"{name!r} is not in namespace {namespace!r}; leave -n out")
    return written, rest


class Command(TyperCommand):
    def invoke(self, ctx: Context) -> Any:
        given = ctx.params
        subject = "cluster" if "cluster" in given else "name"
        if "namespace" in given and isinstance(name := given.get(subject), str) and "/" in name:
            given["namespace"], given[subject] = split_namespace(name, given["namespace"])
            if "all_namespaces" in given:
                given["all_namespaces"] = False
        flags = (given.get(flag.name) for flag in fields(hints.Destination))
        hints.destination.set(hints.Destination(*(str(to) if to else None for to in flags)))
        return super().invoke(ctx)


class SshCommand(Command):
    """As with ssh, the remote command starts at `--` or after the target, and arrives intact."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        takes_value = {
            flag: not getattr(option, "is_flag", False)
            for option in self.params
            for flag in option.opts
            if flag.startswith("-")
        }
        start = _start_of_command(args, takes_value)
        ours, remote = args[:start], args[start:]
        if remote[:1] == ["--"] and "--" not in ours:
            remote = remote[1:]
        elif "--" not in ours and not ctx.resilient_parsing:
            # It may be meant for us, and then the command would run on another cluster.
            for word in remote:
                if (
                    flag := word.partition("=")[0] if word[:2] == "--" else word[:2]
                ) in takes_value:
                    line = shlex.join([*ctx.command_path.split(), *ours, "--", *remote])
                    ctx.fail(
                        f"{flag} could be ours or the remote command's. Put our options before "
                        f"the command, or send all of it with:\n  {line}"
                    )
        rest = super().parse_args(ctx, ours)
        ctx.params["command"] = remote
        return rest


class ExecCommand(Command):
    """Leaves what follows `--` in `ctx.args`."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ours, remote = args[:end], args[end + 1 :]
        if not (remote or ctx.resilient_parsing or {*ours} & {*ctx.help_option_names}):
            ctx.fail(f"put the command after --, as in: {ctx.command_path} prod -- uptime")
        rest = super().parse_args(ctx, ours)
        ctx.args = remote
        return rest

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND"]


def _start_of_command(words: Sequence[str], takes_value: Mapping[str, bool]) -> int:
    """The index of the `--` that follows the cluster, or else of the word after the target."""
    names, is_value, has_options = 0, False, True
    for index, word in enumerate(words):
        if is_value:
            is_value = False
        elif word == "--" and has_options:
            if names:
                return index
            has_options = False
        elif word.startswith("--") and has_options:
            is_value = takes_value.get(word, False)
        elif word.startswith("-") and len(word) > 1 and has_options:
            # In -tl the last letter takes the next word. In -tlroot it has its value.
            valued = [at for at, letter in enumerate(word) if takes_value.get(f"-{letter}")]
            is_value = valued[:1] == [len(word) - 1]
        elif (names := names + 1) > 2:
            return index
    return len(words)
