"""The alerts, as the chart renders them and as the plain file has them, under the real promtool."""

import subprocess
from dataclasses import dataclass, field

import pytest
import yaml

from capz_bastion.install import release
from tests.support import tools
from tests.support.helm import Helm, only

pytestmark = pytest.mark.sandbox

HOME = "part-a"
# Each series has a sample a minute. These are two replicas with nothing wrong.
HEALTHY = {
    'leader{pod="a"}': "1x60",
    'leader{pod="b"}': "0x60",
    'grants{state="open"}': "3x60",
    'grants{state="overdue"}': "0x60",
    "clusters_ssh_open{}": "0x60",
    **{f'bastions{{state="{s}"}}': "2x60" for s in ("Ready", "Idle", "GoingIdle", "Suspended")},
    **{
        f'sets{{set="{s}",state="{s}"}}': "1x60"
        for s in ("Ready", "NoMatch", "RollingOut", "BastionsNotReady")
    },
    "azure_throttles_total{}": "7x60",
    'queue_depth{urgency="urgent"}': "0x60",
    'queue_depth{urgency="resync"}': "90x60",
}


@dataclass
class Trouble:
    series: str
    lasting: str
    # The same trouble, over before anybody should be called.
    passing: str
    fires_at: int
    severity: str = "warning"
    labels: dict = field(default_factory=dict)


TROUBLES = {
    "BastionControllerDown": Trouble('leader{pod="a"}', "1 stale", "0x3 1x60", 6, "critical"),
    "BastionGrantOverdue": Trouble('grants{state="overdue"}', "1x60", "1 1 0x60", 2, "critical"),
    "ClusterSSHOpen": Trouble("clusters_ssh_open{}", "1x60", "1x28 0x60", 30),
    "BastionNotReady": Trouble(
        'bastions{state="LoginFailed"}', "1x60", "1x28 stale", 30, labels={"state": "LoginFailed"}
    ),
    "BastionSetStuck": Trouble(
        'sets{set="prod",state="InvalidSpec"}',
        "1x60",
        "1x13 stale",
        15,
        labels={"set": "prod", "state": "InvalidSpec"},
    ),
    "BastionThrottledByAzure": Trouble("azure_throttles_total{}", "0+1x60", "0 50x60", 16),
    "BastionQueueBehind": Trouble('queue_depth{urgency="urgent"}', "4x60", "4x8 0x60", 10),
}


def promtool(*arguments):
    command = [tools.promtool(), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def series(samples, namespace=None):
    scraped = f'{{namespace="{namespace}",' if namespace else "{"
    return [
        {"series": f"capz_bastion_{name.replace('{', scraped)}", "values": values}
        for name, values in samples.items()
    ]


def nothing_fires(name, inputs):
    checks = [{"alertname": a, "eval_time": f"{m}m"} for a in TROUBLES for m in range(60)]
    return {"name": name, "input_series": inputs, "alert_rule_test": checks}


def cases(rules, namespace, beside=()):
    """For each alert: it fires on time and says what it should, and not for a passing trouble."""
    yield nothing_fires("healthy", [*series(HEALTHY, namespace), *beside])
    for alert, trouble in TROUBLES.items():
        passing, lasting = (
            [*series(HEALTHY | {trouble.series: samples}, namespace), *beside]
            for samples in (trouble.passing, trouble.lasting)
        )
        yield nothing_fires(f"{alert}, passing", passing)

        summary = rules[alert]["annotations"]["summary"]
        for label, value in trouble.labels.items():
            summary = summary.replace(f"{{{{ $labels.{label} }}}}", value)
        labels = {"severity": trouble.severity, **trouble.labels}
        labels |= {"namespace": namespace} if namespace else {}
        fired = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
        checks = [
            {"alertname": alert, "eval_time": f"{trouble.fires_at - 1}m"},
            {"alertname": alert, "eval_time": f"{trouble.fires_at}m", "exp_alerts": fired},
        ]
        yield {"name": alert, "input_series": lasting, "alert_rule_test": checks}


def check(spec, folder, tests):
    (folder / "rules.yaml").write_text(yaml.safe_dump(spec))
    assert f"{len(TROUBLES)} rules found" in promtool("check", "rules", folder / "rules.yaml")
    suite = {"rule_files": ["rules.yaml"], "tests": [{"interval": "1m", **t} for t in tests]}
    (folder / "tests.yaml").write_text(yaml.safe_dump(suite))
    promtool("test", "rules", folder / "tests.yaml")


def source_rules():
    [group] = release.alerts()["spec"]["groups"]
    rules = {rule["alert"]: rule for rule in group["rules"]}
    assert rules.keys() == TROUBLES.keys()
    return rules


@pytest.mark.parametrize("version", tools.HELMS)
def test_the_chart_has_the_alerts_of_the_plain_file(tmp_path, version):
    values = {"alerts": {"enabled": True, "labels": {"release": "prometheus"}}}
    rule = only("PrometheusRule", Helm(tmp_path, version).render(values))
    assert rule["spec"] == release.alerts()["spec"]
    assert rule["metadata"]["labels"]["release"] == "prometheus"


def test_each_alert_fires_for_a_lasting_trouble_and_for_no_other(tmp_path):
    check(release.alerts()["spec"], tmp_path, cases(source_rules(), None))


@pytest.mark.parametrize("part", [{"watchFilter": "a"}, {"watchNamespace": "a"}], ids=str)
def test_a_part_of_a_fleet_is_judged_by_its_own_controller_alone(tmp_path, part):
    objects = Helm(tmp_path).render(part | {"alerts": {"enabled": True}}, HOME)
    # The other part has a leader, and every other trouble.
    troubled = {t.series: t.lasting for t in TROUBLES.values()} | {'leader{pod="a"}': "1x60"}
    tests = cases(source_rules(), HOME, series(troubled, "part-b"))
    check(only("PrometheusRule", objects)["spec"], tmp_path, tests)
