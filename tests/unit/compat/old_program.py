"""A program written against the first release. It calls what `compat/table.py` adapts.

old_program.txt is what it printed with that release.
"""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from typing import get_args

import yaml

from capz_bastion.api import marks, meta
from capz_bastion.api.base import dig
from capz_bastion.api.parse import parse, union_of
from capz_bastion.api.record import Claim, Part, Record
from capz_bastion.api.spec import Union
from capz_bastion.api.status import Endpoint
from capz_bastion.cli.plan.edits import Edited
from capz_bastion.errors import SpecError
from capz_bastion.inspection.audit.machines import provider_id
from capz_bastion.inspection.audit.objects import owner_of_cluster
from capz_bastion.inspection.doctor.hosts import is_private
from capz_bastion.inspection.doctor.survey import Place
from capz_bastion.planning import (
    azure_bastion,
    azure_machine,
    bootstrap,
    control_plane,
    exposure,
    grants,
    machine_ref,
    machines,
    passage,
    public_ips,
    public_ssh,
    removal,
    replicas,
    resources,
    rules,
    sizes,
    subnets,
    trio,
)
from capz_bastion.planning.addresses import AddressSet
from capz_bastion.planning.assumed import Assumptions, as_built
from capz_bastion.planning.checks import move_warnings
from capz_bastion.planning.cluster import Cluster
from capz_bastion.planning.draft import Build, Draft
from capz_bastion.planning.firewall import Firewall
from capz_bastion.planning.names import Owner
from capz_bastion.planning.plan import Judgement, Step
from capz_bastion.planning.planner import plan_removal
from capz_bastion.planning.subject import Grant, Subject
from capz_bastion.planning.world import Resource, World
from capz_bastion.reconcile import events, scene, source, status, subject, suspension
from capz_bastion.reconcile.bastion import BastionPass
from capz_bastion.reconcile.grants import Grants
from capz_bastion.reconcile.identity import access_of
from capz_bastion.reconcile.reconciler import shard_of
from capz_bastion.reconcile.runner import Lanes, Runner

NOW, OWNER = datetime(2026, 1, 1, tzinfo=UTC), Owner("default", "prod")
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4"
GRANT = Grant("oncall", AddressSet.of(["203.0.113.7/32"]), NOW + timedelta(hours=1))
AZURE_CLUSTER, _ = as_built(
    {
        "kind": "AzureCluster",
        "metadata": {"name": "prod", "namespace": "default"},
        "spec": {
            "location": "eastus",
            "subscriptionID": "sub",
            "identityRef": {"name": "ops"},
            "bastionSpec": {"controlPlaneNode": {}},
        },
    }
)


def show(label, *values):
    print(yaml.safe_dump({label: list(values)}, default_flow_style=None, width=100), end="")


def with_build(union, function):
    spec = parse(Union, union, "spec")
    about = Subject(OWNER, spec, Cluster.of(AZURE_CLUSTER), NOW, False, Record(), (GRANT,))
    assumed = Assumptions(about, AZURE_CLUSTER, lambda kind, name: None)
    return assumed.decide(lambda world: function(Build(subject=about, world=world), spec))


def steps_of(build):
    return [
        f"{s.action} {s.name} for {s.part} in {s.lane.split('/')[-1]}{' later' * bool(s.waits)}"
        for s in build.ordered_steps()
    ]


def whole_plan(way_in):
    def plan(build, spec):
        way, firewall = way_in(build, spec), Firewall(build=build)
        closing = public_ssh.closing_gate(build, way)
        firewall.gates.extend([*way.gates, *filter(None, [closing])])
        build.world.checkpoint()
        firewall.write()
        passage.warn_of_blocked_sources(firewall=firewall, way=way)
        verdicts = (
            passage.judge_grant(firewall, way, GRANT),
            public_ssh.judge_public_ssh(firewall, closing),
        )
        flows = [len(found) for gate in way.gates for found in firewall.flows(gate)]
        reasons = [verdict.finding.reason for verdict in verdicts]
        return way.part, way.lets_anyone_in([GRANT]), reasons, flows, steps_of(build)

    return plan


def parts(build, spec):
    machine = {"metadata": {"name": "vm"}, "spec": {}}
    ip = public_ips.hold_public_ip(build, spec.azure_machine.public_ip, "pip", "jump", index=1)
    step = Step("update", "NetworkInterface", machines.nic_id(build, machine), "jump", "")
    public_ips.attach(build, replace(step, waits="a VM"), ip, runs=True)
    sizes.check_zones(build, ["1"], ["1", "2"], "eastus")
    replica = replicas.Replica.observe(build, build.owner.replica(0), ip)
    settings = trio.deployment_settings(build.subject, spec.azure_machine, "md", None)
    return [
        dig(control_plane.control_plane_subnet(build), "name"),
        bootstrap.control_plane_key(build),
        machines.power_state(build, machine),
        list(sizes.look_up(build, "Standard_B2s").zones),
        subnets.neighbours_of(build, "prod-node-subnet"),
        replica.trouble(build).reason,
        replicas.replace_if_failed(build, replica),
        settings["spec"]["replicas"],
        build.our_objects("Machine"),
        public_ssh.keep_closed(build, is_missing=True).holds,
        steps_of(build),
    ]


def planner():
    jump, ref = {"azureMachine": {"sshPublicKeys": [KEY]}}, {"machineRef": {"name": "vm"}}
    for union, way_in in (
        (jump, lambda b, s: azure_machine.plan_azure_machine(b, s.azure_machine)),
        ({"azureMachine": ref}, lambda b, s: azure_machine.plan_azure_machine(b, s.azure_machine)),
        (
            {"azureMachine": ref},
            lambda b, s: machine_ref.plan_machine_ref(b, s.azure_machine, "vm"),
        ),
        ({"azureBastion": {}}, lambda b, s: azure_bastion.plan_azure_bastion(b, s.azure_bastion)),
        (
            {"controlPlaneNode": {}},
            lambda b, s: control_plane.plan_control_plane(b, s.control_plane_node),
        ),
    ):
        show("plan", *with_build(union, whole_plan(way_in)))
    show("parts", *with_build(jump, parts))

    request = subnets.SubnetRequest("jump", "s", True, [], 28, 29, False, None, "nsg", "f")
    try:
        space = AddressSet.of(["10.0.0.0/8"])
        subnets.check_range(
            request, ip_network("10.1.0.0/28"), "f", space, {"n": ["10.1.0.0/16"]}, None
        )
    except SpecError as error:
        show("range", error.reason)


def azure_resources():
    nsg_id = Cluster.of(AZURE_CLUSTER).group.network("networkSecurityGroups", "nsg")
    ((label, body),) = grants.grant_rule(GRANT, 22).bodies()
    rule = {"name": OWNER.rule("jump", label), "properties": body | {"priority": 100}}
    nsg = {"tags": {marks.OWNER_TAG: "x"}, "properties": {"securityRules": [rule]}}
    config = {"properties": {"privateIPAddress": "10.0.0.4", "subnet": {"id": "subnet"}}}
    nic = {"properties": {"ipConfigurations": [config], "provisioningState": "Updating"}}
    show(
        "rule", grants.is_grant_rule(rule), exposure.priority_of(rule), str(grants.expiry_of(rule))
    )
    show("rule", exposure.has(rule, "access", "allow"), rules.meaning(rule) == rules.meaning({}))
    show("rule", resources.values(rule, "sourceAddressPrefix", "sourceAddressPrefixes"))
    show("nsg", resources.child(nsg, "securityRules", rule["name"].upper()) == rule)
    show(
        "nsg", resources.children(None, "subnets"), resources.owner_of(nsg), resources.tag(nsg, "a")
    )
    show(
        "nic", resources.link(resources.primary_config(nic), "subnet"), resources.primary_config({})
    )
    show(
        "nic", resources.private_addresses(nic), resources.is_busy(nic), resources.is_settled(None)
    )

    claim = Claim(kind="SecurityRule", id=nsg_id, part="jump", holds="rules")
    record, world = Record(claims=[claim]), World({Resource(nsg_id): nsg})
    changed = claim.model_copy(update={"part": "hub", "holds": "whole"})
    show("copy", list(record.model_copy(update={"claims": []}).claims), changed.part, changed.holds)
    show("parts", *get_args(Part))
    draft = Draft(owner=OWNER, record=record, world=world)
    show("draft", removal.sound_claims(draft) == [claim], dict(removal.our_rules(draft, claim)))
    plan = plan_removal(OWNER, record=record, world=world, cluster_is_going=False)
    show("removal", [step.action for step in plan.steps], [claim.part for claim in plan.claims])
    deployment = {"spec": {"template": {"spec": {"infrastructureRef": {"name": "t"}}}}}
    show("trio", trio.Revision.of_deployment(deployment) == trio.Revision.of(None, "t"))


class Kube:
    """Has no objects, and answers a write with what it was sent."""

    async def get(self, *_, **__):
        return None

    async def list(self, *_, **__):
        return []

    async def create(self, _, body):
        return body


async def reconciler():
    metadata = {"name": "b", "namespace": "default", "uid": "u", "generation": 3}
    metadata |= {"creationTimestamp": "2026-01-01T00:00:00Z"}
    spec = {"clusterName": "prod", "controlPlaneNode": {}}
    bastion = {"metadata": metadata | {"annotations": {marks.PAUSED: ""}}, "spec": spec}
    cluster = {"apiVersion": "g/v1", "kind": "Cluster", "metadata": {"name": "prod"}}
    bastion |= {"apiVersion": marks.API_VERSION, "kind": "Bastion"}
    show("meta", meta.name_of(obj=bastion), meta.labels_of(None), meta.reference_to(cluster))
    owned = {"metadata": {"ownerReferences": [{"kind": "Cluster", "name": "prod"}]}}
    show("meta", meta.owner_name(kind="Cluster", obj=owned))
    show("meta", scene.is_paused(bastion), scene.is_copy(bastion), suspension.is_suspended(bastion))
    show(
        "access", access_of(AZURE_CLUSTER).wire(), shard_of(AZURE_CLUSTER), union_of(AZURE_CLUSTER)
    )

    empty = await scene.Scene.read(Kube(), OWNER)
    show("empty", empty.way_in, await source.sync_copy(Kube(), empty))
    found = scene.Scene(OWNER, cluster, AZURE_CLUSTER, [bastion], [])
    about = subject.subject_of(found, bastion, spec, record=Record(), grants=(), now=NOW)
    show("scene", found.holder == bastion, subject.require_clusters(found)[0], about.member_path)

    open_grants = Grants(Kube(), found, NOW)
    await open_grants.hold()
    runner = Runner(lanes=Lanes(), wake=print)
    one = BastionPass(Kube(), None, found, open_grants, runner, bastion, NOW, frozenset())
    report = await one.run(None)
    await open_grants.report([(report, runner.failure)])
    show("pass", one.is_rival, report.complete, report.removing, list(report.plan.steps))
    show("grants", open_grants.active, open_grants.objects, open_grants.has_ended({"name": "r"}))

    failed = status.Report(SpecError("InvalidValue", "no"))
    after = bastion | {"status": status.status_of(bastion, failed, runner.failure, NOW)}
    show("status", meta.condition_of(after, "Ready"), list(events.news(bastion, after)))
    verdict = Judgement(False, failed.error.findings[0])
    show("status", status.condition(after, "Ready", verdict, NOW + timedelta(days=1)))


def commands():
    nic = {"properties": {"ipConfigurations": [{"properties": {"privateIPAddress": "10.0.0.4"}}]}}
    place = Place("vm", AddressSet(), {}, {}, nic)
    show("doctor", is_private(Endpoint(name="vm", address="10.0.0.4", port=22, ready=True), place))
    machine = {"spec": {"providerID": "azure:///subscriptions/sub/resourceGroups/prod"}}
    show("audit", provider_id(machine), str(owner_of_cluster(AZURE_CLUSTER)))
    edited = Edited(scene.Scene(OWNER, None, None, [], []), None, {}, False, ["warning"])
    show("edits", edited.drops_copy, edited.warnings, edited.site)
    warnings = with_build({"azureMachine": {}}, lambda build, _: move_warnings(build.subject))
    show("move", *(warning.reason for warning in warnings))


planner()
commands()
azure_resources()
asyncio.run(reconciler())
