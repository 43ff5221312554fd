"""What CAPZ's mutating webhooks store in a spec. Each function edits in place."""

import base64

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from capz_bastion.sandbox.standin.objects import Json, dig


def default_cluster(name: str, spec: Json) -> None:
    _fill(spec, resourceGroup=name, azureEnvironment="AzurePublicCloud")
    network = spec.setdefault("networkSpec", {})
    _fill(
        network.setdefault("vnet", {}),
        name=f"{name}-vnet",
        resourceGroup=spec["resourceGroup"],
        cidrBlocks=["10.0.0.0/8"],
    )
    control_plane = spec.get("controlPlaneEnabled", True)
    _default_subnets(name, network.setdefault("subnets", []), control_plane)
    _default_load_balancers(name, network, control_plane)
    for subnet in network["subnets"]:
        _add_empty_parts(subnet)
    if (bastion := dig(spec, "bastionSpec", "azureBastion")) is not None:
        _fill(bastion, name=f"{name}-azure-bastion")
        _fill(bastion.setdefault("publicIP", {}), name=f"{name}-azure-bastion-pip")
        _fill(
            bastion.setdefault("subnet", {}),
            name="AzureBastionSubnet",
            role="bastion",
            cidrBlocks=["10.255.255.224/27"],
        )
        _add_empty_parts(bastion["subnet"])


def default_machine(spec: Json) -> None:
    if not spec.get("sshPublicKey"):
        # The private key is dropped, so the field looks set though nobody can log in.
        key = Ed25519PrivateKey.generate().public_key()
        line = key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"
        spec["sshPublicKey"] = base64.b64encode(line).decode()
    if not spec.get("networkInterfaces"):
        moved = ("subnetName", "acceleratedNetworking")
        spec["networkInterfaces"] = [{key: spec.pop(key) for key in moved if key in spec}]
    for interface in spec["networkInterfaces"]:
        _fill(interface, privateIPConfigs=1)


def has_ipv6(network: Json) -> bool:
    return any(":" in cidr for cidr in network.get("cidrBlocks", []))


def _default_subnets(name: str, subnets: list[Json], control_plane: bool) -> None:
    def having(*roles: str) -> list[Json]:
        return [subnet for subnet in subnets if subnet.get("role") in roles]

    if control_plane and not having("control-plane", "cluster"):
        subnets.append({"role": "control-plane"})
    if not having("node", "cluster"):
        gateway = {"name": f"{name}-node-natgw"}
        subnets.append({"role": "node", "name": f"{name}-node-subnet", "natGateway": gateway})

    for subnet in having("cluster"):
        _fill(subnet, name=f"{name}-subnet", cidrBlocks=["10.0.0.0/16"])
        _name_parts(subnet, securityGroup=f"{name}-nsg", routeTable=f"{name}-routetable")
        _default_nat_gateway(subnet, f"{name}-natgw")
    for number, subnet in enumerate(having("node"), 1):
        _fill(subnet, name=f"{name}-node-subnet-{number}", cidrBlocks=[f"10.{number}.0.0/16"])
        _name_parts(subnet, securityGroup=f"{name}-node-nsg", routeTable=f"{name}-node-routetable")
        _default_nat_gateway(subnet, f"{name}-node-natgw-{number}")
    for subnet in having("control-plane"):
        _fill(subnet, name=f"{name}-controlplane-subnet", cidrBlocks=["10.0.0.0/16"])
        routes = having("node", "cluster")[0]["routeTable"]["name"]
        _name_parts(subnet, securityGroup=f"{name}-controlplane-nsg", routeTable=routes)


def _add_empty_parts(subnet: Json) -> None:
    """Go writes out a struct that isn't set, with an empty name."""
    _name_parts(subnet, securityGroup="", routeTable="", natGateway="")
    _name_parts(subnet["natGateway"], ip="")


def _default_nat_gateway(subnet: Json, name: str) -> None:
    if not has_ipv6(subnet) and not subnet.get("id"):
        _name_parts(subnet, natGateway=name)
    if gateway := dig(subnet, "natGateway", "name"):
        _name_parts(subnet["natGateway"], ip=f"pip-{gateway}")


def _default_load_balancers(name: str, network: Json, control_plane: bool) -> None:
    if control_plane:
        api = network.setdefault("apiServerLB", {})
        _fill(api, type="Public", sku="Standard", idleTimeoutInMinutes=4)
        public = api["type"] == "Public"
        _fill(api, name=f"{name}-public-lb" if public else f"{name}-internal-lb")
        address: Json = (
            {"publicIP": {"name": f"pip-{name}-apiserver"}}
            if public
            else {"privateIP": "10.0.0.100"}
        )
        _fill(api, frontendIPs=[{"name": f"{api['name']}-frontEnd", **address}])
        _name_parts(api, backendPool=f"{api['name']}-backendPool")
        workers = (s for s in network["subnets"] if s.get("role") in ("node", "cluster"))
        if public and any(map(has_ipv6, workers)):
            network.setdefault("nodeOutboundLB", {})

    for field, default_name, ip in (
        ("nodeOutboundLB", name, f"pip-{name}-node-outbound"),
        ("controlPlaneOutboundLB", f"{name}-outbound-lb", f"pip-{name}-controlplane-outbound"),
    ):
        if (balancer := network.get(field)) is None:
            continue
        _fill(balancer, name=default_name, type="Public", sku="Standard", idleTimeoutInMinutes=4)
        _name_parts(balancer, backendPool=f"{balancer['name']}-outboundBackendPool")
        count = balancer.setdefault("frontendIPsCount", 1)
        balancer["frontendIPs"] = [
            {"name": f"{balancer['name']}-frontEnd{suffix}", "publicIP": {"name": ip + suffix}}
            for suffix in ([""] if count == 1 else [f"-{n + 1}" for n in range(count)])
        ]


def _name_parts(parent: Json, **names: str) -> None:
    for field, name in names.items():
        _fill(parent.setdefault(field, {}), name=name)


def _fill(target: Json, **defaults: object) -> None:
    """Go can't tell an empty value from a missing one, so both get the default."""
    target.update({key: value for key, value in defaults.items() if not target.get(key)})
