"""`plan` says what the controller says: the same manifests go through both.

PLAN_SEEDS=1000 runs more of them than CI does.
"""

import os
import random

import pytest

from capz_bastion.preview import forecast
from capz_bastion.preview.report import PlanReport
from tests.support.plan import KEY, OFFICE, plan
from tests.support.shapes import PROVIDERS, Shape
from tests.support.site import spec_for

# Of the status, these say only that all is well, that something is under way, or "see Ready".
NO_NEWS = {"Ready", "Progressing", "WaitingForHosts", "NotObserved"}
# Advice for before the manifests are applied. No status has it.
ADVICE = {"Assumed", "BlocksMove", "NeverRemovable", "OnDemand"}
# Files can't tell that Azure will refuse CAPZ's request, or whether a vnet has a default way out.
ONLY_LIVE = {"HostFailed", "NoOutboundAccess"}
# Nor can they tell these of a network that CAPZ doesn't build.
ONLY_LIVE_IN_THEIR_NETWORK = {"Closed", "NoOtherWayIn", "NotRequested", "OpenToWorld"}

NETWORKS = [
    lambda shape: shape,
    lambda shape: shape.edge_zone(),
    lambda shape: shape.existing_vnet(),
    lambda shape: shape.managed_elsewhere(),
    lambda shape: shape.with_spec(networkSpec={"apiServerLB": {"type": "Internal"}}),
    lambda shape: shape.with_spec(networkSpec={"subnets": [{"name": "all", "role": "cluster"}]}),
    lambda shape: shape.rules((100, "Allow", "*", 22)),
    lambda shape: shape.rules((100, "Allow", "*", "20-30")),
    lambda shape: shape.rules((101, "Allow", "*", 443), (102, "Allow", "*", 22)),
    lambda shape: shape.rules((100, "Deny", OFFICE, 22)),
    lambda shape: shape.rules((500, "Deny", "*", 22)),
    lambda shape: shape.rules((100, "Allow", "AzureCloud", 22)),
    lambda shape: shape.rules((300, "Allow", "198.51.100.0/24", 22)),
]
NODES = [
    *[lambda shape: shape] * 4,
    lambda shape: shape.hosted(),
    lambda shape: shape.windows(),
    lambda shape: shape.windows([{"name": "capi", "sshAuthorizedKeys": [KEY]}]),
    *(lambda shape, kind=kind: shape.provider(kind) for kind in PROVIDERS),
]
IDENTITIES = [
    *[lambda shape: shape] * 20,
    lambda shape: shape.no_identity(),
    lambda shape: shape.identity(allowedNamespaces={"list": ["default"]}),
    lambda shape: shape.identity(allowedNamespaces={"list": ["other"]}),
    lambda shape: shape.identity(allowedNamespaces={}, type="UserAssignedIdentityCredential"),
]
SOURCES = [[OFFICE], [OFFICE], None, ["*"], [OFFICE, "2001:db8::/64"], ["2001:db8::/64"]]
STRATEGIES = [
    ("controlPlaneNode", {}),
    ("controlPlaneNode", {}),
    ("controlPlaneNode", {}),
    ("azureMachine", {}),
    ("azureMachine", {"sshPublicKeys": None}),
    ("azureMachine", {"publicIP": {"enabled": False}}),
    ("azureMachine", {"replicas": 0}),
    ("azureMachine", {"subnet": {"cidrBlocks": ["172.20.200.0/28"]}}),
    ("azureBastion", {}),
    ("azureBastion", {"sku": "Basic"}),
]
OPTIONS = [
    {},
    {},
    {},
    {"closePublicSSH": True},
    {"closePublicSSH": False},
    {"access": {"certificates": True}},
]
CAPZ_HOSTS = [{}, {"routeTable": {"name": "firewall"}}, {"cidrBlocks": ["10.255.255.224/27"]}]


def random_shape(seed):
    choose = random.Random(seed).choice
    shape = choose(IDENTITIES)(choose(NODES)(NETWORKS[seed % len(NETWORKS)](Shape())))
    if "vnet" not in shape.spec.get("networkSpec", {}) and choose(range(8)) == 0:
        return shape.capz_host(**choose(CAPZ_HOSTS))
    strategy, fields = choose(STRATEGIES)
    return shape.bastion(
        spec_for(strategy, allowedCIDRs=choose(SOURCES), **fields) | choose(OPTIONS)
    )


def reasons_in(report, *lists):
    return {found["reason"] for name in lists for found in report.get(name, ())} - NO_NEWS - ADVICE


def said_by_plan(bastion):
    return reasons_in(bastion, "warnings", "errors", "conditions")


def check_agreement(applied, shape):
    offline = plan(*shape.objects).bastion
    applied.start_from(shape.objects)
    if shape.get("Cluster")["spec"]["controlPlaneRef"]["kind"] in PROVIDERS:
        applied.run_control_plane()
    status = applied.status()
    controller = reasons_in(status, "conditions", "warnings")
    live = PlanReport([applied.plan()]).wire()["bastions"][0]
    unknowable = ONLY_LIVE
    if "vnet" in shape.spec.get("networkSpec", {}):
        unknowable = ONLY_LIVE | ONLY_LIVE_IN_THEIR_NETWORK

    for name, bastion, may_lack in (("offline", offline, unknowable), ("live", live, set())):
        said = said_by_plan(bastion)
        assert controller - said - may_lack == set(), f"the {name} plan is silent"
        # Without a login the controller gets no further. `plan` goes on to what it would say next.
        if not any("Identity" in reason for reason in controller):
            # Only `plan` reads which nodes trust the CA.
            assert said - controller - {"CANotTrusted"} == set(), f"the {name} plan says more"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAN_SEEDS", "78"))))
def test_plan_and_controller_give_the_same_reasons(applied, seed):
    check_agreement(applied, random_shape(seed))


def test_a_plan_that_ignores_its_own_steps_is_caught(applied, monkeypatch):
    monkeypatch.setattr(forecast, "_after_steps", lambda plan, inputs, observed: plan)
    with pytest.raises(AssertionError, match="the offline plan is silent"):
        check_agreement(applied, Shape().bastion(spec_for("controlPlaneNode")))
