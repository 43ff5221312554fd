"""The custom Azure role: every action that the controller takes with a cluster's identity."""

from capz_bastion.api.raw import Json


def _network(kind: str, *verbs: str) -> tuple[str, ...]:
    return tuple(f"Microsoft.Network/{kind}/{verb}" for verb in verbs)


_MANAGE = ("read", "write", "delete")
_JOIN = "join/action"

ACTIONS = (
    "Microsoft.Resources/subscriptions/resourceGroups/read",
    "Microsoft.Compute/skus/read",
    "Microsoft.Compute/virtualMachines/read",
    *_network("virtualNetworks", "read"),
    *_network("virtualNetworks/subnets", *_MANAGE, _JOIN),
    *_network("networkSecurityGroups", *_MANAGE, _JOIN),
    *_network("networkSecurityGroups/securityRules", *_MANAGE),
    *_network("publicIPAddresses", *_MANAGE, _JOIN),
    *_network("bastionHosts", *_MANAGE),
    *_network("networkInterfaces", "read", "write"),
    *_network("loadBalancers", "read"),
    *_network("routeTables", "read", _JOIN),
    # Writing a subnet, NIC or NSG needs `join` on every resource it refers to, changed or not.
    *_network("natGateways", _JOIN),
    *_network("loadBalancers/backendAddressPools", _JOIN),
    *_network("loadBalancers/inboundNatRules", _JOIN),
    *_network("applicationSecurityGroups", "joinIpConfiguration/action"),
    *_network("applicationSecurityGroups", "joinNetworkSecurityRule/action"),
    # Microsoft's built-in roles suggest that the rest are needed. That is unconfirmed.
    *_network("serviceEndpointPolicies", _JOIN),
    *_network("applicationGateways/backendAddressPools", _JOIN),
    *_network("ddosProtectionPlans", _JOIN),
    *_network("locations/operations", "read"),
    *_network("locations/operationResults", "read"),
)
# Only on request, because it runs any script as root on any VM in the role's scope.
RUN_COMMAND_ACTIONS = (
    "Microsoft.Compute/virtualMachines/runCommand/action",
    "Microsoft.Compute/locations/operations/read",
)


def definition(subscription: str, *, run_command: bool = False) -> Json:
    """The input of `az role definition create`."""
    return {
        # A role's name must be unique in the tenant, and each subscription gets its own role.
        "Name": f"capz-bastion-{subscription}",
        "IsCustom": True,
        "Description": "Builds and removes the bastions of Cluster API Azure clusters.",
        "Actions": [*ACTIONS, *(RUN_COMMAND_ACTIONS if run_command else ())],
        "NotActions": [],
        "AssignableScopes": [f"/subscriptions/{subscription}"],
    }
