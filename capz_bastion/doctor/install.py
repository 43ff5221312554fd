"""The install hop: our CRDs, our fields in CAPZ's, and the controller's permissions."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from capz_bastion.api import crds
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import Kind
from capz_bastion.doctor.commands import Tools, manifests
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError
from capz_bastion.install import rbac
from capz_bastion.install.manifests import NAME, NAMESPACE, Install
from capz_bastion.reasons import Reason

DEPLOYMENT = Kind[KubeObject]("Deployment", "apps", "v1", "deployments")
_ACCOUNT = Kind[KubeObject]("ServiceAccount", "", "v1", "serviceaccounts")
_ROLE = Kind[KubeObject]("Role", "rbac.authorization.k8s.io", "v1", "roles")
_REVIEW = Kind[KubeObject](
    "SubjectAccessReview", "authorization.k8s.io", "v1", "subjectaccessreviews"
)


async def check_kinds(kube: Kube, namespace: str, tools: Tools) -> Check:
    for kind in (kinds.CLUSTER, kinds.AZURE_CLUSTER, kinds.BASTION, kinds.GRANT):
        try:
            await kube.probe(kind, namespace)
        except BastionError as error:
            if error.reason != Reason.NOT_INSTALLED:
                raise
            cause = error.findings[0].cause
            if kind in (kinds.BASTION, kinds.GRANT):
                apply = tools.kubectl("apply", "--server-side", "-f", "-")
                command = f"{manifests('--crds-only')} | {apply}"
                return Hop.INSTALL.failed(error.reason, cause, "install our CRDs", command)
            fix = "choose the management cluster with --context, or install CAPZ in this one"
            return Hop.INSTALL.failed(error.reason, cause, fix)
    return Hop.INSTALL.ok("the CRDs of Cluster API, CAPZ and capz-bastion are served")


async def check_extension(kube: Kube, bastions: list[Bastion], tools: Tools) -> Check:
    try:
        found = {name: await kube.get(kinds.CRD, None, name) for name in crds.EXTENDED}
    except Forbidden:
        return Hop.INSTALL.unknown("you may not read CRDs, so the extension is unchecked")
    plain = [name for name, crd in found.items() if crd and not crds.is_extended(crd)]
    if not plain:
        return Hop.INSTALL.ok("CAPZ's CRDs have our fields")
    cause, command = f"our fields are missing from {' and '.join(plain)}", tools.ours("extend-crd")
    if any(
        Bastion(found).is_copy and set(crds.OUR_FIELDS) & set(found["spec"]) for found in bastions
    ):
        fix = "extend them again, as after each upgrade of CAPZ"
        return Hop.INSTALL.failed(Reason.NOT_EXTENDED, cause, fix, command)
    return Hop.INSTALL.ok(f"{cause}; only a bastion written in an AzureCluster needs them")


async def locate(kube: Kube, namespace: str, given: str | None) -> Install:
    """The install that serves a namespace, as far as the caller may see it."""

    async def visible(kind: Kind[KubeObject], where: str) -> Json | None:
        with suppress(Forbidden):
            return await kube.get(kind, where, NAME)
        return None

    home = given or (namespace if await visible(_ACCOUNT, namespace) else NAMESPACE)
    install = Install(namespace=home, watch_namespace=home if await visible(_ROLE, home) else None)
    pod = dig(await visible(DEPLOYMENT, home), "spec", "template", "spec")
    for container in dig(pod, "containers") or []:
        for flag, _, value in (word.partition("=") for word in container.get("args") or []):
            if flag == "--namespace" and value:
                install = replace(install, watch_namespace=value)
    return install


async def check_permissions(kube: Kube, install: Install, tools: Tools) -> Check:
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
        # One alone first, so that a caller who may not ask is refused only once.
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
    command = f"{manifests(*flags)} | {tools.kubectl('auth', 'reconcile', '-f', '-')}"
    return Hop.INSTALL.failed(Reason.MISSING_PERMISSION, cause, fix, command)


async def _may(kube: Kube, install: Install, group: str, path: str, verb: str, name: str) -> bool:
    resource, _, subresource = path.partition("/")
    accounts = "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{install.namespace}:{NAME}",
        "groups": [accounts, f"{accounts}:{install.namespace}", "system:authenticated"],
        "resourceAttributes": {
            "namespace": install.namespace
            if resource == "leases"
            else install.watch_namespace or "",
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "verb": verb,
            "name": name,
        },
    }
    review = {"apiVersion": f"{_REVIEW.group}/v1", "kind": _REVIEW.name, "metadata": {}}
    return bool(dig(await kube.create(_REVIEW, review | {"spec": spec}), "status", "allowed"))
