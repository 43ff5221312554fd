"""The stand-in builds what the real CAPZ does, so that `make test` meets the same faults."""

import json
import re

import pytest

from tests.capz import kubeadm
from tests.support.keys import KEY
from tests.support.lab import Lab, eventually
from tests.support.site import Site, spec_for

SUBNET = {"name": "AzureBastionSubnet", "role": "bastion", "cidrBlocks": ["10.255.0.0/26"]}
HOST = {"sku": "Standard", "enableTunneling": True, "subnet": SUBNET}
PRIVATE = {"apiServerLB": {"type": "Internal"}, "controlPlaneOutboundLB": {"frontendIPsCount": 1}}
# The AzureCluster's spec, and a Bastion's.
CASES = {
    "public": ({}, spec_for("azureMachine")),
    "private": ({"networkSpec": PRIVATE}, spec_for("azureMachine")),
    "host": ({"bastionSpec": {"azureBastion": HOST}}, None),
}
# What is random, or a hash of something that the two don't share.
GENERATED = (
    r"(?<=demo-control-plane|....demo-bastion-0)(-[0-9a-z]{5}|-0)+(?![0-9a-z])",
    r"(?<=capz-bastion_)[0-9a-f]{20}",
    r"(?<=demo-)[0-9a-f]{8}\b",
    r"test-[0-9a-f]{8}",
    r"198\.1[89]\.\d+\.\d+",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r'(?<="macAddress": ")[^"]+',
    r'(?<="timeCreated": ")[^"]+',
)


@pytest.fixture(scope="module")
def stand_in(provider, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("stand-in")) as lab:
        lab.start_controller()
        yield lab


def built(site):
    """Each value by its path, with lists of named things keyed by name."""
    azure_cluster = site.get("AzureCluster")
    found = {
        "azure": site.snapshot(),
        "spec": azure_cluster["spec"],
        "capz": {c["type"]: c["status"] for c in azure_cluster["status"]["conditions"]},
        "ours": {c["type"]: c["reason"] for c in site.get("Bastion")["status"]["conditions"]},
    }
    return dict(leaves(json.loads(re.sub("|".join(GENERATED), "", json.dumps(found)))))


def leaves(value, path=""):
    if isinstance(value, list):
        named = (isinstance(item, dict) and (item.get("name") or item.get("id")) for item in value)
        value = {name or index: value[index] for index, name in enumerate(named)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}/{key}")
    else:
        yield path, value


@pytest.mark.parametrize("case", CASES)
def test_both_leave_the_same_resources_spec_and_conditions(site, stand_in, case):
    spec, bastion = CASES[case]
    imitated = Site(stand_in).start(spec=spec, ssh_public_key=KEY)
    kubeadm.bring_up(site.start(spec=spec, ssh_public_key=KEY, wait=False))

    for each in (imitated, site):
        if bastion:
            each.write(bastion)
        each.ready()

    def are_equal():
        one, other = built(imitated).items(), built(site).items()
        assert len(other) > 200
        assert one == other, "\n".join(f"{pair} {pair in other=}" for pair in sorted(one ^ other))
        return True

    eventually(are_equal, 30)
