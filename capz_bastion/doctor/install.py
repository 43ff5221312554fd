"""Whether our CRDs, our fields in CAPZ's CRDs and the controller's RBAC are installed."""

import asyncio
from contextlib import suppress

from capz_bastion.api import crds
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Attribute, View, dig, many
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
                apply = fixes.kubectl("apply", "--server-side", "-f", "-")
                command = f"{manifests('--crds-only')} | {apply}"
                return Hop.INSTALL.failed(error.reason, cause, "install our CRDs", command)
            fix = "choose the management cluster with --context, or install CAPZ in this one"
            return Hop.INSTALL.failed(error.reason, cause, fix)
    return Hop.INSTALL.ok("the CRDs of Cluster API, CAPZ and capz-bastion are served")


async def check_extension(kube: Kube, bastions: list[Bastion], fixes: FixCommands) -> Check:
    try:
        found = {name: await kube.get(kinds.CRD, None, name) for name in crds.EXTENDED}
    except Forbidden:
        return Hop.INSTALL.unknown("you may not read CRDs, so our fields in CAPZ's are unchecked")
    unextended = [name for name, crd in found.items() if crd and not crds.is_extended(crd)]
    if not unextended:
        return Hop.INSTALL.ok("CAPZ's CRDs have our fields")
    cause = f"our fields are missing from {' and '.join(unextended)}"
    if any(bastion.is_copy and bastion.raw_spec.keys() & crds.OUR_FIELDS for bastion in bastions):
        fix = "extend them again, which is needed after each upgrade of CAPZ"
        command = fixes.capz_bastion("extend-crd")
        return Hop.INSTALL.failed(Reason.NOT_EXTENDED, cause, fix, command)
    return Hop.INSTALL.ok(f"{cause}; only a bastion written in an AzureCluster needs them")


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


async def check_permissions(kube: Kube, install: Install, fixes: FixCommands) -> Check:
    scope, account = install.watch_namespace, f"{install.namespace}/{NAME}"
    wanted = [
        (permission.group, resource, verb, name)
        for permission in (*rbac.CONTROLLER, *rbac.LEADER_ELECTION)
        if not (scope and permission.cluster_wide)
        for resource in permission.resources
        for verb in permission.verbs
        for name in permission.names or ("",)
    ]
    try:
        # Send one review first, so that a caller who may not create them is refused only once.
        allowed = [await _may(kube, install, *wanted[0])]
        allowed += await asyncio.gather(*(_may(kube, install, *want) for want in wanted[1:]))
    except Forbidden:
        cause = "you may not create SubjectAccessReviews"
        return Hop.INSTALL.unknown(f"{cause}, so the permissions of {account} are unchecked")
    missing = [
        f"{verb} {resource}{group and '.'}{group} {name}".strip()
        for (group, resource, verb, name), may in zip(wanted, allowed, strict=True)
        if not may
    ]
    if not missing:
        return Hop.INSTALL.ok(f"ServiceAccount {account} has all {len(wanted)} permissions")
    cause, fix = f"ServiceAccount {account} may not: {', '.join(missing)}", "restore its role"
    if len(missing) == len(wanted):
        cause = f"ServiceAccount {account} has none of the {len(wanted)} permissions that it needs"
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
