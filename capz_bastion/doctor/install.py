"""Whether our CRDs, our fields in CAPZ's CRDs and the controller's RBAC are installed."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from capz_bastion.api import crds
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Attribute, Json, View, dig, many, number
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import K, Kind, kind_of, plain_kind
from capz_bastion.doctor.commands import FixCommands, manifests
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError
from capz_bastion.install import rbac
from capz_bastion.install.manifests import NAME, NAMESPACE, Install
from capz_bastion.reasons import Reason


class Deployment(KubeObject):
    scaled_to_zero = Attribute(lambda replicas: replicas == 0, "spec", "replicas")
    available = number("status", "availableReplicas")
    containers = many(View, "spec", "template", "spec", "containers")


DEPLOYMENT = kind_of(Deployment, "apps", "v1")
_ACCOUNT = plain_kind("ServiceAccount", "", "v1")
_ROLE = plain_kind("Role", "rbac.authorization.k8s.io", "v1")
_REVIEW = plain_kind("SubjectAccessReview", "authorization.k8s.io", "v1")


async def check_crds(kube: Kube, namespace: str, fixes: FixCommands) -> Check:
    for kind in (kinds.CLUSTER, kinds.AZURE_CLUSTER, kinds.BASTION, kinds.GRANT):
        try:
            await kube.probe(kind, namespace)
        except BastionError as error:
            if error.reason != Reason.NOT_INSTALLED:
                raise
            cause = error.findings[0].cause
            if kind in (kinds.BASTION, kinds.GRANT):
                command = fixes.apply_definitions()
                return Hop.INSTALL.failed(error.reason, cause, "install our CRDs", command)
            fix = "choose the management cluster with --context, or install CAPZ in this one"
            return Hop.INSTALL.failed(error.reason, cause, fix)
    return Hop.INSTALL.ok("the CRDs of Cluster API, CAPZ and capz-bastion are served")


async def check_records(kube: Kube, namespace: str, fixes: FixCommands) -> Check:
    """An upgrade of the controller alone leaves this CRD out."""
    try:
        await kube.probe(kinds.GRANT_RECORD, namespace)
    except Forbidden:
        return Hop.INSTALL.unknown(
            "you may not list BastionGrantRecords, so their CRD is unchecked"
        )
    except BastionError as error:
        if error.reason != Reason.NOT_INSTALLED:
            raise
        cause = f"no grant opens without its record, and {error.findings[0].cause}"
        fix = "install this release's CRDs"
        return Hop.INSTALL.failed(error.reason, cause, fix, fixes.apply_definitions())
    return Hop.INSTALL.ok("the CRD for the records of grants is served")


async def check_extension(kube: Kube, bastions: list[Bastion], fixes: FixCommands) -> Check:
    try:
        found = {name: await kube.get(kinds.CRD, None, name) for name in crds.EXTENDED}
    except Forbidden:
        return Hop.INSTALL.unknown("you may not read CRDs, so our fields in CAPZ's are unchecked")

    def lacking(fields: Iterable[str]) -> str:
        return " and ".join(
            n for n, crd in found.items() if crd and not crds.is_extended(crd, fields)
        )

    outdated = _check_jump_vm_fields(filter(None, found.values()), bastions, fixes)
    if not lacking(crds.OUR_FIELDS):
        return outdated or Hop.INSTALL.ok("CAPZ's CRDs have our fields")
    used = {field for bastion in bastions if bastion.is_copy for field in bastion.raw_spec}
    if unextended := lacking(set(crds.OUR_FIELDS) - {"access"}):
        cause, is_needed = f"our fields are missing from {unextended}", used & set(crds.OUR_FIELDS)
        otherwise = "only a bastion written in an AzureCluster needs them"
    else:
        # An earlier release has extended them.
        cause, is_needed = f"access is missing from {lacking(['access'])}", used & {"access"}
        otherwise = "run `capz-bastion extend-crd` before you write it in an AzureCluster"
    if not is_needed:
        return outdated or Hop.INSTALL.ok(f"{cause}; {otherwise}")
    fix = "extend them again, which is needed after each upgrade of CAPZ"
    return Hop.INSTALL.failed(Reason.NOT_EXTENDED, cause, fix, fixes.capz_bastion("extend-crd"))


def _check_jump_vm_fields(
    extended: Iterable[Json], bastions: list[Bastion], fixes: FixCommands
) -> Check | None:
    """An earlier release's `azureMachine` takes a newer spec, and drops what it doesn't know."""
    ours = set(crds.extension()["properties"]["azureMachine"]["properties"])
    schemas = (schema for crd in extended for schema in crds.config_schemas(crd))
    known = (dig(schema, "properties", "azureMachine", "properties") for schema in schemas)
    if not (missing := {field for fields in known if fields for field in ours - set(fields)}):
        return None
    names = ", ".join(f"azureMachine.{field}" for field in sorted(missing))
    cause = f"CAPZ's CRDs have an earlier release's fields, so the API server drops {names}"
    written = (
        bastion.raw_spec.get("azureMachine") or {} for bastion in bastions if bastion.is_copy
    )
    # What was dropped leaves no trace, so this is worth a warning even if no bastion has it.
    report = Hop.INSTALL.failed if any(missing & set(w) for w in written) else Hop.INSTALL.warning
    fix = "extend them again, and then write those fields again"
    return report(Reason.NOT_EXTENDED, cause, fix, fixes.capz_bastion("extend-crd"))


async def get_installed(kube: Kube, kind: Kind[K], namespace: str) -> K:
    """Our object of this kind. It is empty if it doesn't exist or the caller may not read it."""
    with suppress(Forbidden):
        return await kube.get(kind, namespace, NAME) or kind.view()
    return kind.view()


async def find_install(kube: Kube, namespace: str, given: str | None) -> Install:
    """Where the controller for a namespace runs, and what it watches."""
    home = given or (namespace if await get_installed(kube, _ACCOUNT, namespace) else NAMESPACE)
    watched = home if await get_installed(kube, _ROLE, home) else None
    for container in (await get_installed(kube, DEPLOYMENT, home)).containers:
        for flag, _, value in (word.partition("=") for word in container.get("args") or []):
            if flag == "--namespace" and value:
                watched = value
    return Install(namespace=home, watch_namespace=watched)


async def missing_permissions(
    kube: Kube, install: Install, permissions: Iterable[rbac.Permission]
) -> tuple[list[str], int]:
    """Those that the controller lacks, and how many were checked. Raises Forbidden."""
    wanted = [
        (permission.group, resource, verb, name)
        for permission in permissions
        if not (install.watch_namespace and permission.cluster_wide)
        for resource in permission.resources
        for verb in permission.verbs
        for name in permission.names or ("",)
    ]
    # Send one review first, so that a caller who may not create them is refused only once.
    allowed = [await _may(kube, install, *wanted[0])]
    allowed += await asyncio.gather(*(_may(kube, install, *want) for want in wanted[1:]))
    missing = [
        f"{verb} {resource}{group and '.'}{group} {name}".strip()
        for (group, resource, verb, name), may in zip(wanted, allowed, strict=True)
        if not may
    ]
    return missing, len(wanted)


async def check_permissions(kube: Kube, install: Install, fixes: FixCommands) -> Check:
    scope, account = install.watch_namespace, f"{install.namespace}/{NAME}"
    try:
        wanted = *rbac.CONTROLLER, *rbac.LEADER_ELECTION
        missing, total = await missing_permissions(kube, install, wanted)
    except Forbidden:
        cause = "you may not create SubjectAccessReviews"
        return Hop.INSTALL.unknown(f"{cause}, so the permissions of {account} are unchecked")
    if not missing:
        return Hop.INSTALL.ok(f"ServiceAccount {account} has all {total} permissions")
    cause, fix = f"ServiceAccount {account} may not: {', '.join(missing)}", "restore its role"
    if len(missing) == total:
        cause = f"ServiceAccount {account} has none of the {total} permissions that it needs"
        fix += ", or pass --controller-namespace if the controller runs elsewhere"
    flags = [f"--namespace={install.namespace}"] if install.namespace != NAMESPACE else []
    flags += [f"--watch-namespace={scope}"] if scope else []
    # `auth reconcile` takes only the roles and bindings, and leaves the Deployment as it is.
    command = f"{manifests(*flags)} | {fixes.kubectl('auth', 'reconcile', '-f', '-')}"
    return Hop.INSTALL.failed(Reason.MISSING_PERMISSION, cause, fix, command)


async def _may(kube: Kube, install: Install, group: str, path: str, verb: str, name: str) -> bool:
    resource, _, subresource = path.partition("/")
    accounts = "system:serviceaccounts"
    namespace = install.namespace if resource == "leases" else install.watch_namespace
    spec = {
        "user": f"system:serviceaccount:{install.namespace}:{NAME}",
        "groups": [accounts, f"{accounts}:{install.namespace}", "system:authenticated"],
        "resourceAttributes": {
            "namespace": namespace or "",
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "verb": verb,
            "name": name,
        },
    }
    review = {"apiVersion": f"{_REVIEW.group}/v1", "kind": _REVIEW.name, "metadata": {}}
    return bool(dig(await kube.create(_REVIEW, review | {"spec": spec}), "status", "allowed"))
