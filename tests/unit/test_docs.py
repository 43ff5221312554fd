"""The manual stays complete: every reason has an entry, and every link leads somewhere."""

import ast
import re
from pathlib import Path

from capz_bastion.clients.azure import errors

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# The fake Azure and the stand-in speak with other programs' words.
IMITATIONS = (ROOT / "capz_bastion/sandbox/azure", ROOT / "capz_bastion/sandbox/standin")
# Calls that take a reason first.
CARRIERS = re.compile(
    r"\w*Error|Finding|Located|Waiting|Transient|Stale|Busy|Forbidden|NotFound|Refused|not_yet|warn|warning|failed|_note"
)
WORD = re.compile(r"[A-Z]+[a-z][A-Za-z0-9]*")


def words_in(node):
    """The reasons that an expression can stand for."""
    if isinstance(node, ast.IfExp):
        return words_in(node.body) | words_in(node.orelse)
    is_word = isinstance(node, ast.Constant) and WORD.fullmatch(str(node.value))
    return {node.value} if is_word else set()


def reasons_at(node):
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            given = [keyword.value for keyword in node.keywords if keyword.arg == "reason"]
            given += node.args[:1] if CARRIERS.fullmatch(name) else []
            return set().union(*map(words_in, given))
        case (
            ast.Assign(targets=[ast.Name(id="reason")])
            | ast.AnnAssign(target=ast.Name(id="reason"))
        ):
            return words_in(node.value)
    return set()


def reasons():
    found = {*errors._FIXES, *errors._WAITS}
    for path in (ROOT / "capz_bastion").rglob("*.py"):
        if not any(map(path.is_relative_to, IMITATIONS)):
            found = found.union(*map(reasons_at, ast.walk(ast.parse(path.read_text()))))
    return found


def test_every_reason_has_an_entry_and_every_entry_a_reason():
    rows = re.findall(
        r"^\| (`.+?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE
    )
    entries = [reason for cell in rows for reason in re.findall(r"`(\w+)`", cell)]
    assert len(entries) == len(set(entries))
    assert set(entries) == reasons()


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            linked |= {ROOT / target} if page.name == "README.md" else set()
    assert set(ROOT.glob("docs/*.md")) <= linked
