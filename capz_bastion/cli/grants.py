"""`grants`: who holds access now, and who is waiting for it."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from capz_bastion.cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace, Output
from capz_bastion.cli.output import person, print_json, print_notice, print_table, scope_text

if TYPE_CHECKING:
    from capz_bastion.api.grant import BastionGrant

_HEADER = (
    *("NAMESPACE", "CLUSTER", "GRANT", "USER", "STATE", "EXPIRES"),
    *("SOURCES", "TARGETS", "APPROVER", "REASON"),
)


def grants(
    cluster: Annotated[str | None, typer.Argument(help="Show only this cluster's.")] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List open and pending grants, with who and why.

    Example: capz-bastion grants -A
    """
    import asyncio

    from capz_bastion.clients.kube.client import Kube
    from capz_bastion.connect.grants import is_current, list_grants

    async def main() -> None:
        async with Kube.connect(kubeconfig, context) as kube:
            scope = None if all_namespaces else namespace or kube.namespace
            found = list(filter(is_current, await list_grants(kube, scope, cluster)))
        if output is Format.JSON:
            print_json({"version": 1, "grants": [_as_json(grant) for grant in found]})
        elif found:
            first = 0 if all_namespaces else 1
            print_table(_HEADER[first:], [_row(grant)[first:] for grant in found])
        else:
            print_notice(f"No open or pending grants {scope_text(scope, cluster)}.")

    asyncio.run(main())


def state_word(grant: "BastionGrant") -> str:
    """Ready's reason. A stopped controller leaves that standing after the grant's end."""
    from capz_bastion.api.status import ConditionType
    from capz_bastion.connect.grant_states import has_ended
    from capz_bastion.reasons import Reason

    if has_ended(grant):
        return Reason.CLOSING
    return grant.status.reason(ConditionType.READY) or Reason.WAITING


def targets_text(targets: list[str], *, has_key: bool) -> str:
    return ",".join(targets) or ("all" if has_key else "")


def _row(grant: "BastionGrant") -> list[str]:
    return [
        *(grant.namespace, grant.cluster_name, grant.name),
        person(grant.user, verified=grant.is_verified),
        *(state_word(grant), grant.expires_at, ",".join(grant.cidrs)),
        targets_text(grant.targets, has_key=bool(grant.public_key)),
        grant.approved_by and person(grant.approved_by, verified=grant.is_verified),
        grant.reason,
    ]


def _as_json(grant: "BastionGrant") -> dict[str, Any]:
    from capz_bastion.connect.grant_states import state_of

    return {
        "namespace": grant.namespace,
        "cluster": grant.cluster_name,
        "grant": grant.name,
        "user": grant.user,
        "verified": grant.is_verified,
        "state": state_word(grant),
        "message": state_of(grant).cause,
        "reason": grant.reason,
        "cidrs": grant.cidrs,
        "targets": grant.targets,
        "approvedBy": grant.approved_by,
        "revokedBy": grant.revoked_by,
        "requestedAt": grant.created_at,
        "expiresAt": grant.expires_at,
        "certificateExpiresAt": grant.status.certificate_expires_at,
    }
