"""`clusterctl move` between two management clusters that share one Azure."""

from datetime import UTC, datetime, timedelta

import pytest

from capz_bastion.api import marks
from tests.e2e import workload
from tests.e2e.cluster_api import management_cluster
from tests.e2e.workload import names
from tests.support.lab import eventually
from tests.support.site import HOME, Site, spec_for

pytestmark = pytest.mark.e2e


@pytest.fixture
def target(lab, binaries, tmp_path):
    shared = {"azure": lab.sandbox.azure, "loop": lab.loop}
    with management_cluster(tmp_path / "target", binaries, **shared) as other:
        other.start_controller()
        yield other
        print(other.controller_log[-20_000:])
        assert "Traceback" not in other.controller_log


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr


def identities(status):
    return [(e["name"], e["address"], e["hostKey"]) for e in status["endpoints"]]


@pytest.mark.parametrize("written", ["as a Bastion", "on the AzureCluster"])
def test_a_suspended_bastion_moves_and_keeps_its_addresses_and_host_keys(
    site, target, clusterctl, written
):
    workload.start(site)
    write = site.write if written == "as a Bastion" else site.write_bastion_spec
    write(spec_for("azureMachine", replicas=2))
    before = identities(site.ready())
    site.condition("PublicSSHClosed", status="True")
    grant = {"clusterName": site.name, "cidrs": [f"{HOME}/32"], "reason": "a move"}
    expires = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    site.create("BastionGrant", "on-call", spec=grant | {"expiresAt": expires})
    eventually(lambda: workload.expect(site.get("BastionGrant", "on-call"), "Ready"))
    move = (
        *("move", "--namespace", site.namespace),
        *("--kubeconfig", site.lab.sandbox.kubeconfig),
        *("--to-kubeconfig", target.sandbox.kubeconfig),
    )

    refused = clusterctl(*move)
    assert refused.returncode == 1
    for machine in names(site.ours("Machine")):
        assert f"{machine} is still provisioning the node" in refused.stderr

    succeeds(site.lab.cli("suspend", site.name, "-n", site.namespace, "--wait"))
    assert site.all("Machine") == []
    writes, secrets = site.writes(), names(site.ours("Secret"))
    succeeds(clusterctl(*move))

    moved = Site(target, namespace=site.namespace, subscription=site.subscription)
    workload.report_control_plane(moved)
    for kind in ("Cluster", "Bastion", "BastionGrant", "MachineDeployment"):
        assert site.all(kind) == []
    assert names(moved.ours("Secret")) == secrets
    assert marks.SUSPENDED in moved.get("Bastion")["metadata"]["annotations"]
    moved.condition(reason="Suspended")
    moved.pass_again()
    assert moved.writes() == writes

    succeeds(target.cli("resume", site.name, "-n", site.namespace, "--wait"))
    assert identities(moved.ready()) == before
    eventually(lambda: workload.expect(moved.get("BastionGrant", "on-call"), "Ready"))

    # The new management cluster knows what is ours.
    if written == "as a Bastion":
        moved.remove()
    else:
        moved.write_bastion_spec({})
        moved.gone("Bastion")
    assert not [r["id"] for r in moved.resources() if marks.OWNER_TAG in (r.get("tags") or {})]
