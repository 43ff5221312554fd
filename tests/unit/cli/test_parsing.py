"""A remote command arrives intact or is refused, and a hint goes where its command went."""

import shlex
from importlib.metadata import version

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

from capz_bastion.cli import hints
from capz_bastion.cli.commands import build_app

COMMANDS = get_command(build_app()).commands
SSH_FLAGS = [flag for option in COMMANDS["ssh"].params for flag in option.opts if flag[0] == "-"]


def parsed(words):
    return COMMANDS["ssh"].make_context("ssh", list(words)).params


def run(line):
    return CliRunner().invoke(build_app(), shlex.split(line))


@pytest.mark.parametrize(
    ("line", "target", "command"),
    [
        ("prod", None, ""),
        ("prod -- uptime -p", None, "uptime -p"),
        ("prod node df -h", "node", "df -h"),
        ("prod node sudo journalctl -xeu kubelet", "node", "sudo journalctl -xeu kubelet"),
        ("prod node -- tail -n 50 -- file", "node", "tail -n 50 -- file"),
        ("prod node git log -- file", "node", "git log -- file"),
        ("-tl root prod -n team node --reason -- uptime", "node", "uptime"),
        ("-lroot prod --via=a node uptime", "node", "uptime"),
        ("-- prod node ls -la", "node", "ls -la"),
    ],
)
def test_the_remote_command_starts_after_the_target_or_the_dashes(line, target, command):
    found = parsed(line.split())
    assert (found["cluster"], found["target"], found["command"]) == (
        "prod",
        target,
        command.split(),
    )


@pytest.mark.parametrize(
    "command", ["sudo journalctl -t kubelet", "ls -la", "tail -n 50", "uptime --context=other"]
)
def test_a_word_that_could_be_ours_is_refused_with_a_line_that_works(command):
    result = run(f"ssh prod node {command}")
    assert result.exit_code == 2
    fix = shlex.split(result.output.splitlines()[-1])
    assert parsed(fix[2:])["command"] == command.split()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*SSH_FLAGS, "--", "-", "-x", "-xt", "-h", "--help", "a b", ""])))
def test_no_word_of_a_remote_command_is_ever_taken(words):
    plain = parsed(["prod", "node", "--", "ls", *words])
    assert plain["command"] == ["ls", *words]
    if not set(words) & set(SSH_FLAGS):
        assert parsed(["prod", "node", "ls", *words]) == plain
    else:
        assert run(shlex.join(["ssh", "prod", "node", "ls", *words])).exit_code == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("exec prod node uptime", "after --"),
        ("exec prod node --", "after --"),
        ("exec prod node --role worker -- uptime", "not both"),
        ("exec prod --selector '' -- reboot", "would select all"),
        ("targets a/b/c", "NAMESPACE/NAME"),
        ("approve /b", "NAMESPACE/NAME"),
        ("tunnel prod node --workload-context a", "need --api"),
    ],
)
def test_unclear_arguments_are_refused_before_anything_is_read(line, message):
    result = run(line)
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_version():
    assert run("--version").output == f"capz-bastion {version('capz-bastion')}\n"


@pytest.mark.parametrize(
    ("hint", "runnable"),
    [
        ("capz-bastion doctor", "capz-bastion doctor '--context=a b' --namespace=team"),
        ("capz-bastion doctor team/prod", "capz-bastion doctor team/prod '--context=a b'"),
        ("capz-bastion grant prod --from 192.0.2.0/24", "{} '--context=a b' --namespace=team"),
        ("capz-bastion status -A", "capz-bastion status -A '--context=a b'"),
        ("capz-bastion ssh t/p -- ls -n", "capz-bastion ssh t/p '--context=a b' -- ls -n"),
        ("capz-bastion manifests | kubectl apply -f -", "{} '--context=a b'"),
        ("kubectl get pods --context=other", "{}"),
        ("az login", "{}"),
    ],
)
def test_a_hint_keeps_the_namespace_and_context(hint, runnable):
    token = hints.destination.set(hints.Destination(context="a b", namespace="team"))
    try:
        assert hints.runnable(f"run `{hint}`.") == f"run `{runnable.format(hint)}`."
    finally:
        hints.destination.reset(token)


def test_every_command_that_a_hint_may_name_takes_the_flags_that_it_is_given():
    token = hints.destination.set(hints.Destination("file", "context", "team", "system"))
    try:
        for name, command in COMMANDS.items():
            added = hints.runnable(f"`capz-bastion {name}`").strip("`").split()[2:]
            known = {flag for option in command.params for flag in option.opts}
            assert {word.partition("=")[0] for word in added} <= known, name
    finally:
        hints.destination.reset(token)
