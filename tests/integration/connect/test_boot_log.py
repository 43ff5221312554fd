"""`boot-log`, with the on-call role and an Azure login, on a cluster that has no bastion."""

import pytest

from tests.integration.connect.support import OnCallUser, by_role, refusal

LOG = (
    b"\x1b[2J\x1b]0;title\x07[\x1b[0;32m  OK  \x1b[0m] Started\r\n"
    b"kubeadm join with abcdef.01234567\x1b[0m89abcdef\r\n"
    b"error execution phase preflight\r\n"
)


@pytest.fixture
def on_call(site, tmp_path):
    with OnCallUser(site, tmp_path) as on_call:
        login = {"TENANT_ID": "tenant", "CLIENT_ID": site.namespace, "CLIENT_SECRET": "x"}
        on_call.env |= {f"AZURE_{name}": value for name, value in login.items()}
        yield on_call


def test_the_log_is_printed_plain_masked_and_cut_as_asked(site, on_call):
    site.start(workers=1)
    worker = by_role(on_call)["worker"]
    assert on_call.cli("boot-log", "control-plane").stdout.endswith(" login: \n")

    site.lab.sandbox.azure.set_boot_log(worker["resourceID"], LOG)
    lines = [
        "[  OK  ] Started",
        "kubeadm join with abcdef.[masked]",
        "error execution phase preflight",
    ]
    whole = on_call.cli("boot-log", worker["address"])
    assert (whole.returncode, whole.stdout.splitlines(), whole.stderr) == (0, lines, "")
    assert on_call.cli("boot-log", "demo-md", "--tail", 2).stdout.splitlines() == lines[1:]
    cut = on_call.cli("boot-log", "demo-md", "--limit-bytes", 50)
    assert cut.stdout.splitlines() == lines[2:]
    assert f"The first {LOG.index(b'error')} bytes are left out" in cut.stderr

    site.lab.fake("PUT", f"principals/{site.namespace}", {"actions": ["*/read"]})
    assert "retrieveBootDiagnosticsData/action" in refusal(on_call.cli("boot-log", "demo-md"))
    as_cluster = ("boot-log", "demo", "demo-md", "-n", site.namespace, "--use-cluster-identity")
    assert site.lab.cli(*as_cluster).stdout == whole.stdout


def test_a_template_that_disables_diagnostics_is_named(site, on_call):
    manifests = site.manifests(workers=1)
    for template in (m for m in manifests if m["kind"] == "AzureMachineTemplate"):
        disabled = {"boot": {"storageAccountType": "Disabled"}}
        template["spec"]["template"]["spec"]["diagnostics"] = disabled
    site.start(manifests)
    said = refusal(on_call.cli("boot-log", "demo-md"))
    assert "NoBootLog" in said and "spec.diagnostics.boot.storageAccountType" in said
