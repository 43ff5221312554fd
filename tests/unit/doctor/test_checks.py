"""The doctor's checks that need no cluster: the probe, quoting, roles and wrong usage."""

import asyncio
import shlex
import socket
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from capz_bastion.api import policy
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.status import Endpoint
from capz_bastion.cli.doctor import doctor
from capz_bastion.doctor.commands import FixCommands, az
from capz_bastion.doctor.controller import overdue_work
from capz_bastion.doctor.identity import permits
from capz_bastion.doctor.nsgs import _allowed_sources
from capz_bastion.doctor.policy import check_policy
from capz_bastion.doctor.probe import probe_ssh
from capz_bastion.doctor.report import Hop
from capz_bastion.install.manifests import Install
from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.capi import Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.planner.access.verification import NOT_ENFORCED, unverified


def on_loopback(port):
    return Endpoint(name="jump", address="127.0.0.1", port=port, ready=True)


@pytest.mark.parametrize(
    ("greeting", "mark", "message"),
    [
        (b"Welcome\r\nSSH-2.0-OpenSSH_9.6\r\n", "ok", "answers SSH-2.0-OpenSSH_9.6"),
        (b"HTTP/1.1 400 Bad Request\r\n", "failed", "without an SSH greeting"),
    ],
)
async def test_the_probe_passes_only_on_an_ssh_greeting(greeting, mark, message):
    def greet(_, writer):
        writer.write(greeting)
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        check = await probe_ssh(on_loopback(server.sockets[0].getsockname()[1]))
    assert (check.hop, check.mark) == (Hop.PROBE, mark)
    assert message in check.message


async def test_the_probe_tells_a_refused_connection_from_a_timeout():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        endpoint = on_loopback(ours.getsockname()[1])
        assert (await probe_ssh(endpoint)).reason == "Refused"
        ours.listen()
        assert "timed out" in (await probe_ssh(endpoint, 0.05)).message


def test_names_in_a_suggested_command_are_quoted_for_the_shell():
    odd = "a b'; $(c)"
    assert shlex.split(az("vm start", name=odd)) == ["az", "vm", "start", f"--name={odd}"]
    assert shlex.split(FixCommands(context=odd).capz_bastion("resume"))[2:] == [f"--context={odd}"]


def test_a_role_permits_its_actions_except_its_not_actions():
    role = {"actions": ["microsoft.network/*"], "notActions": ["*/delete"]}
    assert permits(role, "Microsoft.Network/bastionHosts/write")
    assert not permits(role, "Microsoft.Network/bastionHosts/delete")
    assert not permits(role, "Microsoft.Compute/skus/read")


@pytest.mark.parametrize(
    ("minutes", "paused", "overdue"), [(1, False, 0), (5, False, 1), (5, True, 0)]
)
def test_an_edit_is_overdue_after_the_grace_period_unless_paused(minutes, paused, overdue):
    edit = {"time": "2030-01-02T00:00:00Z", "fieldsV1": {"f:spec": {}}}
    metadata = {"generation": 2, "creationTimestamp": "2030-01-01T00:00:00Z"}
    bastion = {
        "metadata": metadata | {"managedFields": [edit]},
        "status": {"observedGeneration": 1},
    }
    objects = ClusterObjects(
        ClusterKey("default", "demo"),
        Cluster(spec={"paused": paused}),
        None,
        [Bastion(bastion)],
        [],
    )
    now = datetime(2030, 1, 2, tzinfo=UTC) + timedelta(minutes=minutes)
    assert len(list(overdue_work(objects, now))) == overdue


@pytest.mark.parametrize("arguments", [["--probe"], ["demo", "--from", "203.0.113.0/24"]])
def test_wrong_usage_exits_2(arguments, tmp_path):
    app = typer.Typer()
    app.command()(doctor)
    result = CliRunner().invoke(app, [*arguments, "--kubeconfig", str(tmp_path / "none")])
    assert result.exit_code == 2
    assert "--from" in result.output


@pytest.mark.parametrize(("verified_since", "mark"), [(False, "failed"), (True, "ok")])
async def test_a_policy_that_is_stored_but_not_enforced_shows_in_the_newest_grant(
    verified_since, mark
):
    created = {"creationTimestamp": "2030-01-01T00:00:00Z", "generation": 1}

    class Kube:
        async def get(self, kind, namespace, name):
            spec = policy.BINDING_SPEC if kind.name.endswith("Binding") else policy.SPEC
            return kind.view(metadata=created, spec=spec)

        async def create(self, kind, review):
            return {"status": {"allowed": True}}

    def grant(day, message, **status):
        ready = {"type": "Ready", "status": "False", "reason": "RequesterUnverified"}
        ready |= {"message": message, "lastTransitionTime": "", "observedGeneration": 1}
        metadata = {"creationTimestamp": f"2030-01-0{day}T00:00:00Z"}
        return BastionGrant(metadata=metadata, status={"conditions": [ready], **status})

    grants = [grant(2, str(unverified(NOT_ENFORCED.cause, NOT_ENFORCED.fix)))]
    grants += [grant(3, "", policyVersion="1")] * verified_since
    bastion = Bastion(spec={"access": {"certificates": True}})
    objects = ClusterObjects(ClusterKey("default", "demo"), Cluster(), None, [bastion], grants)

    check = await check_policy(Kube(), Install(), [objects], FixCommands(), datetime.now(UTC))

    assert check.mark == mark
    assert verified_since or (check.fix, check.commands) == (NOT_ENFORCED.fix, ())


@pytest.mark.parametrize("source", ["Internet", "*", "8.8.8.0/24"])
def test_a_tag_in_allowed_cidrs_counts_as_the_addresses_that_it_stands_for(source):
    objects = ClusterObjects(ClusterKey("default", "demo"), None, None, [], [])
    spec = {"azureMachine": {"allowedCIDRs": [source]}}
    inputs = SimpleNamespace(spec=spec, objects=objects, now=datetime.now(UTC))

    assert AddressSet.of(["8.8.8.8"]) <= _allowed_sources(inputs)
