"""The API server refuses an impossible range in any field, and locks out no stored object."""

from contextlib import contextmanager

import pytest

from capz_bastion.api import marks
from capz_bastion.api.ranges import MISTAKES
from capz_bastion.sandbox.standin.kinds import CRD
from capz_bastion.sandbox.standin.kube import KubeError
from tests.integration.lifecycle.test_size_limits import CRDS, spec_of
from tests.support.lab import eventually
from tests.support.people import in_minutes
from tests.support.site import HOME, OFFICE

KINDS = CRDS | {kind: f"{kind.lower()}s.{marks.GROUP}" for kind in ("BastionSet", "BastionGrant")}
TOO_LONG = "203.0.113.0/33"
IMPOSSIBLE = {
    **dict.fromkeys((TOO_LONG, " 10.0.0.0/100 ", "2001:db8::/129", "::/1000"), "at most /32"),
    **dict.fromkeys(("203.0.113.256", "300.0.0.0/8", " 10.1000.0.0/16"), "at most 255"),
}
POSSIBLE = [
    *(OFFICE, HOME, f" {HOME} ", "255.255.255.255/32", "0.0.0.0/0", "203.0.113.7/24", "*"),
    *("2001:db8::/128", "2001:db8::/33", "::ffff:1.2.3.4/128", "VirtualNetwork", "Sql.westus2"),
]


def specs(kind, ranges):
    """A spec for each field of the kind that holds ranges, with these in it."""
    if kind == "BastionGrant":
        return [{"clusterName": "demo", "cidrs": ranges, "expiresAt": in_minutes(60)}]
    rules = (
        [{"name": "a", "sources": [HOME, source]} for source in ranges],
        [{"name": "a", "source": source} for source in ranges],
        [{"name": "a", "source": HOME, "destination": to} for to in ranges],
    )
    ssh = [{"allowedCIDRs": ranges}, *({"securityGroup": {"ingressRules": r}} for r in rules)]
    subnet = {"subnet": {"cidrBlocks": ranges}}
    configs = [{name: fields} for name in ("azureMachine", "controlPlaneNode") for fields in ssh]
    configs += [
        {"azureMachine": subnet},
        {"azureMachine": {}, "access": {"grantableCIDRs": ranges}},
    ]
    if kind.startswith("Bastion"):
        configs += [{"azureBastion": subnet}, {"azureBastion": {"allowedCIDRs": ranges}}]
    if kind == "BastionSet":
        nowhere = {"namespaceSelector": {"matchLabels": {"no": "where"}}, "clusterSelector": {}}
        return [nowhere | {"template": {"spec": config}} for config in configs]
    return [spec_of(kind, config) for config in configs]


def send(site, kind, method, name, body=None, suffix=""):
    path = site.kind(kind).path(None if kind == "BastionSet" else site.namespace, name)
    return site.lab.run(site.lab.kube.request(method, path + suffix, body))


def create(site, kind, name, spec, suffix=""):
    return send(site, kind, "POST", "", site.kind(kind).manifest({"name": name}, spec=spec), suffix)


def refusal(site, kind, spec):
    try:
        create(site, kind, "new", spec, "?dryRun=All")
    except KubeError as error:
        return str(error)
    return ""


@contextmanager
def earlier_release(site, kind):
    def without_rules(node):
        if isinstance(node, dict):
            return {key: without_rules(value) for key, value in node.items()}
        if isinstance(node, list):
            ours = (
                r for r in node if isinstance(r, dict) and r.get("message") in MISTAKES.values()
            )
            return [] if any(ours) else list(map(without_rules, node))
        return node

    def install(spec, *, refuses):
        site.lab.run(site.lab.kube.request("PATCH", CRD.path("", KINDS[kind]), {"spec": spec}))
        eventually(lambda: bool(refusal(site, kind, specs(kind, [TOO_LONG])[0])) == refuses)

    current = site.lab.run(site.lab.kube.get(CRD, "", KINDS[kind]))["spec"]
    install(without_rules(current), refuses=False)
    try:
        yield
    finally:
        install(current, refuses=True)


@pytest.mark.parametrize("kind", KINDS)
def test_only_an_impossible_range_is_refused(site, kind):
    for text in POSSIBLE:
        assert {refusal(site, kind, spec) for spec in specs(kind, [text])} == {""}, text
    for text, said in IMPOSSIBLE.items():
        for spec in specs(kind, [OFFICE, text]):
            assert said in refusal(site, kind, spec), spec


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_one_blocks_no_write_but_another_of_its_kind(site, kind):
    site.lab.stop_controller()
    names = [f"{site.namespace}-{index}" for index in range(len(specs(kind, [])))]
    with earlier_release(site, kind):
        for name, spec in zip(names, specs(kind, [TOO_LONG, OFFICE]), strict=True):
            create(site, kind, name, spec)

    for index, name in enumerate(names):
        send(site, kind, "PATCH", name, {"metadata": {"finalizers": ["test.io/a"]}})
        if kind != "AzureClusterTemplate":
            status = {"ready": False} if kind == "AzureCluster" else {"observedGeneration": 1}
            assert (
                send(site, kind, "PATCH", name, {"status": status}, "/status")["status"] == status
            )
        send(site, kind, "PATCH", name, {"spec": specs(kind, [TOO_LONG])[index]})
        with pytest.raises(KubeError, match="at most /32"):
            send(site, kind, "PATCH", name, {"spec": specs(kind, [TOO_LONG, "::/129"])[index]})

        send(site, kind, "DELETE", name)
        send(site, kind, "PATCH", name, {"metadata": {"finalizers": None}})
        with pytest.raises(KubeError, match=r"^404"):
            send(site, kind, "GET", name)
