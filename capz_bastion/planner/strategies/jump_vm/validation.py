"""The mistakes in a jump VM's fields that show in the spec alone."""

import re
from collections.abc import Iterator
from datetime import timedelta

from capz_bastion.api import marks
from capz_bastion.api.parse import indexed
from capz_bastion.api.spec import AzureMachineSpec, Metadata
from capz_bastion.errors import Finding
from capz_bastion.model.keys import parse_keys
from capz_bastion.planner.strategies.jump_vm.additions import addition_errors
from capz_bastion.planner.strategies.on_demand import on_demand_errors
from capz_bastion.planner.strategies.validation import errors_of, public_ip_errors, subnet_errors
from capz_bastion.reasons import Reason
from capz_bastion.text import days_or_duration_of

_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS}(\.{_DNS})*/)?{_WORD}")
_LABEL_VALUE = re.compile(f"({_WORD})?")
# These decide which controller a Machine belongs to.
_RESERVED_LABELS = (
    marks.OWNER_LABEL,
    marks.CLUSTER_NAME,
    marks.CONTROL_PLANE,
    marks.DEPLOYMENT_NAME,
    marks.TOPOLOGY_OWNED,
    "cluster.x-k8s.io/set-name",
    "machine-template-hash",
)


def spec_errors(spec: AzureMachineSpec, at: str) -> Iterator[Finding]:
    yield from public_ip_errors(spec.public_ip, at)
    yield from subnet_errors(spec.subnet.cidr_blocks, at)
    yield from errors_of(parse_keys, indexed(f"{at}.sshPublicKeys", spec.ssh_public_keys))
    yield from _metadata_errors(spec.metadata, f"{at}.metadata")
    yield from on_demand_errors(spec.on_demand, at)
    if spec.cloud_init:
        yield from addition_errors(spec.cloud_init, f"{at}.cloudInit")
    if spec.on_demand and not spec.replicas:
        cause, fix = "a grant would have no VM to wake", "write 1 or more: an idle bastion has none"
        yield Finding(Reason.CONFLICTING_FIELDS, cause, fix, f"{at}.replicas")
    if spec.max_age and (days_or_duration_of(spec.max_age) or timedelta(0)) < timedelta(hours=1):
        cause = "the VMs would spend much of their time being replaced"
        yield Finding(Reason.INVALID_VALUE, cause, "write 1h or more", f"{at}.maxAge")
    if (spec.subnet.name or "").lower() in ("azurebastionsubnet", "gatewaysubnet"):
        cause = "Azure allows no VM in a subnet of that name"
        yield Finding(Reason.INVALID_VALUE, cause, "choose another", f"{at}.subnet.name")


def _metadata_errors(metadata: Metadata, at: str) -> Iterator[Finding]:
    fix = "use at most 63 letters, digits, _ . and -, with a letter or digit at each end"
    for key in metadata.annotations:
        field = f"{at}.annotations[{key}]"
        if not _KEY.fullmatch(key.lower()):
            yield Finding(Reason.INVALID_VALUE, "this is not a valid key", fix, field)
    for key, value in metadata.labels.items():
        field = f"{at}.labels[{key}]"
        if key in _RESERVED_LABELS:
            cause = "this label says which controller runs a Machine"
            yield Finding(Reason.RESERVED_LABEL, cause, "remove it", field)
        elif not _KEY.fullmatch(key) or not _LABEL_VALUE.fullmatch(value):
            yield Finding(Reason.INVALID_VALUE, "this is not a valid label", fix, field)
