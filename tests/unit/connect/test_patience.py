"""The wait after a grant lasts two minutes from the grant's opening, and shows how long is left."""

import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from capz_bastion.api.grant import BastionGrant
from capz_bastion.connect import patience
from capz_bastion.connect.entry import Entry
from capz_bastion.connect.link import Link
from capz_bastion.connect.local_grants import LocalGrant
from capz_bastion.connect.ssh_config import Preferences
from capz_bastion.text import timestamp
from tests.unit.connect.test_targets_and_routes import JUMP_VM, NODE, access_with


@pytest.mark.parametrize(("age", "wait"), [(0, 120), (90, 30), (600, 0)])
def test_an_endpoint_that_never_answers_is_given_up(virtual_loop, monkeypatch, tmp_path, age, wait):
    async def silence(_):
        return "timed out"

    monkeypatch.setattr(Link, "silence", silence)
    monkeypatch.setattr(patience, "time", SimpleNamespace(monotonic=virtual_loop.time))
    opened = timestamp(datetime.now(UTC) - timedelta(seconds=age))
    ready = {"type": "Ready", "status": "True", "reason": "InForce", "lastTransitionTime": opened}
    local, said = LocalGrant(tmp_path), []
    local.grant = BastionGrant(spec={"cidrs": ["192.0.2.7/32"]}, status={"conditions": [ready]})
    entry = Entry(None, access_with(JUMP_VM), local, Preferences(tmp_path / "c"), said.append)
    (tmp_path / "c").touch()

    async def seconds_until_ssh_runs():
        start = virtual_loop.time()
        async with entry.session(NODE).link():
            return virtual_loop.time() - start

    assert virtual_loop.run_until_complete(seconds_until_ssh_runs()) == pytest.approx(wait, abs=10)
    left = [int(re.search(r"(\d+) more seconds: timed out", text)[1]) for text in said]
    assert left == sorted(left, reverse=True)
    assert len(left) >= wait // 20
