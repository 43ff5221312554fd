"""The CLI as people install it: by uv or pipx, outside the checkout, on each end of our Pythons."""

import json
import os
import shutil
import sys
import tomllib

import pytest

from capz_bastion.install import manifests
from capz_bastion.install.chart.package import ARCHIVE
from capz_bastion.sandbox.processes import Child
from tests.generated import ROOT
from tests.support import tools
from tests.support.lab import UNHURRIED
from tests.support.site import STRANGER, spec_for
from tests.support.tools import run

OLDEST, NEWEST = tools.PYTHONS
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# It imports every module of ours, as a Mac would but for the compiled code of others.
AS_ON_A_MAC = """
import importlib, os, pkgutil, select, signal, socket, sys, time
import ssl, sysconfig, urllib.request, uuid, capz_bastion  # They ask which system built Python.
sysconfig.get_config_vars()

for module, prefixes in (
    (os, ("eventfd", "memfd", "pidfd", "sched_getaff", "pipe2", "O_PATH", "O_TMPFILE", "unshare")),
    (select, ("epoll", "EPOLL")),
    (signal, ("SIGRT", "SIGPWR", "sigtimedwait", "sigwaitinfo", "pidfd")),
    (socket, ("SO_PEERCRED", "TCP_KEEPIDLE", "TCP_USER_TIMEOUT", "AF_NETLINK")),
    (time, ("CLOCK_BOOTTIME",)),
):
    for name in [name for name in vars(module) if name.startswith(prefixes)]:
        delattr(module, name)
sys.platform = "darwin"
for found in pkgutil.walk_packages(capz_bastion.__path__, "capz_bastion."):
    if not found.name.endswith("__main__"):
        print(importlib.import_module(found.name).__name__)
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository with the files of this checkout as they are now, and the wheel of it."""
    folder = tmp_path_factory.mktemp("sources")
    clone = folder / "capz-bastion"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *words, cwd=clone, env=env)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=clone)
    [wheel] = folder.glob("*.whl")
    # pipx takes no URL without a host.
    return {"wheel": wheel, "git": f"git+file://localhost{clone}", "clone": clone}


def install(installer, source, series, folder):
    """Returns the folder of its commands, and that of its environment."""
    env = os.environ | {
        "UV_TOOL_DIR": str(folder / "venvs"),
        "UV_TOOL_BIN_DIR": str(folder / "bin"),
        "UV_CACHE_DIR": str(tools.FOLDER / "uv-cache"),
        "UV_PYTHON_DOWNLOADS": "never",
        "PIPX_HOME": str(folder),
        "PIPX_BIN_DIR": str(folder / "bin"),
        "PIPX_MAN_DIR": str(folder / "man"),
        # So that a new release of a dependency fails no commit.
        "UV_CONSTRAINT": str(ROOT / "constraints.txt"),
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        # Compiling the Azure SDK would take most of the time. To pip, "0" means --no-compile.
        "PIP_COMPILE": "0",
    }
    words = ("tool", "install") if installer == "uv" else ("install",)
    python = tools.python(series)
    run(tools.installer(installer), *words, "--python", python, source, env=env, cwd=folder)
    return folder / "bin", folder / "venvs" / manifests.NAME


@pytest.mark.parametrize(
    ("installer", "source", "series"),
    [
        ("uv", "wheel", OLDEST),
        ("uv", "wheel", NEWEST),
        ("uv", "git", OLDEST),
        ("pipx", "git", NEWEST),
        ("uv", "clone", NEWEST),
    ],
)
def test_the_installed_commands_work(shared_lab, sources, tmp_path, installer, source, series):
    commands, venv = install(installer, sources[source], series, tmp_path)
    env = {"PATH": str(commands), "HOME": str(tmp_path), "KUBECONFIG": os.devnull}

    def output(*command):
        done = run(*command, env=env, cwd=tmp_path)
        assert done.stderr == ""
        return done.stdout

    assert output(venv / "bin/python", "-V").startswith(f"Python {series}.")
    assert manifests.VERSION in output("capz-bastion", "--version")
    printed = json.loads(output(shared_lab.sandbox.kubectl, "bastion", "manifests", "-o", "json"))
    assert printed["items"] == manifests.all_objects(manifests.Install())

    [example] = venv.glob(f"lib/python{series}/*/capz_bastion/_data/*/examples/azure-machine.yaml")
    [bastion] = json.loads(output("capz-bastion", "plan", "-o", "json", example))["bastions"]
    assert bastion["strategy"] == "azureMachine" and bastion["steps"]
    output(venv / "bin/python", "-m", "capz_bastion.install.release", "dist")
    assert (tmp_path / "dist" / ARCHIVE).is_file()
    assert list(tmp_path.glob("dist/*/*/cluster-template-*.yaml"))


def test_on_the_newest_python_it_builds_a_bastion_and_reports_it(lab, site, sources, tmp_path):
    commands, _ = install("uv", sources["wheel"], NEWEST, tmp_path)
    lab.stop_controller()
    command = [commands / "capz-bastion", "run", "--namespace", site.namespace, *UNHURRIED]
    controller = lab.run(Child.start(command, tmp_path / "log", env=lab.controller_env))
    try:
        site.start().converge(spec_for("azureMachine"))
    finally:
        lab.run(controller.stop())

    assert not site.admits(STRANGER)
    assert "Traceback" not in (tmp_path / "log").read_text()
    status = "status", "-n", site.namespace, "-o", "json"
    done = run(commands / "kubectl-bastion", *status, env=lab.env, cwd=tmp_path)
    assert (len(json.loads(done.stdout)["bastions"]), done.stderr) == (1, "")


@pytest.mark.sandbox
def test_every_module_imports_without_what_only_linux_has(sources, tmp_path):
    _, venv = install("uv", sources["wheel"], NEWEST, tmp_path)
    imported = run(venv / "bin/python", "-c", AS_ON_A_MAC, cwd=tmp_path).stdout.split()
    assert {"capz_bastion.cli.run", "capz_bastion.connect.local_grants"} <= set(imported)


@pytest.mark.sandbox
@pytest.mark.parametrize("series", tools.PYTHONS)
def test_every_dependency_has_a_wheel_for_a_mac(tmp_path, series):
    """So nobody needs a compiler."""
    command = [tools.installer("uv"), "pip", "compile", ROOT / "pyproject.toml"]
    command += ["--constraints", ROOT / "constraints.txt", "--only-binary", ":all:"]
    command += ["--python", tools.python(series), "--python-platform", "aarch64-apple-darwin"]
    env = os.environ | {"UV_CACHE_DIR": str(tools.FOLDER / "uv-cache")}
    assert "cryptography==" in run(*command, env=env, cwd=tmp_path).stdout


def test_the_tested_pythons_are_the_ends_of_those_that_we_name():
    prefix = "Programming Language :: Python :: "
    named = [c.removeprefix(prefix) for c in PROJECT["classifiers"] if c.startswith(prefix)]
    assert (named[0], named[-1], PROJECT["requires-python"]) == (OLDEST, NEWEST, f">={OLDEST}")
