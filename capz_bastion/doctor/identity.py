"""Whether the cluster's identity exists, can log in, and has the Azure actions that we need."""

import shlex
from fnmatch import fnmatchcase

from capz_bastion.api.inventory import AzureAccess
from capz_bastion.api.raw import Json
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.clients.kube.client import Forbidden
from capz_bastion.clients.kube.kinds import IDENTITY
from capz_bastion.doctor.commands import FixCommands, az, manifests
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import BastionError, Transient, Waiting
from capz_bastion.install.azure_role import ACTIONS, RUN_COMMAND_ACTIONS, definition
from capz_bastion.model.capi import AzureCluster, AzureClusterIdentity
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.model.ids import ResourceGroup
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.identity import azure_access, principal_for
from capz_bastion.reconcile.reader import LiveReader


async def check_identity(
    live: LiveReader, azure_cluster: AzureCluster, fixes: FixCommands, *, run_command: bool = False
) -> Check:
    namespace, edit = azure_cluster.namespace, fixes.kubectl_on("edit", azure_cluster)
    try:
        access = azure_access(azure_cluster)
        identity = await live.kube.get(IDENTITY, access.identity.namespace, access.identity.name)
    except Forbidden:
        return Hop.IDENTITY.unknown("you may not read the cluster's identity, so it is unchecked")
    except Transient:
        raise
    except BastionError as error:
        return _failed(error, edit)
    principal = None
    try:
        principal = await principal_for(live.kube, access.identity, namespace)
        if live.use_cluster_identity:
            vm_group = AzureClusterInfo.of(azure_cluster).group.name if run_command else ""
            return await _check_actions(live, access, principal, vm_group)
    except (Forbidden, Transient, Waiting) as error:
        return Hop.IDENTITY.unknown(f"the identity is unchecked: {error.findings[0].cause}")
    except BastionError as error:
        if principal and principal.method in ("workload", "managed"):
            return Hop.IDENTITY.unknown(f"{principal.origin} may work only in the controller's Pod")
        return _with_fix(error, identity, namespace, fixes) if identity else _failed(error, edit)
    # Azure lists only the caller's own permissions, so we would have to log in as the identity.
    unchecked = "--use-cluster-identity checks its login and Azure actions"
    unchecked += ", such as those for Run Command" if run_command else ""
    return Hop.IDENTITY.unknown(f"{principal.origin} may be used here; {unchecked}")


async def _check_actions(
    live: LiveReader, access: AzureAccess, principal: Principal, run_command_in: str
) -> Check:
    """`run_command_in` is the resource group of the VMs, if the bastion uses Run Command."""
    arm, subscription = live.pool.client(principal, access.environment), access.subscription_id
    lacks, with_run_command = {}, (*ACTIONS, *RUN_COMMAND_ACTIONS)
    for group in (ResourceGroup(subscription, name) for name in access.resource_groups):
        try:
            roles = await arm.list(f"{group.id}/providers/Microsoft.Authorization/permissions")
        except BastionError as error:
            if error.reason != Reason.AUTHORIZATION_FAILED:
                raise
            roles = []
        wanted = with_run_command if group.name == run_command_in else ACTIONS
        if missing := [a for a in wanted if not any(permits(role, a) for role in roles)]:
            lacks[group] = missing
    if not lacks:
        count = len(with_run_command if run_command_in else ACTIONS)
        return Hop.IDENTITY.ok(f"{principal.origin} logs in, and has all {count} actions")
    details = "; ".join(f"in group {group.name}: {', '.join(lacks[group])}" for group in lacks)
    cause = f"{principal.origin} lacks these actions {details}"
    verb, fix = "create", "create our role, unless it exists, and assign it"
    if all(set(missing) <= set(RUN_COMMAND_ACTIONS) for missing in lacks.values()):
        verb, fix = "update", "add them to our role, or create it if the identity has another"
    role = manifests(f"--azure-role={subscription}", *["--run-command"] * bool(run_command_in))
    write = az(f"role definition {verb}", subscription=subscription, role_definition="@-")
    flags = {"assignee": principal.client_id, "role": definition(subscription)["Name"]}
    assign = (
        az("role assignment create", subscription=subscription, **flags, scope=group.id)
        for group in lacks
    )
    return Hop.IDENTITY.failed(Reason.MISSING_ACTION, cause, fix, f"{role} | {write}", *assign)


def permits(role: Json, action: str) -> bool:
    def among(field: str) -> bool:
        return any(fnmatchcase(action.lower(), glob.lower()) for glob in role.get(field) or [])

    return among("actions") and not among("notActions")


def _with_fix(
    error: BastionError, identity: AzureClusterIdentity, namespace: str, fixes: FixCommands
) -> Check:
    if error.reason == Reason.IDENTITY_NOT_ALLOWED:
        listed = [*(identity.allowed_namespaces.get("list") or []), namespace]
        changes = {"spec": {"allowedNamespaces": {"list": listed}}}
        return _failed(error, fixes.patch(identity, changes))
    secret = identity.secret_ref
    if error.reason in (Reason.IDENTITY_NOT_FOUND, Reason.LOGIN_FAILED) and secret.name:
        where = "-n", secret.namespace or identity.namespace
        # Read the secret from a file, to keep it out of the shell's history.
        flags = "--from-file=clientSecret", "--dry-run=client", "-o", "yaml"
        write = shlex.join(["kubectl", "create", "secret", "generic", secret.name, *where, *flags])
        apply = fixes.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-")
        fix = "put a valid credential, with no newline, in a file named clientSecret, and store it"
        return _failed(error, f"{write} | {apply}", fix)
    return _failed(error, fixes.kubectl_on("edit", identity))


def _failed(error: BastionError, command: str, fix: str = "") -> Check:
    finding = error.findings[0]
    return Hop.IDENTITY.failed(finding.reason, finding.cause, fix or finding.fix, command)
