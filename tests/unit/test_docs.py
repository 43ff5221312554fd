"""The manual stays complete: every reason has an entry, and every link leads somewhere."""

import re
from pathlib import Path

from capz_bastion.reasons import Reason

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_every_reason_has_an_entry_and_every_entry_a_reason():
    rows = re.findall(
        r"^\| (`.+?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE
    )
    entries = [reason for cell in rows for reason in re.findall(r"`(\w+)`", cell)]
    assert sorted(entries) == sorted(Reason)


def test_every_reason_is_used():
    source = "".join(path.read_text() for path in (ROOT / "capz_bastion").rglob("*.py"))
    assert set(re.findall(r"\bReason\.([A-Z_\d]+)\b", source)) == set(Reason.__members__)


def test_a_reason_from_a_newer_controller_passes_through():
    assert f"{Reason('SomethingNew')}" == "SomethingNew"


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            linked |= {ROOT / target} if page.name == "README.md" else set()
    assert set(ROOT.glob("docs/*.md")) <= linked
