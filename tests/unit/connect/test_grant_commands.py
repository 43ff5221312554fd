"""Asking, reusing, approving and revoking, when the API server or the controller says no."""

import asyncio
import io
from datetime import UTC, datetime, timedelta

import pytest

from capz_bastion.api import marks
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.raw import merged
from capz_bastion.clients.kube.client import Forbidden, Kube, NotFound
from capz_bastion.clients.kube.kinds import BASTION
from capz_bastion.connect import approval, grants, reuse
from capz_bastion.connect.grant_states import wait_until_usable
from capz_bastion.connect.local_grants import LocalGrant, new_key
from capz_bastion.connect.needs import Need
from capz_bastion.errors import BastionError, Stale
from capz_bastion.text import timestamp
from tests.unit.connect.test_failures import SOURCE, FakeKube, run_cli
from tests.unit.connect.test_targets_and_routes import OWNER


def ahead(**time):
    return timestamp(datetime.now(UTC) + timedelta(**time))


def status(reason="InForce", **fields):
    ready = {"type": "Ready", "status": str(reason == "InForce"), "reason": reason, "message": "m"}
    return {"conditions": [ready], "policyVersion": "1", **fields}


class Fleet(FakeKube):
    """Knows who we are, and refuses the pairs of verb and grant in `forbidden`."""

    def __init__(self, me="alice", access=None):
        super().__init__()
        self.me, self.access, self.forbidden, self.patched = me, access or {}, set(), {}

    def add(self, name, namespace="team", state=None, **spec):
        metadata = {"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1"}
        metadata["finalizers"] = [marks.FINALIZER]
        usual = {"clusterName": "prod", "user": "alice", "expiresAt": ahead(hours=1)}
        body = {"metadata": metadata, "spec": usual | spec, "status": state or status()}
        self.grants[name] = BastionGrant(body)
        return self.grants[name]

    def change(self, name, **changes):
        self.grants[name] = BastionGrant(merged(self.grants[name], changes))
        return self.grants[name]

    async def user_name(self):
        return self.me

    async def list(self, kind, namespace, fields=None):
        if kind is BASTION:
            return [{"spec": {"access": self.access}}]
        listed = map(BastionGrant, self.grants.values())
        return [grant for grant in listed if namespace in (None, grant.namespace)]

    async def patch(self, kind, live, changes, guard=True):
        self._check("patch", live)
        self.before("patch")
        if guard and live["metadata"] != self.grants[live.name]["metadata"]:
            raise Stale("ObjectChanged", "modified")
        self.patched[live.name] = changes["spec"]
        return self.change(live.name, **changes)

    async def delete(self, kind, grant):
        self._check("delete", grant)
        await super().delete(kind, grant)

    def _check(self, verb, grant):
        if (verb, grant.name) in self.forbidden:
            raise Forbidden("KubernetesForbidden", f"may not {verb}")


async def test_a_server_that_cannot_name_us_gives_no_name():
    async def create(*_):
        raise NotFound("NotInstalled", "the server could not find the requested resource")

    kube = object.__new__(Kube)
    kube._user_name, kube.create = None, create
    assert await kube.user_name() == ""


async def test_only_a_plain_grant_goes_without_a_name():
    plain = await grants.open_grant(Fleet(me=""), OWNER, [SOURCE], None)
    assert set(plain["spec"]) == {"clusterName", "cidrs", "expiresAt", "reason"}
    kube = Fleet(me="", access={"requireApproval": True})
    with pytest.raises(BastionError, match="auth whoami"):
        await grants.open_grant(kube, OWNER, [SOURCE], None)
    with pytest.raises(BastionError, match="needs a source"):
        await grants.open_grant(kube, OWNER, [], None)
    assert kube.grants == {}


@pytest.mark.parametrize(("longest", "minutes"), [("20m", 20), ("4h", 60)])
async def test_a_grant_lasts_an_hour_or_as_long_as_the_bastion_allows(longest, minutes):
    grant = await grants.open_grant(Fleet(access={"maxDuration": longest}), OWNER, [SOURCE], None)
    assert ahead(minutes=minutes, seconds=-9) < grant.expires_at < ahead(minutes=minutes, seconds=2)
    assert grant.user == "alice"


async def test_only_a_grant_with_a_key_needs_a_state_directory(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    kube = Fleet()
    async with grants.temporary_grant(kube, OWNER, [SOURCE]):
        assert len(kube.grants) == 1
    kube.access = {"certificates": True}
    with pytest.raises(BastionError, match="XDG_STATE_HOME"):
        await grants.open_grant(kube, OWNER, [SOURCE], None)
    assert kube.grants == {}


def keep_key(kube, grant, server=None):
    local = LocalGrant.of(grant)
    local.save(server or kube.config.cluster.server, new_key(), temporary=False)
    local.release()
    return local


async def test_a_grant_is_reused_only_if_it_is_ours_and_opens_as_much_as_a_new_one():
    kube, good = Fleet(), status(certificate="c", certificateExpiresAt=ahead(minutes=3))
    usual = {"cidrs": ["203.0.113.0/24"], "publicKey": "k", "state": good}
    for name, differences in {
        "pending": {"state": status("AwaitingApproval")},
        "good": {},
        "bobs": {"user": "bob"},
        "other-source": {"cidrs": ["192.0.2.1/32"]},
        "other-target": {"targets": ["cp"]},
        "ending": {"expiresAt": ahead(seconds=20)},
        "refused": {"state": status("DeniedByPolicy")},
        "unrenewed": {"state": good | {"certificateExpiresAt": ahead(seconds=-1)}},
    }.items():
        keep_key(kube, kube.add(name, **usual | differences))
    kube.add("from-another-machine", **usual)
    own, need = await reuse.own_grants(kube, OWNER), Need(("node",), uses_ca=True)
    assert [o.grant.name for o in reuse.reusable_for(own, need, [SOURCE])] == ["good", "pending"]
    assert {o.grant.name for o in reuse.usable_for(own, need)} == {"good", "other-source", "ending"}


async def test_keys_go_with_their_grants_but_not_with_another_management_clusters():
    kube = Fleet()
    folders = [
        keep_key(kube, kube.add("open")),
        keep_key(kube, kube.add("elsewhere"), "https://127.0.0.1:2"),
        keep_key(kube, kube.add("deleted")),
        keep_key(kube, kube.add("revoked", revokedBy="bob")),
    ]
    del kube.grants["elsewhere"], kube.grants["deleted"]
    await reuse.own_grants(kube, OWNER)
    assert [local.has_key for local in folders] == [True, True, False, False]


async def test_the_timeout_does_not_run_during_the_wait_for_approval():
    kube, said = Fleet(), []
    grant = kube.add("g", state=status("AwaitingApproval"))
    waiting = asyncio.ensure_future(wait_until_usable(kube, grant, 0.1, said.append))
    await asyncio.sleep(1.3)
    assert not waiting.done()
    kube.change("g", spec={"approvedBy": "bob"}, status=status("Opening"))
    with pytest.raises(BastionError, match="didn't take effect in time"):
        await waiting
    assert [line.partition("run: ")[2] for line in said] == ["capz-bastion approve g -n team"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"state": status("RequesterUnverified", policyVersion="")}, "RequesterUnverified"),
        ({"expiresAt": "2020-01-01T00:00:00Z"}, "Expired"),
        ({"revokedBy": "alice"}, "Revoked"),
        ({"user": "bob"}, "DeniedByPolicy"),
    ],
)
def test_an_approval_that_would_not_count_is_refused(monkeypatch, capsys, fields, reason):
    kube = Fleet(me="bob")
    kube.add("g", **fields)
    assert run_cli(monkeypatch, kube, "approve", "g") == 1
    assert (f"error: {reason}" in capsys.readouterr().err, kube.patched) == (True, {})


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("\n", 1)])
def test_at_a_terminal_an_approval_takes_a_yes(monkeypatch, answer, code):
    kube, terminal = Fleet(me="bob"), io.StringIO(answer)
    kube.add("g")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    assert run_cli(monkeypatch, kube, "approve", "g") == code
    assert bool(kube.patched) is (code == 0)


async def test_an_approval_survives_a_new_status_but_not_a_new_spec():
    async def approve_during(**changes):
        kube = Fleet(me="bob")
        shown = kube.add("g")
        kube.before = lambda _: kube.change("g", metadata={"resourceVersion": "2"}, **changes)
        await approval.approve(kube, shown)
        return kube.patched

    assert await approve_during(status=status("Opening")) == {"g": {"approvedBy": "bob"}}
    with pytest.raises(BastionError, match="changed since it was shown"):
        await approve_during(spec={"cidrs": [SOURCE]})


def test_revoking_a_person_goes_past_failures_and_names_their_clusters(monkeypatch, capsys):
    kube, certified = Fleet(me="bob"), status(certificateExpiresAt=ahead(minutes=3))
    stuck = kube.add("stuck", "a", certified, publicKey="k")
    kube.add("unsigned", "b", certified, publicKey="k")
    kube.add("pending", "c", status("AwaitingApproval"))
    kube.add("carols", "c", user="carol")
    kube.forbidden = {("patch", "stuck"), ("delete", "stuck"), ("patch", "unsigned")}
    assert run_cli(monkeypatch, kube, "revoke", "-A", "--user", "alice") == 1
    assert (set(kube.grants), kube.patched) == (
        {"stuck", "carols"},
        {"pending": {"revokedBy": "bob"}},
    )
    output, errors = capsys.readouterr()
    assert "Access may still be open on: a/prod\n" in errors
    assert output.endswith(f"lives until {stuck.expires_at}\n"), "it is still being renewed"


@pytest.mark.parametrize(
    "words", [[], ["-A"], ["prod", "-A"], ["-A", "--user", ""], ["prod", "g", "--user", "alice"]]
)
def test_an_unclear_revoke_ends_nothing(monkeypatch, words):
    kube = Fleet()
    kube.add("g", user="")
    assert (run_cli(monkeypatch, kube, "revoke", *words), list(kube.grants)) == (2, ["g"])


def test_grants_lists_what_is_open_pending_or_overdue(monkeypatch, capsys):
    kube, past = Fleet(), "2020-01-01T00:00:00Z"
    kube.add("open")
    kube.add("overdue", expiresAt=past)
    kube.add("pending", state=status("AwaitingApproval", policyVersion=""))
    kube.add("over", state=status("Expired"), expiresAt=past)["metadata"]["finalizers"] = []
    assert run_cli(monkeypatch, kube, "grants") == 0
    rows = [line.partition("20")[0].split()[1:] for line in capsys.readouterr().out.splitlines()]
    assert rows[1:] == [
        ["open", "alice", "InForce"],
        ["overdue", "alice", "Closing"],
        ["pending", "alice", "(unverified)", "AwaitingApproval"],
    ]
