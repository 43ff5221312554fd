"""A cluster's vnet, subnets, addresses and Azure Bastion, and the order of their deletion."""

from collections.abc import Sequence

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.capz import load_balancers, security_groups
from capz_bastion.sandbox.standin.capz.site import Site, delete_owned
from capz_bastion.sandbox.standin.objects import Json, annotations, dig
from capz_bastion.sandbox.standin.world import NotYet

# A subnet has no tags. CAPZ knows the ones it made in a user's vnet by their ASO objects.
_CREATED_SUBNETS = "sandbox.bastion.cluster.x-k8s.io/created-subnets"
_SUBNET_LINKS = {
    "networkSecurityGroup": ("securityGroup", "networkSecurityGroups"),
    "routeTable": ("routeTable", "routeTables"),
    "natGateway": ("natGateway", "natGateways"),
}


async def ensure_groups(arm: Arm, site: Site) -> None:
    for group in filter(site.gets, site.groups):
        await arm.ensure(group, site.body({}, name=group.rpartition("/")[2], role="common"))


async def ensure_vnet(arm: Arm, site: Site) -> None:
    vnet = site.network["vnet"]
    live = await arm.get(site.resolve(site.vnet))
    if live is None:
        if not site.gets(site.vnet):
            raise NotYet("the cluster that owns the vnet's ASO object has not built it")
        space = {"addressSpace": {"addressPrefixes": vnet["cidrBlocks"]}}
        body = site.body_at_the_edge(space, name=vnet["name"], role="common")
        live = await arm.put(site.vnet, body)
    vnet["id"] = live["id"]
    vnet["cidrBlocks"] = live["properties"]["addressSpace"]["addressPrefixes"]
    vnet.pop("tags", None)
    if live.get("tags"):
        vnet["tags"] = live["tags"]


async def ensure_route_tables(arm: Arm, site: Site) -> None:
    for name in _route_tables(site):
        await arm.ensure(site.id("routeTables", name), site.body({}, name=name))


async def ensure_public_ips(arm: Arm, site: Site, zones: Sequence[str]) -> None:
    for address in _public_ips(site):
        await ensure_public_ip(arm, site, address, zones)


async def ensure_public_ip(arm: Arm, site: Site, address: Json, zones: Sequence[str]) -> None:
    properties: Json = {"publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4"}
    if dns_name := address.get("dnsName"):
        properties["dnsSettings"] = {"domainNameLabel": dns_name.partition(".")[0]}
    is_regional = site.bastion and address is site.bastion["publicIP"]
    build = site.body if is_regional else site.body_at_the_edge
    body = build(properties, name=address["name"], sku={"name": "Standard"}, zones=zones)
    await arm.ensure(site.id("publicIPAddresses", address["name"]), body)


async def ensure_nat_gateways(arm: Arm, site: Site) -> None:
    for gateway in _nat_gateways(site):
        address = {"id": site.id("publicIPAddresses", gateway["ip"]["name"])}
        body = site.body(
            {"publicIpAddresses": [address]}, name=gateway["name"], sku={"name": "Standard"}
        )
        if site.gets(gateway_id := site.id("natGateways", gateway["name"])):
            gateway["id"] = (await arm.ensure(gateway_id, body))["id"]


async def ensure_subnets(arm: Arm, site: Site, azure_cluster: Json) -> None:
    for subnet in _subnets(site):
        if not site.gets(subnet_id := site.subnet_id(subnet["name"])):
            continue
        links = {
            link: {"id": site.id(collection, name)}
            for link, (field, collection) in _SUBNET_LINKS.items()
            if (name := dig(subnet, field, "name"))
        }
        live = await arm.get(subnet_id)
        if live is None and not site.vnet_is_managed:
            created = " ".join(sorted({*_created_subnets(azure_cluster), subnet["name"]}))
            azure_cluster["metadata"].setdefault("annotations", {})[_CREATED_SUBNETS] = created
        if live is None or (site.vnet_is_managed and _lacks(live, links)):
            cidrs = subnet["cidrBlocks"]
            ranges = {
                "addressPrefixes": cidrs,
                **({} if cidrs[1:] else {"addressPrefix": cidrs[0]}),
            }
            live = await arm.put(subnet_id, {"properties": ranges | links})
        if subnet["role"] != "bastion":
            has = live["properties"]
            subnet["id"] = live["id"]
            subnet["cidrBlocks"] = has.get("addressPrefixes") or [has["addressPrefix"]]


async def ensure_bastion(arm: Arm, site: Site, bastion: Json) -> None:
    configuration = {
        "subnet": {"id": site.subnet_id(bastion["subnet"]["name"])},
        "publicIPAddress": {"id": site.id("publicIPAddresses", bastion["publicIP"]["name"])},
        "privateIPAllocationMethod": "Dynamic",
    }
    properties = {
        "enableTunneling": bastion.get("enableTunneling", False),
        "ipConfigurations": [{"name": f"{bastion['name']}-bastionIP", "properties": configuration}],
    }
    sku = {"name": bastion.get("sku", "Basic")}
    body = site.body(properties, name=bastion["name"], role="Bastion", sku=sku)
    if site.gets(host_id := site.id("bastionHosts", bastion["name"])):
        await arm.ensure(host_id, body)


async def ensure_private_dns(arm: Arm, site: Site) -> None:
    """Only the zone: nothing here resolves a name, so it needs no link and no record."""
    await arm.ensure(_private_zone(site), site.body({}) | {"location": "global"})


def _private_zone(site: Site) -> str:
    return site.id("privateDnsZones", f"{site.cluster_name}.capz.io")


async def delete_piecemeal(arm: Arm, site: Site, azure_cluster: Json) -> None:
    """Delete CAPZ's resources, newest first. Fails at one that something else still uses."""

    async def delete(collection: str, specs: Sequence[Json]) -> None:
        await delete_owned(arm, site, (site.id(collection, spec["name"]) for spec in specs))

    await delete("bastionHosts", [site.bastion] if site.bastion else [])
    await delete_owned(arm, site, [_private_zone(site)] if site.is_private else [])
    await delete("loadBalancers", load_balancers.wanted(site))
    for subnet in _subnets(site):
        if site.vnet_is_managed or subnet["name"] in _created_subnets(azure_cluster):
            await arm.delete(site.subnet_id(subnet["name"]))
    await delete("natGateways", _nat_gateways(site))
    await delete("publicIPAddresses", _public_ips(site))
    rest = [
        *(site.id("routeTables", name) for name in _route_tables(site)),
        *(site.id("networkSecurityGroups", name) for name in security_groups.wanted(site)),
        site.vnet,
    ]
    await delete_owned(arm, site, rest)


def _subnets(site: Site) -> list[Json]:
    return [*site.network["subnets"], *([site.bastion["subnet"]] if site.bastion else [])]


def _created_subnets(azure_cluster: Json) -> list[str]:
    return str(annotations(azure_cluster).get(_CREATED_SUBNETS, "")).split()


def _lacks(subnet: Json, links: Json) -> bool:
    return any(
        (dig(subnet, "properties", link, "id") or "").lower() != target["id"].lower()
        for link, target in links.items()
    )


def _route_tables(site: Site) -> set[str]:
    return {name for s in site.network["subnets"] if (name := dig(s, "routeTable", "name"))}


def _nat_gateways(site: Site) -> list[Json]:
    return [s["natGateway"] for s in site.network["subnets"] if dig(s, "natGateway", "name")]


def _public_ips(site: Site) -> list[Json]:
    frontends = [ip for balancer in load_balancers.wanted(site) for ip in balancer["frontendIPs"]]
    return [
        *(frontend["publicIP"] for frontend in frontends if "publicIP" in frontend),
        *(gateway["ip"] for gateway in _nat_gateways(site)),
        *([site.bastion["publicIP"]] if site.bastion else []),
    ]
