"""Every Kubernetes permission that the controller and on-call staff need, and no other."""

from collections.abc import Iterable
from dataclasses import dataclass

from capz_bastion.api import crds, marks
from capz_bastion.api.raw import Json


@dataclass(frozen=True)
class Permission:
    group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()
    # A Role can't give it, so a namespaced install does without.
    cluster_wide: bool = False


_GET = ("get",)
_SEE = ("get", "list", "watch")
_OWN = (*_SEE, "create", "update", "delete")

CONTROLLER = (
    Permission(marks.GROUP, ("bastions",), (*_OWN, "patch")),
    # It ends grants, and can't issue one.
    Permission(marks.GROUP, ("bastiongrants",), (*_SEE, "patch", "delete")),
    Permission(marks.GROUP, ("bastions/status", "bastiongrants/status"), ("update",)),
    Permission(marks.CAPI_GROUP, ("clusters",), _SEE),
    Permission(marks.CAPI_GROUP, ("machinedeployments",), _OWN),
    # CAPZ never retries a failed Machine.
    Permission(marks.CAPI_GROUP, ("machines",), (*_SEE, "delete")),
    Permission(f"controlplane.{marks.CAPI_GROUP}", ("kubeadmcontrolplanes",), _GET),
    Permission(marks.CAPZ_GROUP, ("azureclusters", "azuremachines"), _SEE),
    Permission(marks.CAPZ_GROUP, ("azureclusteridentities", "azureclustertemplates"), _GET),
    Permission(marks.CAPZ_GROUP, ("azuremachinetemplates",), _OWN),
    Permission("", ("secrets",), _OWN),
    Permission("", ("events",), ("create",)),
    # For an identity's namespace selector. In a Role it covers the Role's own namespace.
    Permission("", ("namespaces",), _GET),
    # To tell a user's edit from a reset of the CRD.
    Permission(
        "apiextensions.k8s.io",
        ("customresourcedefinitions",),
        _GET,
        names=tuple(crds.EXTENDED),
        cluster_wide=True,
    ),
)

LEADER_ELECTION = (Permission("coordination.k8s.io", ("leases",), ("get", "create", "update")),)

ON_CALL = (
    Permission(marks.GROUP, ("bastions",), _SEE),
    Permission(marks.GROUP, ("bastiongrants",), (*_SEE, "create", "delete")),
    Permission(marks.CAPI_GROUP, ("clusters", "machines", "machinepools"), _SEE),
    Permission(
        marks.CAPZ_GROUP,
        ("azureclusters", "azuremachines", "azuremachinepools", "azuremachinepoolmachines"),
        _SEE,
    ),
)


def rules(permissions: Iterable[Permission], *, namespaced: bool) -> list[Json]:
    """The `rules` of a Role, or of a ClusterRole."""
    return [
        {
            "apiGroups": [permission.group],
            "resources": list(permission.resources),
            **({"resourceNames": list(permission.names)} if permission.names else {}),
            "verbs": list(permission.verbs),
        }
        for permission in permissions
        if not (namespaced and permission.cluster_wide)
    ]
