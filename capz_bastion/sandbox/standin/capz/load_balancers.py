"""A cluster's load balancers, and the NAT rules that lead to SSH on its control plane."""

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.capz.site import Site
from capz_bastion.sandbox.standin.objects import Json
from capz_bastion.sandbox.standin.world import NotYet

_SSH_PORTS = (22, *range(2201, 2220))
_ROLES = {
    "apiServerLB": "apiserver",
    "nodeOutboundLB": "nodeOutbound",
    "controlPlaneOutboundLB": "controlPlaneOutbound",
}


def wanted(site: Site) -> list[Json]:
    return [site.network[field] for field in _ROLES if site.network.get(field)]


def pool_id(site: Site, balancer: Json) -> str:
    pool = balancer["backendPool"]["name"]
    return f"{site.id('loadBalancers', balancer['name'])}/backendAddressPools/{pool}"


def nat_rule_id(site: Site, vm: str) -> str:
    return f"{site.id('loadBalancers', site.network['apiServerLB']['name'])}/inboundNatRules/{vm}"


async def ensure(arm: Arm, site: Site, api_port: int) -> None:
    for field, role in _ROLES.items():
        if not (balancer := site.network.get(field)):
            continue
        balancer_id = site.id("loadBalancers", balancer["name"])
        frontends = _frontend_refs(site, balancer)
        pool = {"id": pool_id(site, balancer)}
        idle = {"idleTimeoutInMinutes": balancer["idleTimeoutInMinutes"]}
        properties: Json = {
            "frontendIPConfigurations": [_frontend(site, ip) for ip in balancer["frontendIPs"]],
            "backendAddressPools": [{"name": balancer["backendPool"]["name"]}],
        }
        if balancer["type"] == "Public":
            outbound = {
                "protocol": "All",
                "frontendIPConfigurations": frontends,
                "backendAddressPool": pool,
            }
            properties["outboundRules"] = [
                {"name": "OutboundNATAllProtocols", "properties": outbound | idle}
            ]
        if field == "apiServerLB":
            https = {
                "protocol": "Tcp",
                "frontendPort": api_port,
                "backendPort": api_port,
                "disableOutboundSnat": True,
                "enableFloatingIP": False,
                "loadDistribution": "Default",
                "probe": {"id": f"{balancer_id}/probes/HTTPSProbe"},
                "frontendIPConfiguration": frontends[0],
                "backendAddressPool": pool,
            }
            properties["loadBalancingRules"] = [{"name": "LBRuleHTTPS", "properties": https | idle}]
            probe = {"protocol": "Https", "port": api_port, "requestPath": "/readyz"}
            pace = {"intervalInSeconds": 15, "probeThreshold": 1}
            properties["probes"] = [{"name": "HTTPSProbe", "properties": probe | pace}]
        body = site.body_at_the_edge(properties, role=role, sku={"name": "Standard"})
        await arm.ensure(balancer_id, body)


async def ensure_nat_rule(arm: Arm, site: Site, vm: str) -> None:
    """Give a VM the first free port. Only Azure records which one that was."""
    balancer = site.network["apiServerLB"]
    balancer_id = site.id("loadBalancers", balancer["name"])
    async with arm.lock(balancer_id):
        rules = await arm.items(f"{balancer_id}/inboundNatRules")
        if any(rule["name"] == vm for rule in rules):
            return
        taken = {rule["properties"].get("frontendPort") for rule in rules}
        free = [port for port in _SSH_PORTS if port not in taken]
        if not free:
            raise NotYet(f"{balancer['name']} has no free port for SSH")
        properties = {
            "protocol": "Tcp",
            "frontendPort": free[0],
            "backendPort": 22,
            "idleTimeoutInMinutes": 4,
            "enableFloatingIP": False,
            "frontendIPConfiguration": _frontend_refs(site, balancer)[0],
        }
        await arm.put(nat_rule_id(site, vm), {"properties": properties})


def _frontend_refs(site: Site, balancer: Json) -> list[Json]:
    parent = site.id("loadBalancers", balancer["name"])
    return [
        {"id": f"{parent}/frontendIPConfigurations/{frontend['name']}"}
        for frontend in balancer["frontendIPs"]
    ]


def _frontend(site: Site, frontend: Json) -> Json:
    properties: Json
    if address := frontend.get("publicIP"):
        properties = {"publicIPAddress": {"id": site.id("publicIPAddresses", address["name"])}}
    else:
        properties = {
            "subnet": {"id": site.subnet_id(site.subnets_for("control-plane")[0]["name"])},
            "privateIPAllocationMethod": "Static",
            "privateIPAddress": frontend["privateIP"],
        }
    return {"name": frontend["name"], "properties": properties}
