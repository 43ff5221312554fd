"""What an answer to the picker means. The integration tests ask it in a real terminal."""

import io

import pytest
import typer

from capz_bastion.cli import picker
from capz_bastion.connect.targets import Target

NAMES = ("prod-md-0-15292", "prod-md-0-4e942", "prod-md-0-cadd6")


@pytest.fixture
def pick(monkeypatch):
    def pick(answer):
        monkeypatch.setattr(picker, "is_interactive", lambda: True)
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{answer}\n"))
        return picker.pick_target([Target(name, "") for name in NAMES], "md-0").name

    return pick


@pytest.mark.parametrize(
    ("answer", "name"),
    [("2", NAMES[1]), ("cadd", NAMES[2]), ("15292", NAMES[0]), ("942", NAMES[1])],
)
def test_a_row_or_a_part_of_one_name_selects_it(pick, answer, name):
    assert pick(answer) == name


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("6", "There is no row 6."),
        ("15", "There is no row 15."),
        ("md", "3 of these names have 'md' in them."),
        ("777", "None of these names have '777' in them."),
        ("", ""),
    ],
)
def test_any_other_answer_is_explained_and_asked_again(pick, capsys, answer, why):
    with pytest.raises(typer.Abort):
        pick(answer)

    _, between, _ = capsys.readouterr().err.split("Which one (1-3, or a part of its name)? ")
    assert between.strip() == why
