"""What the image holds, and its command line."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from capz_bastion.install import manifests
from tests.image.build import PIP_CA, PIP_CONFIG, pip_settings
from tests.support import debian

IMPORT_EVERYTHING = """
import importlib, pkgutil, capz_bastion
for module in pkgutil.walk_packages(capz_bastion.__path__, "capz_bastion."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def test_it_holds_no_sandbox_no_sources_and_no_test_tools(image):
    (packages,) = image.root.glob("opt/capz-bastion/lib/*/site-packages")
    assert (packages / "capz_bastion/controller").is_dir()
    for name in ("capz_bastion/sandbox", "rattler", "pytest", "hatchling", "pip", "tests"):
        assert not (packages / name).exists()
    assert not (image.root / "src").exists()


def test_it_holds_none_of_this_machines_settings(image):
    for path in ("root/.cache", "etc/apt/sources.list"):
        assert not (image.root / path).exists()
    # buildah leaves an empty file where it mounted one.
    for path in (PIP_CONFIG, PIP_CA):
        assert not any(file.read_bytes() for file in image.root.glob(path.lstrip("/")))
    names = {entry.partition("=")[0] for entry in image.config["Env"]}
    assert names == {"PATH", "PYTHONUNBUFFERED"}
    settings = pip_settings()
    for value in (urlsplit(debian.mirror()).hostname, *settings.values()):
        assert value not in json.dumps(image.metadata)

    # It trusts the base's own authorities, which Azure needs, and none that only we trust.
    debians = image.root.glob("usr/share/ca-certificates/mozilla/*.crt")
    trusted = certificates_in(image.root / "etc/ssl/certs/ca-certificates.crt")
    assert trusted
    assert trusted <= set().union(*map(certificates_in, debians))


def certificates_in(file):
    found = re.findall(r"BEGIN CERTIFICATE-+([^-]+)", Path(file).read_text())
    return {"".join(text.split()) for text in found}


def test_every_module_imports_and_none_has_to_be_compiled(run_in_pod):
    status, output = run_in_pod("python3", "-v", "-c", IMPORT_EVERYTHING)
    assert status == 0, output[-3000:]
    loaded = re.findall(r"^# code object from '?([^'\n]+)", output, re.MULTILINE)
    assert any("/capz_bastion/controller/" in path for path in loaded)
    assert [path for path in loaded if not path.endswith(".pyc")] == []


@pytest.mark.parametrize("command", ["demo", "sandbox install", "sandbox up --dir /tmp/sandbox"])
def test_a_command_that_needs_the_sandbox_says_so(run_in_pod, command):
    status, output = run_in_pod("capz-bastion", *command.split())
    assert status == 1
    assert output.startswith("error: SandboxExtraMissing: ")


def test_the_entrypoint_is_the_command_line(start_pod):
    pod = start_pod(command=None, args=["--help"])
    assert pod.wait() == 0
    assert "ssh-config" in pod.log


def test_it_prints_the_same_manifests_as_the_checkout(run_in_pod):
    status, output = run_in_pod("capz-bastion", "manifests")
    assert status == 0, output
    expected = manifests.as_yaml(manifests.all_objects(manifests.Install()))
    assert list(yaml.safe_load_all(output)) == list(yaml.safe_load_all(expected))


def test_it_plans_a_file(run_in_pod, image):
    (example,) = image.root.glob("opt/**/_data/templates/examples/azure-machine.yaml")
    status, output = run_in_pod("capz-bastion", "plan", f"/{example.relative_to(image.root)}")
    assert status == 0, output
    assert "MachineDeployment" in output
