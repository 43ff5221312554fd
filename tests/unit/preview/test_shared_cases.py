"""The inputs from the field that lie beside the repository, each with its right result."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.plan import run

CASES = Path(__file__).parents[4] / "shared" / "cases"
# The reason that `plan` gives for each file, and the one in the controller's status.
RESULTS = {
    "edge-zone": ("BlocksMove", "Closed"),
    "existing-vnet-without-ranges": ("Assumed", "Closed"),
    "hosted-control-plane": ("NoControlPlane", "NoControlPlane"),
    "ipv6-source-ipv4-bastion": ("NoIPv6", "NoIPv6"),
    "no-identity": ("IdentityNotFound", "IdentityNotFound"),
    "no-priority-ahead-of-ssh": ("NoFreePriority", "NoFreePriority"),
    # CAPZ fills in a random key, after which nothing shows that there was none.
    "other-control-plane-provider": ("NodesWithoutKey", "WaitingForHosts"),
    "route-table-on-bastion-subnet": ("RouteTableNotAllowed", "RouteTableNotAllowed"),
    "windows-nodes-without-users": ("NodesWithoutKey", "NodesWithoutKey"),
}


@pytest.mark.skipif(not CASES.is_dir(), reason="../shared/cases is not beside the repository")
@pytest.mark.parametrize("name", RESULTS)
def test_each_case_has_its_right_result_offline_and_live(applied, name):
    path, (in_plan, in_status) = CASES / f"{name}.yaml", RESULTS[name]
    offline = run(path)
    status = applied.start_from(list(yaml.safe_load_all(path.read_text()))).status()

    assert in_plan in [*offline.warned, *(error["reason"] for error in offline.errors)]
    assert offline.status == (name == "hosted-control-plane")
    assert in_status in [found["reason"] for found in (*status["conditions"], *status["warnings"])]
    if name == "edge-zone":
        (live,) = (r for r in applied.azure.resources() if r["name"] == "rim-bastion-pip")
        for body in (offline.steps("PublicIP")[0]["body"], live):
            assert (body["extendedLocation"]["name"], body.get("zones")) == ("losangeles", None)
    if name in ("hosted-control-plane", "no-priority-ahead-of-ssh"):
        assert "close_deny" not in offline.output + json.dumps(applied.azure.resources())
