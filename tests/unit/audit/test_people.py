"""Who holds access, and which running nodes trust the CA."""

import csv
import io
from datetime import UTC, datetime

from capz_bastion.api import marks
from capz_bastion.api.grant import BastionGrant
from capz_bastion.audit.formats import as_csv
from capz_bastion.audit.report import AuditReport, ClusterAudit, PeopleAudit
from capz_bastion.clients.kube.client import Forbidden
from capz_bastion.clients.kube.object_index import NODE_KINDS, LiveNodeObjects, ObjectIndex
from capz_bastion.model.capi import Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.holders import holders_among
from capz_bastion.model.node_groups import node_groups
from tests.support.nodes import BOOTSTRAP, TRUSTING, deployment, pool
from tests.support.plan import CAPI, manifest

OWNER, NOW = ClusterKey("", "prod"), datetime(2030, 1, 1, 12, tzinfo=UTC)


def machine(name, config, **labels):
    reference = {"configRef": {"kind": "KubeadmConfig", "name": name}}
    found = manifest(CAPI, "Machine", name, clusterName="prod", bootstrap=reference)
    found["metadata"]["labels"] = labels
    return [
        found,
        *([] if config is None else [manifest(BOOTSTRAP, "KubeadmConfig", name, **config)]),
    ]


async def groups_of(*objects, forbidden=()):
    class Kube:
        async def list(self, kind, namespace):
            if kind.name in forbidden:
                raise Forbidden("KubernetesForbidden", "no")
            return [obj for obj in objects if obj["kind"] == kind.name]

    index = ObjectIndex()
    await index.read(Kube(), NODE_KINDS.values(), None)
    return {str(g): g for g in node_groups(OWNER, Cluster(), LiveNodeObjects(index, OWNER))}


def states(group):
    return {name: trust.state for name, trust in group.machines.items()}


async def test_a_running_node_goes_by_its_own_config_and_not_by_its_groups():
    in_md = {marks.DEPLOYMENT_NAME: "md"}
    groups = await groups_of(
        *deployment(TRUSTING),
        *machine("new", TRUSTING, **in_md),
        *machine("old", {}, **in_md),
        *machine("lost", None, **in_md),
        *pool(TRUSTING),
        *machine("instance", None, **{"cluster.x-k8s.io/pool-name": "pool"}),
        *machine("alone", TRUSTING),
        *machine("jump", None, **{marks.OWNER_LABEL: "prod"}),
    )
    assert {name: states(group) for name, group in groups.items()} == {
        "MachineDeployment md": {"new": "trusted", "old": "untrusted", "lost": "unknown"},
        "MachinePool pool": {"instance": "unknown"},
        "Machine alone": {"alone": "trusted"},
    }
    assert "such as old" in groups["MachineDeployment md"].distrust().cause
    assert groups["MachinePool pool"].distrust() is None


async def test_what_may_not_be_read_is_unknown_and_says_so():
    objects = *deployment({}), *machine("node", {}, **{marks.DEPLOYMENT_NAME: "md"})
    groups = await groups_of(*objects, forbidden=("MachineDeployment", "KubeadmConfig"))
    group = groups["MachineDeployment md"]
    assert (group.new_nodes.state, states(group)) == ("unknown", {"node": "unknown"})
    assert group.machines["node"].evidence == "you may not list KubeadmConfigs"
    assert group.distrust() is None


def grant(name, user="alice", **status):
    spec = {"user": user, "expiresAt": "2030-01-01T13:00:00Z"}
    return BastionGrant(metadata={"name": name}, spec=spec, status=status)


def test_a_grant_that_has_ended_is_held_until_its_last_certificate_does():
    grants = [
        grant("open", policyVersion="1"),
        grant("revoked", certificateExpiresAt="2030-01-01T12:03:00Z"),
        grant("over", certificateExpiresAt="2030-01-01T11:59:00Z"),
        grant("pending"),
    ]
    assert [(h.who, h.state, h.expires_at) for h in holders_among(grants, {"open"}, NOW)] == [
        ("alice", "open", "2030-01-01T13:00:00Z"),
        ("alice (unverified)", "ending", "2030-01-01T12:03:00Z"),
    ]


def test_a_holders_name_is_no_formula_and_no_row_of_its_own():
    people = PeopleAudit(holders=holders_among([grant("g", "=1+1\nx")], {"g"}, NOW))
    text = as_csv(AuditReport([ClusterAudit(OWNER, people=people)]))
    _, row = csv.DictReader(io.StringIO(text))
    assert row["detail"].startswith("'=1+1") and len(text.splitlines()) == 3
