"""The warnings and notices of `plan`, and how `--strict` counts them."""

import pytest

from tests.support.flavors import UPSTREAM, flavor
from tests.support.plan import (
    CAPI,
    CAPZ,
    KEY,
    OFFICE,
    azure_cluster,
    dump,
    encoded,
    jump,
    manifest,
    plan,
    run,
)


@pytest.mark.skipif(UPSTREAM is None, reason="CAPZ's templates are not beside the repository")
def test_capzs_own_flavor_gets_the_warnings_about_its_defaults():
    objects = flavor("azure-bastion", cluster="demo", namespace="default", subscription_id="s")
    expected = {"SubnetTooSmall", "PortalOnly", "NeverRemovable", "NodesWithoutKey"}
    assert set(plan(*objects).warned) == expected
    assert len(plan(*objects).warnings("NodesWithoutKey")) == 2


@pytest.mark.parametrize(
    ("key", "users", "warned"),
    [("", [], True), (encoded(KEY), [], False), ("", [{"sshAuthorizedKeys": [KEY]}], False)],
)
def test_a_pool_needs_a_key_in_its_template_or_its_bootstrap_data(key, users, warned):
    machine = {
        "bootstrap": {"configRef": {"kind": "KubeadmConfig", "name": "pool"}},
        "infrastructureRef": {"kind": "AzureMachinePool", "name": "pool"},
    }
    result = plan(
        azure_cluster(jump()),
        manifest(CAPI, "MachinePool", "pool", clusterName="prod", template={"spec": machine}),
        manifest(CAPZ, "AzureMachinePool", "pool", template={"sshPublicKey": key}),
        manifest(f"bootstrap.{CAPI}", "KubeadmConfig", "pool", users=users),
    )
    assert ("NodesWithoutKey" in result.warned) == warned


@pytest.mark.parametrize(
    ("sources", "options", "status"),
    [
        ([OFFICE], ["--strict"], 0),
        (["*"], [], 0),
        (["*"], ["--strict"], 1),
        (["*"], ["--strict", "--ignore", "PortalOnly"], 1),
        (["*"], ["--strict", "--ignore", "PortalOnly,OpenToWorld"], 0),
    ],
)
def test_strict_fails_on_warnings_but_not_on_notices(sources, options, status):
    result = run("-", *options, stdin=dump(azure_cluster(jump(allowedCIDRs=sources))))
    assert result.status == status
    assert result.warnings("BlocksMove")[0]["level"] == "notice"
