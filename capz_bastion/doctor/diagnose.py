"""Running all checks. One that fails doesn't stop the others."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.status import Endpoint
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.cluster_objects import read_cluster_objects
from capz_bastion.clients.kube.kinds import BASTION, CLUSTER
from capz_bastion.clients.kube.object_index import read_node_objects
from capz_bastion.connect.endpoints import ClusterAccess, access_rules
from capz_bastion.connect.lookup import not_found
from capz_bastion.connect.targets import Target, choose_target, read_targets
from capz_bastion.doctor import idle, install, sets
from capz_bastion.doctor.commands import FixCommands, az
from capz_bastion.doctor.conditions import check_conditions
from capz_bastion.doctor.controller import check_controller
from capz_bastion.doctor.grants import check_grants, read_person
from capz_bastion.doctor.identity import check_identity
from capz_bastion.doctor.inputs import PathInput, Person, UnvalidatedSpec
from capz_bastion.doctor.keys import Keyring
from capz_bastion.doctor.machines import check_machines
from capz_bastion.doctor.path import check_path, endpoints_for
from capz_bastion.doctor.policy import check_policy
from capz_bastion.doctor.probe import probe_ssh
from capz_bastion.doctor.report import Check, DoctorReport, Hop
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.node_groups import node_groups
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.reader import LiveReader


@dataclass(frozen=True)
class DoctorOptions:
    namespace: str
    cluster: str | None = None
    target: str | None = None
    source: str = ""
    keyring: Keyring = field(default_factory=Keyring)
    probe: bool = False
    controller_namespace: str | None = None
    fixes: FixCommands = field(default_factory=FixCommands)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    # Finds the machine that `target` names.
    choose: Callable[[Sequence[Target], str], Target] = choose_target


async def diagnose(live: LiveReader, options: DoctorOptions) -> DoctorReport:
    kube, fixes = live.kube, options.fixes
    checks = [await install.check_crds(kube, options.namespace, fixes)]
    if checks[0].mark == "failed":
        return DoctorReport.of(checks)
    clusters = await _read_clusters(kube, options.namespace, options.cluster)
    installed = await install.find_install(kube, options.namespace, options.controller_namespace)
    checks += await asyncio.gather(
        install.check_records(kube, options.namespace, fixes),
        install.check_extension(kube, [b for c in clusters for b in c.bastions], fixes),
        install.check_permissions(kube, installed, fixes),
        # Sets are cluster-scoped, so a namespaced install doesn't serve them.
        *(() if installed.watch_namespace else [sets.check_set_crd(kube, fixes)]),
        check_policy(kube, installed, clusters, fixes, options.now),
        check_controller(kube, installed, clusters, fixes, options.now),
        *(
            check_identity(live, c.azure_cluster, fixes, run_command=_uses_run_command(c))
            for c in clusters
            if c.azure_cluster
        ),
    )
    if options.cluster:
        objects, path = clusters[0], []
        targets = await _read_targets(kube, objects, options)
        target = options.choose(targets, options.target) if options.target else None
        if bastion := objects.serving:
            person = await read_person(kube, options.namespace)
            checks += check_grants(objects, bastion, person, fixes, options.now)
            path = await _check_bastion(live, options, objects, bastion, person, targets, target)
        elif not installed.watch_namespace:
            checks += await sets.check_sets_of(kube, objects.owner)
        failed = any(c.mark == "failed" and c.hop in (Hop.HOST, Hop.PUBLIC_IP) for c in path)
        checks += [*check_conditions(objects, options.source, fixes, host_failed=failed), *path]
        checks += check_machines(objects.owner, targets, target, fixes, path)
    return DoctorReport.of(checks)


def _uses_run_command(objects: ClusterObjects) -> bool:
    return access_rules(objects.serving or {}).node_login == "RunCommand"


async def _read_clusters(kube: Kube, namespace: str, cluster: str | None) -> list[ClusterObjects]:
    if cluster:
        objects = await read_cluster_objects(kube, ClusterKey(namespace, cluster))
        if objects.cluster is None:
            missing = (await not_found(kube, objects.owner)).findings[0]
            raise Waiting(Reason.CLUSTER_NOT_FOUND, missing.cause, missing.fix)
        objects.require_clusters()
        return [objects]
    names = {bastion.cluster_name for bastion in await kube.list(BASTION, namespace)}
    # If there is no Bastion yet, check whether each of the clusters could have one.
    names = names or {found.name for found in await kube.list(CLUSTER, namespace)}
    return [await read_cluster_objects(kube, ClusterKey(namespace, name)) for name in sorted(names)]


async def _read_targets(
    kube: Kube, objects: ClusterObjects, options: DoctorOptions
) -> list[Target]:
    try:
        return await read_targets(kube, objects.owner)
    except Forbidden:
        # An endpoint may be a node too, and then its Machine says whether it trusts the CA.
        if options.target or (objects.serving and objects.serving.uses_ca):
            raise
        return []


async def _check_bastion(
    live: LiveReader,
    options: DoctorOptions,
    objects: ClusterObjects,
    bastion: Bastion,
    person: Person,
    targets: list[Target],
    target: Target | None,
) -> list[Check]:
    cluster, azure_cluster = objects.require_clusters()
    try:
        will_wake = bastion.is_idle or idle.is_waking(bastion)
        endpoints = ClusterAccess.of(objects.owner, bastion, targets, will_wake=will_wake)
        info = AzureClusterInfo.of(azure_cluster, cluster)
    except BastionError as error:
        cause, fix = error.findings[0].cause, "wait until it is ready"
        if not UnvalidatedSpec(bastion.raw_spec).scaled_to_zero:
            return [Hop.CONDITIONS.failed(error.reason, cause, fix)]
        cause, fix = "the bastion has 0 replicas", "scale it up"
        command = options.fixes.edit_spec(objects, bastion, {"azureMachine": {"replicas": 1}})
        return [Hop.HOST.failed(Reason.NO_REPLICAS, cause, fix, command)]

    to_probe = endpoints_for(endpoints, target) if options.probe else []
    checks = await asyncio.gather(*(_probe(bastion, e, endpoints, options.fixes) for e in to_probe))
    observer = live.observer(objects)
    try:
        await observer.run(lambda observed: observed.azure(info.vnet_id))
    except BastionError as error:
        # This must fail. Otherwise every check in Azure would be "unknown", and the exit status 0.
        cause, fix = f"Azure is unreadable: {error.findings[0].cause}", error.findings[0].fix
        if error.reason == Reason.LOGIN_FAILED and not live.use_cluster_identity:
            return [*checks, Hop.IDENTITY.failed(error.reason, cause, fix, az("login"))]
        fix = "try again, with a login that has Reader on the network"
        return [*checks, Hop.IDENTITY.failed(error.reason, cause, fix)]
    observed, keyring = observer.observed, options.keyring
    inputs = PathInput(observed, objects, bastion, info, options.source, options.fixes, options.now)
    inputs = replace(inputs, person=person)
    if bastion.uses_ca:
        nodes = await read_node_objects(live.kube, objects.owner)
        inputs = replace(inputs, groups=node_groups(objects.owner, cluster, nodes))
    checks += await observer.run(lambda _: list(check_path(inputs, endpoints, target, keyring)))
    return checks


async def _probe(
    bastion: Bastion, endpoint: Endpoint, access: ClusterAccess, fixes: FixCommands
) -> Check:
    if idle.is_asleep(bastion, endpoint):
        return Hop.PROBE.unknown(f"{endpoint.name} doesn't run now, so it isn't probed")
    check = await probe_ssh(endpoint)
    if check.mark == "failed" and (machine := access.machine_of(endpoint)):
        return replace(check, commands=(fixes.boot_log(access.owner, machine.name),))
    return check
