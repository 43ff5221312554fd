"""What `history` selects and prints, given the records."""

import csv
import json
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import GRANT_RECORD
from capz_bastion.text import timestamp


def ago(**time):
    return timestamp(datetime.now(UTC) - timedelta(**time))


class Records(list):
    """An API server that lets us list records, and nothing else."""

    namespace = "team"

    def add(self, grant, **spec):
        spec = {"clusterName": "prod", "grant": grant, "requestedAt": ago(days=40), **spec}
        self.append(GRANT_RECORD.view(metadata={"namespace": "team", "name": grant}, spec=spec))

    async def list(self, kind, namespace, labels):
        assert kind is GRANT_RECORD
        return self


@pytest.fixture
def records(monkeypatch):
    records = Records()
    monkeypatch.setattr(Kube, "connect", lambda *_: nullcontext(records))
    return records


def history(*words, status=0):
    result = CliRunner().invoke(build_app("history"), ["history", *words])
    assert result.exit_code == status, result.output
    return result.output


def entries(*words):
    return {r["grant"]: r for r in json.loads(history(*words, "-o", "json"))["records"]}


@pytest.mark.parametrize(
    "since", ["30d", "720h", ago(days=30)[:10], ago(days=30)], ids=["days", "hours", "date", "time"]
)
def test_since_keeps_whatever_was_open_at_any_time_since(records, since):
    old, recent = ago(days=39), ago(days=29)
    records.add("closed-before", openedAt=old, endedAt=old, closedAt=old)
    records.add("refused-before", state="DeniedByPolicy", endedAt=old)
    records.add("closed-late", openedAt=old, endedAt=old, closedAt=recent)
    records.add("never-seen-closed", openedAt=old, endedAt=old, state="LeftBehind")
    records.add("pending", state="AwaitingApproval", expiresAt=ago(hours=-1))
    assert set(entries("--since", since)) == {"closed-late", "never-seen-closed", "pending"}


def test_a_time_that_cannot_be_read_is_refused(records):
    assert "2026-11-01" in history("--since", "last month", status=2)


def test_user_selects_the_requester_by_the_whole_name(records):
    records.add("hers", user="alice")
    records.add("approved-by-her", user="alice2", approvedBy="alice")
    assert set(entries("--user", "alice")) == {"hers"}


def test_a_record_is_not_closed_while_its_last_certificate_lives(records):
    ahead, past = ago(minutes=-3), ago(minutes=3)
    records.add("ending", openedAt=past, closedAt=ahead)
    records.add("over", openedAt=past, closedAt=past)
    times = {name: (r["closedAt"], r["closesAt"]) for name, r in entries().items()}
    assert times == {"ending": ("", ahead), "over": (past, "")}
    assert [f"not before {ahead}" in row for row in history().splitlines()] == [False, True, False]


def test_names_that_nothing_vouches_for_are_marked(records):
    records.add("a", user="alice", approvedBy="bob", verified=True)
    records.add("b", user="alice", approvedBy="bob")
    records.add("c")
    assert [row.count("(unverified)") for row in history().splitlines()[1:]] == [0, 2, 1]
    sheet = csv.DictReader(history("-o", "csv").splitlines())
    assert [row["verified"] for row in sheet] == ["verified", "unverified", "unverified"]


@pytest.mark.parametrize(
    "text", ["=1", "+1", "-1", "@A1", "\t=1", "\r=1", " \n=1", "\uff1d1", "a;=1", 'a; "=1']
)
def test_no_cell_starts_a_formula_whatever_the_separator(records, text):
    records.add("a", user=text, reason=text, revokedBy=text, cidrs=[text])
    _, line = history("-o", "csv").splitlines()
    for separator in ",;":
        (cells,) = csv.reader([line], delimiter=separator)
        assert [c for c in cells if c.lstrip(' "').startswith(tuple("=+-@\uff1d"))] == []
    assert entries()["a"]["reason"] == text


@pytest.mark.parametrize("form", ["text", "json", "csv"])
def test_no_cell_adds_a_line_or_an_escape_code(records, form):
    records.add("a", user="b", reason="c")
    lines = len(history("-o", form).splitlines())
    records[0]["spec"] |= dict.fromkeys(("user", "reason"), "x\n\x1b]0;\x07\x9b\u2028\u202ey")
    records[0] = GRANT_RECORD.view(records[0])
    assert [line.isprintable() for line in history("-o", form).split("\n")[:-1]] == [True] * lines


@pytest.mark.parametrize("form", ["text", "json", "csv"])
def test_an_empty_answer_names_what_was_searched(records, form):
    assert "No records of bob for cluster prod in namespace team" in history(
        "prod", "--user", "bob", "-o", form
    )


def test_a_certificate_for_every_node_says_so_in_csv(records):
    records.add("everywhere", keyFingerprint="SHA256:x")
    records.add("only-a-source")
    rows = csv.DictReader(history("-o", "csv").splitlines())
    assert [row["targets"] for row in rows] == ["all", ""]
