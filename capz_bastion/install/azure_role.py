"""Every Azure action that the controller takes as a cluster's identity, and the role of them."""

from capz_bastion.api.raw import Json


def _network(kind: str, *verbs: str) -> tuple[str, ...]:
    return tuple(f"Microsoft.Network/{kind}/{verb}" for verb in verbs)


_OWN = ("read", "write", "delete")
_JOIN = "join/action"

ACTIONS = (
    "Microsoft.Resources/subscriptions/resourceGroups/read",
    "Microsoft.Compute/skus/read",
    "Microsoft.Compute/virtualMachines/read",
    *_network("virtualNetworks", "read"),
    *_network("virtualNetworks/subnets", *_OWN, _JOIN),
    *_network("networkSecurityGroups", *_OWN, _JOIN),
    *_network("networkSecurityGroups/securityRules", *_OWN),
    *_network("publicIPAddresses", *_OWN, _JOIN),
    *_network("bastionHosts", *_OWN),
    *_network("networkInterfaces", "read", "write"),
    *_network("loadBalancers", "read"),
    *_network("routeTables", "read", _JOIN),
    # Writing a subnet, NIC or NSG takes a join on all that it refers to, even if that stays as is.
    *_network("natGateways", _JOIN),
    *_network("loadBalancers/backendAddressPools", _JOIN),
    *_network("loadBalancers/inboundNatRules", _JOIN),
    *_network(
        "applicationSecurityGroups", "joinIpConfiguration/action", "joinNetworkSecurityRule/action"
    ),
)


def definition(subscription: str) -> Json:
    """The input of `az role definition create`."""
    return {
        "Name": "capz-bastion",
        "IsCustom": True,
        "Description": "Builds and removes the bastions of Cluster API Azure clusters.",
        "Actions": list(ACTIONS),
        "NotActions": [],
        "AssignableScopes": [f"/subscriptions/{subscription}"],
    }
