"""Every Kubernetes permission that the controller and each kind of user need, and no other."""

from collections.abc import Iterable
from dataclasses import dataclass

from capz_bastion.api import crds, marks, policy
from capz_bastion.api.raw import Json
from capz_bastion.model import control_planes


@dataclass(frozen=True)
class Permission:
    group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()
    # Only a ClusterRole can grant it, so a namespaced install goes without.
    cluster_wide: bool = False


_GET = ("get",)
_READ = ("get", "list", "watch")
_MANAGE = (*_READ, "create", "update", "delete")

CONTROLLER = (
    Permission(marks.GROUP, ("bastions",), (*_MANAGE, "patch")),
    # No `create`: the controller ends grants, but must not be able to issue one.
    Permission(marks.GROUP, ("bastiongrants",), (*_READ, "patch", "delete")),
    Permission(marks.GROUP, ("bastions/status", "bastiongrants/status"), ("update",)),
    Permission(
        marks.GROUP, ("bastiongrantrecords",), ("get", "list", "create", "update", "delete")
    ),
    # `patch` is for the finalizer of a set that prunes.
    Permission(marks.GROUP, ("bastionsets",), ("list", "patch"), cluster_wide=True),
    Permission(marks.GROUP, ("bastionsets/status",), ("update",), cluster_wide=True),
    Permission(marks.CAPI_GROUP, ("clusters",), _READ),
    Permission(marks.CAPI_GROUP, ("machinedeployments",), _MANAGE),
    # CAPZ never retries a failed Machine, so we delete it to get a new one.
    Permission(marks.CAPI_GROUP, ("machines",), (*_READ, "delete")),
    # To find the machine template whose key a jump VM borrows.
    Permission(control_planes.GROUP, tuple(f"{k.lower()}s" for k in control_planes.ON_VMS), _GET),
    # To tell whether anybody can log in to Windows nodes.
    Permission(f"bootstrap.{marks.CAPI_GROUP}", ("kubeadmconfigtemplates",), _GET),
    Permission(marks.CAPZ_GROUP, ("azureclusters", "azuremachines"), _READ),
    Permission(marks.CAPZ_GROUP, ("azureclusteridentities", "azureclustertemplates"), _GET),
    Permission(marks.CAPZ_GROUP, ("azuremachinetemplates",), _MANAGE),
    Permission("", ("secrets",), _MANAGE),
    Permission("", ("events",), ("create",)),
    # For an identity's namespace selector. In a Role it covers the Role's own namespace.
    Permission("", ("namespaces",), _GET),
    # For a set's namespace selector.
    Permission("", ("namespaces",), ("list",), cluster_wide=True),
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
    Permission(marks.GROUP, ("bastions", "bastiongrantrecords"), _READ),
    # `patch` is for extending a grant and for setting `revokedBy`, within the admission policy.
    Permission(marks.GROUP, ("bastiongrants",), (*_READ, "create", "patch", "delete")),
    Permission(marks.CAPI_GROUP, ("clusters", "machines", "machinepools"), _READ),
    Permission(
        marks.CAPZ_GROUP,
        ("azureclusters", "azuremachines", "azuremachinepools", "azuremachinepoolmachines"),
        _READ,
    ),
    # For `collect`.
    Permission("", ("events",), ("list",)),
)

APPROVER = (
    Permission(marks.GROUP, ("bastions",), _READ),
    Permission(marks.GROUP, ("bastiongrants",), (*_READ, "patch", "delete", policy.APPROVE)),
)

AUDITOR = (
    Permission(marks.GROUP, ("bastions", "bastiongrants", "bastiongrantrecords"), _READ),
    Permission(marks.GROUP, ("bastionsets",), _READ, cluster_wide=True),
)

POLICY_READER = (
    Permission(
        policy.GROUP,
        ("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
        _GET,
        names=(policy.NAME,),
        cluster_wide=True,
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
