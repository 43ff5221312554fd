"""`trust`'s patches, applied by the real kubectl and API server.

Set `CAPI_SOURCE` to Cluster API's source tree to run these on its real kubeadm CRDs.
"""

import os
import shlex
import subprocess
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from capz_bastion.model import node_trust
from tests.integration.test_flavors import flavor, only
from tests.support.lab import Lab
from tests.support.site import Site

CONFIGS = "kubeadmcontrolplanes,kubeadmconfigtemplates,kubeadmconfigs"


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    crds = None
    if source := os.environ.get("CAPI_SOURCE"):
        crds = tmp_path_factory.mktemp("crds")
        for path in Path(source).glob("*/kubeadm/config/crd/bases/*.yaml"):
            (crds / path.name).symlink_to(path)
    with Lab(tmp_path_factory.mktemp("trust"), capi=False, crds=crds) as lab:
        yield lab


@pytest.fixture
def site(shared_lab):
    return Site(shared_lab)


def without_trust():
    """Configs with both lists, with only `files`, and with neither."""
    objects = flavor("azure")
    only("KubeadmControlPlane", objects)["spec"]["kubeadmConfigSpec"]["preKubeadmCommands"] = ["a"]
    config = only("KubeadmConfigTemplate", objects) | {"kind": "KubeadmConfig"}
    pool = deepcopy(only("MachineDeployment", objects)) | {"kind": "MachinePool"}
    pool["spec"]["template"]["spec"]["bootstrap"]["configRef"]["kind"] = "KubeadmConfig"
    return [*objects, pool, config | {"spec": {"postKubeadmCommands": ["b"]}}]


def kubectl(site, *arguments, objects=()):
    done = site.lab.kubectl(*arguments, "-n", site.namespace, stdin=yaml.safe_dump_all(objects))
    assert done.returncode == 0, done.stderr
    return done.stdout


def specs_in(objects):
    return {
        "control plane": only("KubeadmControlPlane", objects)["spec"]["kubeadmConfigSpec"],
        "workers": only("KubeadmConfigTemplate", objects)["spec"]["template"]["spec"],
        "pool": only("KubeadmConfig", objects)["spec"],
    }


def live_specs(site):
    return specs_in(yaml.safe_load(kubectl(site, "get", CONFIGS, "-o", "yaml"))["items"])


def assert_only_the_patch_was_added(before, after):
    for name, spec in after.items():
        assert node_trust.trusted_secret(spec) == "demo-bastion-ca", name
        assert spec == before[name] | {
            "files": [*before[name].get("files", []), *node_trust.files("demo-bastion-ca")],
            "preKubeadmCommands": [node_trust.COMMAND, *before[name].get("preKubeadmCommands", [])],
        }


def commands(site):
    done = site.lab.cli("trust", "demo", "-n", site.namespace, "-o", "kubectl")
    assert done.returncode == 0, done.stderr
    return [shlex.split(line)[1:] for line in done.stdout.splitlines()]


def test_the_commands_add_the_patch_to_each_kind_and_keep_the_rest(site):
    kubectl(site, "apply", "-f", "-", objects=without_trust())
    before = live_specs(site)

    for words in commands(site):
        kubectl(site, *words)

    assert_only_the_patch_was_added(before, live_specs(site))
    assert commands(site) == []


def test_a_command_never_replaces_a_list_that_was_added_since_it_was_printed(site):
    kubectl(site, "apply", "-f", "-", objects=without_trust())
    *_, for_pool = commands(site)
    added = '{"spec": {"files": [{"path": "/etc/own", "content": "x"}]}}'
    kubectl(site, "patch", "kubeadmconfig/demo-md-0", "--type=merge", "-p", added)

    assert site.lab.kubectl(*for_pool).returncode == 1
    assert [file["path"] for file in live_specs(site)["pool"]["files"]] == ["/etc/own"]


def test_the_kustomize_component_does_the_same_to_files(site, tmp_path):
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(without_trust()))
    (tmp_path / "kustomization.yaml").write_text("resources: [cluster.yaml]\ncomponents: [trust]")
    offline = site.lab.env | {"KUBECONFIG": str(tmp_path / "none")}
    done = site.lab.cli("trust", "demo", tmp_path / "cluster.yaml", "-o", "kustomize", env=offline)
    (tmp_path / "trust").mkdir()
    (tmp_path / "trust/kustomization.yaml").write_text(done.stdout)

    command = [site.lab.sandbox.kubectl, "kustomize", tmp_path]
    built = subprocess.run(command, env=offline, capture_output=True, text=True, check=True).stdout

    objects = list(yaml.safe_load_all(built))
    assert_only_the_patch_was_added(specs_in(without_trust()), specs_in(objects))
    kubectl(site, "apply", "-f", "-", objects=objects)


@pytest.mark.parametrize("name", ["machine", "private"])
def test_a_flavors_patch_is_stored_whole(site, name):
    kubectl(site, "apply", "-f", "-", objects=flavor(name))
    assert commands(site) == []
