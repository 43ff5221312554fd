"""Programs written against the first release keep working, and nothing of ours relies on that.

Each runs in a process of its own, because using an old name changes our classes in place.
"""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_released_name_resolves_and_takes_its_old_arguments(tmp_path):
    wrong = "planning.plan\n  never_released\n  key_of(kind,resource_id,extra)\n  Step nothing\n"
    names = tmp_path / "names.txt"
    names.write_text((HERE / "released_names.txt").read_text() + wrong)

    assert python(HERE / "check_names.py", names).splitlines() == [
        "capz_bastion.planning.plan.never_released is missing",
        "capz_bastion.planning.plan.key_of(kind,resource_id,extra): too many positional arguments",
        "capz_bastion.planning.plan.Step.nothing is missing",
    ]


def test_an_old_program_prints_what_it_printed_with_the_first_release():
    assert python(HERE / "old_program.py") == (HERE / "old_program.txt").read_text()


def test_old_modules_can_be_patched_starred_and_unpickled():
    program = """
import pickle, pytest
from unittest.mock import patch
from capz_bastion.api.spec import *
from capz_bastion.planning.names import *
from capz_bastion.reconcile import executor

assert Union is BastionConfig and Owner is ClusterKey
assert pickle.loads(b"ccapz_bastion.planning.names\\nOwner\\n.") is ClusterKey
before = executor.pause_after
with patch("capz_bastion.reconcile.runner.pause_after", "patched"):
    assert executor.pause_after == "patched"
assert executor.pause_after is before
with pytest.MonkeyPatch.context() as monkeypatch:
    monkeypatch.setattr("capz_bastion.reconcile.runner.pause_after", "patched")
    assert executor.pause_after == "patched"
assert executor.pause_after is before
"""
    python("-c", program)


def test_the_proxy_command_in_a_saved_ssh_config_still_runs():
    def run(module):
        command = [sys.executable, "-P", "-m", module]
        done = subprocess.run(
            command, capture_output=True, text=True, env={"PATH": ""}, check=False
        )
        return done.returncode, done.stderr.splitlines()[-1]

    assert run("capz_bastion.access.relay") == run("capz_bastion.connect.relay")


def test_our_own_modules_use_no_old_name():
    program = """
import importlib, pkgutil, capz_bastion
for found in pkgutil.walk_packages(capz_bastion.__path__, "capz_bastion."):
    if "compat" not in found.name and not found.name.endswith("__main__"):
        importlib.import_module(found.name)
print(capz_bastion.compat.imports.active)
import capz_bastion.planning
print(capz_bastion.compat.imports.active)
"""
    assert python("-c", program).split() == ["False", "True"]
