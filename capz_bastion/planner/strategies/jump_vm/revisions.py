"""What each replica's VM is built from: its Secret, its AzureMachineTemplate and its zone."""

from capz_bastion.api import marks
from capz_bastion.api.spec import AzureMachineSpec
from capz_bastion.errors import SpecError, Waiting
from capz_bastion.model import ids
from capz_bastion.model.capi import AzureMachineTemplate, Revision, VmSpec
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.observed import Observed
from capz_bastion.planner.resources.subnets import Placement
from capz_bastion.planner.strategies.jump_vm import manifests
from capz_bastion.planner.strategies.jump_vm.bootstrap import login_keys, plan_bootstrap
from capz_bastion.planner.strategies.jump_vm.replicas import Replica
from capz_bastion.planner.strategies.jump_vm.rollout import DesiredReplica
from capz_bastion.planner.strategies.jump_vm.sizes import (
    check_boots_default_image,
    choose_zones,
    look_up_size,
    spread,
)
from capz_bastion.reasons import Reason


def keep_revisions(builder: BastionBuilder, replicas: list[Replica]) -> list[DesiredReplica]:
    """Each replica as it is deployed. This reads none of the user's objects."""
    for entry in builder.inventory.entries:
        if entry.kind in ("Secret", "AzureMachineTemplate"):
            builder.track(entry)
    desired = []
    for replica in replicas:
        if (deployment := replica.deployment) is None:
            raise Waiting(Reason.WAITING_FOR_HOSTS, f"{replica.name} has never been built")
        origin = deployment.annotations.get(marks.DERIVED_FROM, "")
        desired.append(DesiredReplica(replica, deployment.revision, origin))
    return desired


def ensure_revisions(
    builder: BastionBuilder, spec: AzureMachineSpec, subnet: Placement, replicas: list[Replica]
) -> list[DesiredReplica]:
    """Add the steps for what each replica's VM is built from, and choose its zone."""
    observed, cluster, at = builder.observed, builder.cluster, builder.path
    keys, bases = login_keys(builder, spec), _users_templates(observed, spec, at)
    deployments = [replica.deployment for replica in replicas]
    derived_from = [d.annotations.get(marks.DERIVED_FROM) if d else None for d in deployments]
    origins = spread(list(bases), derived_from)
    secrets, templates, sizes = [], [], set[str]()
    for replica, origin in zip(replicas, origins, strict=True):
        base = bases.get(origin, VmSpec())
        bootstrap = plan_bootstrap(builder, spec, keys, replica.name, replica.deployment)
        name = f"{replica.name}-{_vm_hash(spec, base, bootstrap.content_hash)}"
        live = builder.find_object(AzureMachineTemplate, name)
        size = (live.vm_spec.vm_size if live else "") or manifests.size_of(spec, base)
        arm64 = live is None and look_up_size(observed, cluster, size, at).arm64
        # A VM that Azure has built from this template has shown that it boots.
        awaits_vm = replica.nic is None and not (builder.inputs.suspended or spec.on_demand)
        if (live is None or awaits_vm) and not (spec.image or base.get("image")):
            check_boots_default_image(observed, cluster.location, size, at)
        body = manifests.machine_template(name, spec, base, ids.last(subnet.id), keys, arm64=arm64)
        # CAPZ makes a template immutable, so we create it and never change it.
        builder.ensure_object("AzureMachineTemplate", body, f"Describes a {size} VM", changes={})
        secrets.append(bootstrap.secret)
        templates.append(name)
        sizes.add(size)
    current = [d.revision if d else Revision("", "", "") for d in deployments]
    zones = choose_zones(observed, cluster, spec.failure_domains, current, templates, sizes, at)
    revisions = map(Revision, secrets, templates, zones)
    return list(map(DesiredReplica, replicas, revisions, origins))


def _vm_hash(spec: AzureMachineSpec, base: VmSpec, bootstrap: str) -> str:
    """Part of the template's name, so a VM is replaced when this changes.

    It covers only what the user wrote, so that new defaults of ours replace no VM. Append a new
    field only when it is set, or an upgrade would replace every existing VM.
    """
    image, subnet = spec.image and spec.image.wire(), (spec.subnet.name or "").lower()
    return digest([bootstrap, spec.vm_size, image, base, subnet])


def _users_templates(observed: Observed, spec: AzureMachineSpec, at: str) -> dict[str, VmSpec]:
    found = {}
    for index, reference in enumerate(spec.azure_machine_templates):
        name, field = reference.name, f"{at}.azureMachineTemplates[{index}].name"
        if (template := observed.object(AzureMachineTemplate, name)) is None:
            cause = f"there is no AzureMachineTemplate {name}"
            raise SpecError(Reason.NOT_FOUND, cause, "create it", field)
        if template.vm_spec.os_type == "Windows":
            cause = f"{name} is for Windows, and a jump VM needs cloud-init"
            raise SpecError(Reason.INVALID_VALUE, cause, "name a Linux template", field)
        found[name] = template.vm_spec
    return found
