"""The package uses only the public modules of its dependencies."""

import ast
import re
from pathlib import Path

import pytest

import capz_bastion

PRIVATE = re.compile(r"(^|\.)_(?!_\w+__(\.|$))")
# No underscore marks these, but lightkube neither exports nor documents them.
UNDOCUMENTED = ("lightkube.config.client_adapter", "lightkube.core")


def private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    foreign = (name for name in names if not name.startswith("capz_bastion."))
    return [name for name in foreign if PRIVATE.search(name) or name.startswith(UNDOCUMENTED)]


def test_no_module_imports_another_packages_private_module():
    paths = list(Path(capz_bastion.__file__).parent.rglob("*.py"))
    assert paths
    assert [(str(p), name) for p in paths for name in private_imports(p.read_text())] == []


@pytest.mark.parametrize(
    ("source", "is_private"),
    [
        ("from kopf._core.engines.peering import Identity", True),
        ("def f():\n    import azure.core._base", True),
        ("from kopf import _cogs", True),
        ("from lightkube.config import client_adapter", True),
        ("from __future__ import annotations", False),
        ("from azure.mgmt.network import __version__", False),
    ],
)
def test_the_scan_tells_private_from_public(source, is_private):
    assert bool(private_imports(source)) == is_private
