"""What the real helm renders from the chart, and which values it refuses."""

import shutil
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app
from capz_bastion.install.manifests import APPROVER, AUDITOR, NAME, NAMESPACE, ON_CALL, VERSION
from tests.generated import ROOT
from tests.support import tools
from tests.support.helm import CHART, Helm, only, pod_of

pytestmark = pytest.mark.sandbox

HELM_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart")
KEEP = {"helm.sh/resource-policy": "keep"}


@pytest.fixture(params=tools.HELMS)
def helm(request, tmp_path):
    return Helm(tmp_path, request.param)


def printed(*flags):
    done = CliRunner().invoke(build_app(), ["manifests", *flags])
    assert done.exit_code == 0, done.output
    return by_name(yaml.load_all(done.stdout, yaml.CSafeLoader))


def by_name(objects):
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


def without_helms_marks(objects):
    for metadata in (obj["metadata"] for obj in objects):
        for label in HELM_LABELS:
            del metadata["labels"][label]
        if metadata.get("annotations") == KEEP:
            del metadata["annotations"]
        if not metadata["labels"]:
            del metadata["labels"]
    return by_name(objects)


def test_the_defaults_are_the_manifests_but_for_the_namespace_that_helm_creates(helm):
    wanted = printed()
    del wanted["Namespace", NAMESPACE]
    assert without_helms_marks(helm.render()) == wanted
    helm("lint", "--strict", CHART)


@pytest.mark.parametrize(
    ("namespace", "values", "flags"),
    [
        ("capz-system", {"image": "example.com/a:1"}, "--image=example.com/a:1"),
        ("a", {"watchNamespace": "a"}, "--watch-namespace=a"),
        ("a", {"watchNamespace": "b"}, "--watch-namespace=b"),
        ("a", {"watchFilter": "blue", "crds": False}, "--watch-filter=blue --skip-crds"),
        # YAML would read each of these as a number, a truth value or null.
        ("123", {"watchNamespace": "true", "image": "1.10"}, "--watch-namespace=true --image=1.10"),
        ("null", {"watchFilter": "0"}, "--watch-filter=0"),
    ],
)
def test_values_do_what_the_flags_of_manifests_do(helm, namespace, values, flags):
    rendered = without_helms_marks(helm.render(values, namespace))
    assert rendered == printed("-n", namespace, *flags.split())


def test_helm_is_told_to_keep_the_crds_and_the_policy_and_nothing_else(helm):
    objects = helm.render({"watchNamespace": "a", "crds": True})
    kept = [obj for obj in objects if obj["metadata"].get("annotations") == KEEP]
    assert by_name(kept).keys() == printed("--crds-only").keys()


@pytest.mark.parametrize("scope", [{}, {"watchNamespace": "a"}])
def test_the_roles_for_people_can_be_left_out(helm, scope):
    with_them, without = (helm.render(scope | {"rolesForPeople": on}) for on in (True, False))
    left_out = by_name(with_them).keys() - by_name(without).keys()
    assert {name for _, name in left_out} == {ON_CALL, APPROVER, AUDITOR}


def test_each_value_reaches_the_pod_as_it_was_written(helm):
    awkward = 'a: "b" # {{ .Release.Name }}\n---\n- <c> & é \\'
    spread = {"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    in_pod = {
        "imagePullSecrets": [{"name": "010"}],
        "priorityClassName": "no",
        "tolerations": [{"key": "a", "value": "true", "tolerationSeconds": 86_400_000}],
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
        "topologySpreadConstraints": [spread],
    }
    in_container = {
        "imagePullPolicy": "Always",
        "resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
    }
    others = {
        "replicas": 0,
        "nodeSelector": {"pool": "1e3"},
        "podLabels": {"team": "007"},
        "podAnnotations": {"note": awkward},
        "extraArgs": ["--verbose", "--context=a: {{ b }} #c"],
        "proxy": {"url": "http://[::1]:3128", "noProxy": [".example.com", "1.10"]},
        "ca": {"configMap": "1", "key": "on"},
    }

    objects = helm.render(in_pod | in_container | others)

    spec, pod = only("Deployment", objects)["spec"], pod_of(objects)
    [container] = pod["containers"]
    assert {key: pod[key] for key in in_pod} == in_pod
    assert {key: container[key] for key in in_container} == in_container
    assert spec["replicas"] == 0
    assert spec["template"]["metadata"] == {
        "labels": {"app.kubernetes.io/name": NAME, "team": "007"},
        "annotations": {"note": awkward},
    }
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "1e3"}
    assert container["args"][-2:] == others["extraArgs"]
    assert container["env"][:2] == [
        {"name": "HTTPS_PROXY", "value": "http://[::1]:3128"},
        {"name": "NO_PROXY", "value": ".example.com,1.10"},
    ]
    ca = {"name": "1", "items": [{"key": "on", "path": "ca.crt"}]}
    assert pod["volumes"][-1]["configMap"] == ca


def test_the_pod_monitor_finds_the_pods_and_their_metrics_port(helm):
    monitor = {"enabled": True, "labels": {"release": "1"}, "interval": "15s"}
    objects = helm.render({"podMonitor": monitor})

    found, template = only("PodMonitor", objects), only("Deployment", objects)["spec"]["template"]
    [container], [endpoint] = template["spec"]["containers"], found["spec"]["podMetricsEndpoints"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert f"--metrics-address=:{ports[endpoint['port']]}" in container["args"]
    assert found["spec"]["selector"] == {"matchLabels": template["metadata"]["labels"]}
    assert (found["metadata"]["labels"]["release"], endpoint["interval"]) == ("1", "15s")
    assert found["metadata"]["namespace"] == NAMESPACE


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 1}, "replicaCount"),
        ({"replicas": -1}, "replicas"),
        ({"replicas": "2"}, "replicas"),
        ({"replicas": None}, "replicas"),
        ({"image": ""}, "image"),
        ({"image": "a\nb: c"}, "image"),
        ({"resources": {"limit": {"cpu": 1}}}, "limit"),
        ({"resources": {"limits": {"memory": "1GB"}}}, "memory"),
        ({"nodeSelector": {"spot": True}}, "spot"),
        ({"tolerations": [{"effect": "Never"}]}, "effect"),
        ({"watchNamespace": "Team_A"}, "watchNamespace"),
        ({"watchFilter": 1}, "watchFilter"),
        ({"podLabels": {"app.kubernetes.io/name": "other"}}, "app.kubernetes.io/name"),
        ({"extraArgs": ["--namespace=a"]}, "extraArgs"),
        ({"crds": "false"}, "crds"),
        ({"proxy": {"url": "proxy:3128"}}, "url"),
        ({"proxy": {"url": "http://me:password@proxy"}}, "url"),
        ({"proxy": {"url": "http://proxy", "secret": "proxy"}}, "proxy"),
        ({"proxy": {"noProxy": ["10.0.0.0/8"]}}, "noProxy"),
        ({"ca": {"configmap": "a"}}, "configmap"),
        ({"podMonitor": {"interval": "30"}}, "interval"),
        ({"alerts": {"enabled": "no"}}, "enabled"),
    ],
    ids=str,
)
def test_an_unknown_or_bad_value_is_refused_by_name(helm, values, named):
    done = helm.attempt("template", NAME, CHART, values=values)
    assert (done.returncode, done.stdout) == (1, "")
    assert "schema" in done.stderr and named in done.stderr


def test_it_works_as_a_dependency_of_another_chart(helm, tmp_path):
    parent = tmp_path / "platform"
    shutil.copytree(CHART, parent / "charts" / NAME)
    (parent / "Chart.yaml").write_text("{apiVersion: v2, name: platform, version: 1.0.0}")
    objects = helm.render({"global": {"a": 1}, NAME: {"replicas": 3}}, chart=parent)
    assert only("Deployment", objects)["spec"]["replicas"] == 3


def test_the_release_holds_the_chart_with_its_image_as_the_default(helm, tmp_path):
    image, dist = "example.com/mine:1", tmp_path / "dist"
    release = [sys.executable, "-m", "capz_bastion.install.release", dist, "--image", image]
    subprocess.run(release, cwd=ROOT, check=True, capture_output=True)

    packaged = dist / f"{NAME}-{VERSION}.tgz"
    assert helm.render(chart=packaged) == helm.render({"image": image})
    assert "schema" in helm.attempt("template", packaged, values={"imag": "a"}).stderr
