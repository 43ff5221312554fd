"""Every import path and public name that has changed since a release, and what it is today.

A row starts with a name, and continues on indented lines. Its plain words are today's modules in
which to look, and `old=new` is a rename. `name_of=KubeObject.name` is a function of a dict that has
become a member of a view. A name whose arguments changed has a lambda in `ADAPTERS` instead.
"""

from contextvars import ContextVar
from typing import Any, Literal

# By the old module. A module that isn't listed moved along with its package.
MODULES = """
access  connect
access.config  connect.ssh_config  Host=SshHost
access.echo  connect.own_address  VARIABLE=URL_VARIABLE
access.entrance  connect.endpoints  Entrance=ClusterAccess
access.grants  connect.grants  PATIENCE=TIMEOUT
access.processes  connect.processes  listens=wait_for_port
access.targets  connect.targets  choose=choose_target
access.words  connect.sanitize
api.base  api.raw  Json=Json dig=dig
api.crds  api.crds  union_schemas=config_schemas
api.meta  api.meta  name_of=KubeObject.name labels_of=KubeObject.labels owners_of=KubeObject.owners
    annotations_of=KubeObject.annotations owner_name=KubeObject.owner_name
    is_deleting=KubeObject.deleting reference_to=KubeObject.reference
    with_owners=KubeObject.owners_with
api.parse  model.capi  union_of=AzureCluster.bastion_config
api.record  api.inventory  Kind=ResourceKind CLOSING_PARTS=DENY_COMPONENTS
    Claim=InventoryEntry Access=AzureAccess Stored=StoredFormat Record=Inventory
    Sighting=SourceVersion
api.spec  api.spec api.values  AZURE_NAME=AZURE_NAME Strategy=StrategyName
    SecurityGroup=SecurityGroupSpec RouteTable=RouteTableSpec
    ControlPlaneNode=ControlPlaneNodeSpec Subnet=SubnetSpec PublicIP=PublicIPSpec
    AzureMachine=AzureMachineSpec AzureBastion=AzureBastionSpec Union=BastionConfig
api.status  api.status  Notice=StatusWarning
arm  clients.azure
arm.budget  clients.azure.budget
arm.clouds  clients.azure.clouds  Endpoints=CloudUrls
arm.pace  clients.azure.polling  Pace=PollTimer
arm.refusals  clients.azure.errors  refusal=translate_error login_refusal=translate_login_error
    Busy=NotAttempted
cli.audit  cli.audit  Format=AuditFormat
cli.demo  cli.demo
cli.demo.doors  sandbox.demo.exposure  Door=SubnetPort doors=subnet_ports
cli.demo.screen  sandbox.demo.screen
cli.demo.servers  sandbox.demo.servers  PATIENCE_SECONDS=TIMEOUT_SECONDS
cli.demo.stages  sandbox.demo.stages  ask_for_bastions=create_bastions
    show_what_exists=show_new_resources show_who_gets_in=check_exposure
    let_the_stranger_in=grant_access
cli.demo.tour  sandbox.demo.runner
cli.demo.visitor  sandbox.demo.ssh_client  Visitor=SshClient visitor=ssh_client
cli.output  text  plain=printable
cli.plan  cli.plan  Format=PlanFormat
cli.plan.documents  preview.loading.documents  Reader=DocumentReader
cli.plan.edits  preview.edits  Edited=EditedCluster
cli.plan.files  preview.loading.files  Text=FileText
cli.plan.live  preview.live  _read_scene=_read_objects
cli.plan.manifests  preview.loading.manifests
cli.plan.mermaid  preview.render.mermaid
cli.plan.nodes  preview.node_keys  Nodes=NodeKeys
cli.plan.offline  preview.offline
cli.plan.report  preview.report preview.exposure preview.loading.lines  Outcome=BastionPlan
    Report=PlanReport DOOR_NAMES=TARGET_NAMES
cli.plan.shapes  preview.loading.schemas  Shape=BaseModel
cli.plan.sites  preview.clusters  Site=WrittenCluster find_sites=find_clusters
cli.plan.text  preview.render.text
cli.plan.tree  preview.loading.lines
cli.plan.wishes  preview.desired  Wish=DesiredBastion find_wishes=find_bastions
cli.suspend  cli.suspend  Cluster=ClusterFilter
cli.visit  cli.connect_options cli.output  Cluster=ClusterName Login=User Grant=GrantSources
    Reason=GrantReason say=print_notice find_entrance=read_access granted=optional_grant
inspection
inspection.audit  audit
inspection.audit.doors  audit.exposure  doors_of=access_paths
inspection.audit.fleet  audit.fleet  Scope=AuditScope
inspection.audit.keys  audit.keys  Source=KeySource
inspection.audit.machines  audit.machines api.raw  Machine=AuditedMachine
inspection.audit.objects  audit.objects  Objects=ObjectIndex
inspection.audit.report  audit.report  Exposure=ExposureLevel Verdict=AuditVerdict
    Ruling=RuleVerdict Door=AccessPath ClusterReport=ClusterAudit Report=AuditReport
inspection.audit.survey  audit.reader  Listings=ListCache Survey=ClusterReader
inspection.audit.traces  audit.leftovers audit.grants
inspection.doctor  doctor
inspection.doctor.controller  doctor.controller  neglect=overdue_work
inspection.doctor.firewalls  doctor.nsgs  check_arrival=check_client check_onward=check_target
inspection.doctor.hosts  doctor.hosts
inspection.doctor.install  doctor.install  check_kinds=check_crds locate=find_install
inspection.doctor.path  doctor.path  doors_to=endpoints_for
inspection.doctor.probe  doctor.probe  check_answer=probe_ssh
inspection.doctor.remedies  doctor.commands  Tools=FixCommands
inspection.doctor.report  doctor.report  Report=DoctorReport Mark=CheckResult
inspection.doctor.survey  doctor.inputs  Place=VnetHost Survey=PathInput
inspection.doctor.walk  doctor.diagnose  Complaint=DoctorOptions
inspection.live  reconcile.reader  Live=LiveReader connect=open_reader
install.manifests  install.manifests  everything=all_objects
kube  clients.kube
planning  model
planning.assumed  preview.assumptions
planning.azure_bastion  planner.strategies.azure_bastion
planning.azure_machine  planner.strategies.jump_vm.strategy planner.strategies.select
planning.bootstrap  planner.strategies.jump_vm.bootstrap
planning.checks  planner.strategies.select preview.advisories
planning.cloud_init  planner.strategies.jump_vm.cloud_init model.capi  USER=ADMIN_USER
planning.cluster  model.cluster_info  Cluster=AzureClusterInfo
planning.control_plane  planner.strategies.control_plane
planning.doors  preview.exposure  Target=TargetKind PRIVATE=OTHER_PRIVATE Admission=AdmittedSources
    Access=PortAccess Door=PortExposure doors=port_exposures
planning.draft  planner.builder  Draft=PlanBuilder Build=BastionBuilder
planning.effect  preview.effect
planning.exposure  network.nsg model.addresses api.raw  world_opener=first_open_to_world
    priority_of=SecurityRule.priority
planning.firewall  planner.nsg.rule_sets  Gate=RuleSet Firewall=RulePlanner
planning.grants  planner.nsg.grants  sort_out=validate_grants stands_for=is_rule_of
planning.ids  model.ids  Group=ResourceGroup
planning.machine_ref  planner.strategies.machine_ref
planning.machines  planner.strategies.vms  failure_of=AzureMachine.failure
    is_healthy=AzureMachine.healthy internal_address=AzureMachine.internal_address
planning.names  model.names model.cluster_key  Owner=ClusterKey
planning.outcome  planner.strategies.base planner.plan  WayIn=StrategyResult not_yet=condition_false
planning.passage  planner.grant_status  judge_grant=grant_condition
    warn_of_blocked_sources=warn_of_other_rules
planning.plan  planner.plan  Action=Verb Judgement=ConditionResult
planning.planner  planner.planner
planning.prices  preview.cost  Item=CostItem
planning.priorities  planner.nsg.priorities
planning.public_ips  planner.resources.public_ips  address_of=PublicIP.address
    released=without_our_ip
planning.public_ssh  planner.nsg.public_ssh
planning.reach  network.reachability network.exposure  Entrance=Frontend entrances=frontends
    fates_at=flows_at through=flows_through
planning.removal  planner.prune
planning.replicas  planner.strategies.jump_vm.replicas planner.strategies.jump_vm.rollout
planning.resources  model.azure api.raw  state_of=AzureResource.provisioning_state
    is_settled=AzureResource.succeeded is_busy=AzureResource.busy tag=AzureResource.tag
    owner_of=AzureResource.owner_tag power_of=VirtualMachine.power_state prefixes_of=Subnet.prefixes
    ranges_of=Subnet.ranges occupants_of=Subnet.occupant_ids space_of=VirtualNetwork.ranges
    reach_of=VirtualNetwork.ranges_with_peers holder_of=PublicIP.attached_to
    private_addresses=Addressed.private_addresses
planning.rules  planner.nsg.rules model.azure  Ends=RuleSide allow_listed=allowed_cidrs_rule
    meaning=SecurityRule.normalized
planning.sizes  planner.strategies.jump_vm.sizes
planning.states  preview.projection  State=Projection
planning.subject  planner.inputs  Grant=ActiveGrant Subject=PlanInput
planning.subnets  planner.resources.subnets planner.strategies.jump_vm.strategy
    bears_our_mark=is_marked_as_ours place_subnet=ensure_subnet check_group_name=check_nsg_name
    hold_security_group=ensure_security_group outgoing_ranges=old_subnet_ranges
planning.traps  preview.advisories preview.node_keys  traps=advisories keyless=no_key_warning
planning.trio  planner.strategies.jump_vm.manifests text  encode=encode_base64 decode=decode_base64
planning.world  planner.observed  World=Observed Question=Query Resource=ResourceQuery
    Sizes=SizesQuery Object=ObjectQuery Listing=ListQuery NewHostKey=HostKeyQuery
proxies  clients.proxies
reconcile.apply  reconcile.apply  take_step=apply_step
reconcile.bastion  compat.reconcile  BastionPass=BastionPass
reconcile.census  reconcile.stats  Census=ClusterStats
reconcile.events  reconcile.events api.bastion  announce=record_event
reconcile.grants  compat.reconcile  Grants=Grants
reconcile.identity  reconcile.identity  access_of=azure_access
reconcile.reconciler  reconcile.reconciler  Result=ReconcileResult shard_of=shard_key
reconcile.runner  reconcile.executor  Runner=Executor Lanes=ResourceLocks
reconcile.scene  model.cluster_objects clients.kube.cluster_objects api.meta  Scene=ClusterObjects
    of_cluster=list_for_cluster is_copy=Bastion.is_copy is_moving=KubeObject.moving
    is_paused=KubeObject.paused
reconcile.source  compat.reconcile reconcile.spec_copy
reconcile.status  reconcile.status compat.reconcile  Report=Report Failures=Failures
reconcile.subject  planner.inputs
reconcile.suspension  reconcile.suspension  is_suspended=Bastion.suspended
    set_suspended=request_suspension wait_for=wait_until_applied
"""

# Old members, by today's class.
CLASSES = """
ApiServer authority=ca_data
ArmPool pace=poll_timer
BastionBuilder own=ensure_resource own_object=ensure_object subject=inputs at=path
Bootstrap revision=content_hash
ClusterAccess identity_of=host_key_name
ClusterAudit doors=paths unjudged=not_audited
ClusterKey jump=jump_vm_prefix host=azure_bastion_name replica=replica_name rule=rule_name
ClusterObjects clients.kube.cluster_objects  holder=active going=deleting way_in=serving
    stands_aside=may_coexist
ClusterReader listings=cache groups=group_ids noting=recording_errors note=record listed=read_list
    network=read_network judge=evaluate
DesiredBastion site=cluster
DoctorOptions tools=fixes
EditedCluster scene=objects site=cluster
Effect doors=ports
Executor lanes=locks failure=error_of
FixCommands ours=capz_bastion on=kubectl_on nudge=reconcile
Frontend opener=exposure.opened_by doubt=exposure.maybe_opened_by admitted=exposure.admitted
Grants objects=current.grants active=current.review.active next_deadline=current.next_deadline
    hold=current.add_finalizers
Inventory claims=entries
InventoryEntry part=component holds=ownership
Manifest problems=errors
Observed checkpoint=stop_if_incomplete settle=rounds
Observer world=observed decide=run
PathInput world=observed scene=objects tools=fixes nudge=reconcile_command place_of_vm=locate_vm
    place_of_host=locate_azure_bastion place_of_address=locate_address
Plan claims=entries unread=read_errors
PlanBuilder claim=track claims=entries hold_off=wait_if_busy standing_object=our_object_confirmed
    record=inventory world=observed recorded=stored_entry
PlanInput record=inventory member_path=strategy_path
PollTimer learn=record
PortAccess world=to_world
Projection world=observed
Pruner draft=builder waits=blocked_by cluster_is_going=cluster_deleting
Reconciler _runners=_executors
ReconcileResult trouble=error census=stats
Rule wish=requested_priority waits=blocked_by at=field
RulePlanner build=builder gates=rule_sets write=add_steps
RuleSet part=component shuts_others_out=cuts_off_access
Shared pace=poll_timer
Slot held=current wish=requested
SshHost identity=host_key_alias at=for_endpoint of=for_target
Step action=verb part=component guard=precondition needs=depends_on waits=blocked_by lane=lock_key
StrategyResult part=component gates=rule_sets lets_anyone_in=admits_anyone
SubnetPort fate=flow_from
SubnetRequest part=component
Target identity=host_key_name
VnetHost security_groups=nsg_ids
Watch born_quiet=ignore_creation
WrittenCluster problems=errors obstacles=errors_if_planned
"""

# Old keyword arguments of any function, besides those that are also members above.
KEYWORDS = """asked=options claim=entry door=bastion entrance=access entrance=endpoints
    explained=host_failed firewall=rules holds=condition objects=grants patience=timeout place=host
    question=query ring=keyring say=notify scenes=clusters seen_namespace=namespace shape=annotation
    shape=model sites=clusters survey=inputs survey=reader text=query unsure=writes_in_flight
    news=changed way=result"""

_URGENT = ContextVar("urgent", default=False)

# By old module or today's class. Each takes `new`, which has the names in that row's modules, and
# then its old arguments. One that replaces a method of the same name gets that method as `new`.
# fmt: off
ADAPTERS: dict[str, Any] = {
    "api.meta:condition_of": lambda new, obj, kind:
        next((dict(c) for c in new.KubeObject(obj or {}).conditions if c.type == kind), {}),
    "api.record:Part":
        Literal["jump", "machine", "host", "hub", "capz", "nodes", "close", "close-capz"],
    "arm.budget:urgent": _URGENT,
    "inspection.audit.machines:provider_id": lambda new, obj:
        new.resource_id_of(str(new.dig(obj, "spec", "providerID") or "")),
    "inspection.audit.objects:owner_of_cluster": lambda new, cluster:
        new.ClusterKey(cluster["metadata"]["namespace"], cluster["metadata"]["name"]),
    "inspection.doctor.hosts:is_private": lambda _, endpoint, place:
        endpoint.address in place.nic.private_addresses,
    "planning.azure_bastion:plan_azure_bastion": lambda new, build, spec:
        new.AzureBastionStrategy(spec, build.inputs.built_by_capz).plan(build),
    "planning.azure_machine:plan_azure_machine": lambda new, build, spec:
        new.strategy_for(new.BastionConfig(azure_machine=spec)).plan(build),
    "planning.bootstrap:control_plane_key": lambda new, build:
        new.control_plane_key(build.observed, build.owner, build.cluster.control_plane_ref),
    "planning.checks:move_warnings": lambda new, subject:
        [found for found in new.advisories(subject) if found.reason == "BlocksMove"],
    "planning.control_plane:control_plane_subnet": lambda _, build:
        build.cluster.control_plane_subnet_in(build.vnet()),
    "planning.control_plane:plan_control_plane": lambda new, build, spec:
        new.ControlPlaneStrategy(spec).plan(build),
    "planning.exposure:has": lambda new, rule, field, *wanted:
        str(new.dig(rule, "properties", field)).lower() in wanted,
    "planning.grants:is_grant_rule": lambda new, rule: new.is_grant_rule(rule["name"]),
    "planning.machine_ref:plan_machine_ref": lambda new, build, spec, name:
        new.MachineRefStrategy(spec, name).plan(build),
    "planning.machines:nic_id": lambda _, build, machine: build.cluster.nic_id(machine),
    "planning.machines:power_state": lambda new, build, machine:
        new.power_state(build.observed, build.cluster.group, machine),
    "planning.public_ips:attach": lambda new, build, step, ip_id, runs:
        new.attach(build, step, ip_id, vm_runs=runs, from_jump_vm=step.component == "machine"),
    "planning.public_ips:hold_public_ip":
        lambda new, build, spec, default_name, part, index=0, holder="": new.ensure_public_ip(
            build, spec, default_name, part, index=index, host_id=holder, movable=part != "host"),
    "planning.public_ssh:closing_gate": lambda new, build, way: _deny(new, build).rule_set(
        has_other_access=way.offers_access(build.inputs.grants), hosts_ready=way.has_ready_host),
    "planning.public_ssh:judge_public_ssh": lambda new, firewall, closing:
        _deny(new, firewall.builder).condition(firewall, closing),
    "planning.public_ssh:keep_closed": lambda new, build, is_missing:
        _deny(new, build).restore(is_missing=is_missing),
    "planning.removal:our_rules": lambda new, draft, claim:
        new.our_rules(draft.owner, draft.observed, claim),
    "planning.removal:sound_claims": lambda new, draft: new.in_removal_order(draft.inventory),
    "planning.replicas:replace_if_failed": lambda new, build, replica:
        new.replace_if_failed(build, replica, build.inputs.now),
    "planning.resources:child": lambda new, resource, collection, name:
        new.named(new.many(new.AzureResource, "properties", collection).__get__(resource), name),
    "planning.resources:children": lambda new, resource, collection:
        new.dig(resource, "properties", collection) or [],
    "planning.resources:link": lambda new, resource, field: new.link(field).__get__(resource),
    "planning.resources:primary_config": lambda new, nic:
        new.Addressed(nic or {}).primary_configuration or None,
    "planning.resources:values": lambda new, resource, singular, plural:
        new.one_or_many(singular, plural).__get__(resource),
    "planning.sizes:check_zones": lambda new, build, written, real, where:
        new.check_zones(written, real, where, build.path),
    "planning.sizes:look_up": lambda new, build, name:
        new.look_up_size(build.observed, build.cluster, name, build.path),
    "planning.subnets:check_range": lambda new, request, network, field, space, neighbours, free:
        new.Room(request.name, space, neighbours).check(
            network, request.longest_length, field, free),
    "planning.subnets:neighbours_of": lambda new, build, name:
        new.Room.for_subnet(name, build.cluster, build.vnet()).neighbours,
    "planning.trio:deployment_settings": lambda new, subject, spec, name, live:
        new.deployment_settings(subject, spec.metadata, name, live),
    "reconcile.events:news": lambda new, before, after:
        new.status_events(new.Bastion(before).status, new.Bastion(after).status),
    "reconcile.status:condition": lambda new, obj, kind, verdict, now: new.next_condition(
        new.Bastion(obj).status, kind, verdict, new.Bastion(obj).generation, now).wire(),
    "reconcile.status:status_of": lambda new, bastion, report, failures, now:
        new.next_status(report.outcome(bastion, failures), now).stored(),
    "reconcile.subject:require_clusters": lambda _, scene: scene.require_clusters(),
    "reconcile.subject:subject_of": lambda new, scene, bastion, spec, record, grants, now:
        new.PlanInput.of(scene, bastion, spec, record, grants, now),
    "Assumptions:decide": lambda _, self, planner: planner(self),
    "Budget:connection": lambda new, self, urgent=False: new(self, urgent=urgent or _URGENT.get()),
    "Budget:spend": lambda new, self, method, urgent=False:
        new(self, method, urgent=urgent or _URGENT.get()),
    "ClusterObjects:read": lambda new, kube, owner: new.read_cluster_objects(kube, owner),
    "EditedCluster:__init__": lambda new, self, *args, drops_copy=False, **kwargs:
        new(self, *args[:3], **dict(zip(["warnings"], args[4:], strict=False)), **kwargs),
    "EditedCluster:drops_copy": property(lambda self: bool((c := self.scene.copy) and c.deleting)),
    "Replica:trouble": lambda _, self, build: self.why_not_ready(build.cluster.group),
    "Revision:of": lambda new, machine_spec, template: new.Revision(
        (spec := new.MachineSpec(machine_spec or {})).bootstrap_secret, template or "", spec.zone),
    "Revision:of_deployment": lambda new, deployment: new.MachineDeployment(deployment).revision,
    "RulePlanner:flows": lambda _, self, gate: self.exposure(gate).per_target,
}
# fmt: on


def _deny(new: Any, builder: Any) -> Any:
    return new.SshDeny(builder, on_by_default=not builder.inputs.built_by_capz)
