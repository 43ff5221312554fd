"""Typed views of the Azure resources that we read."""

from collections.abc import Iterable
from typing import TypeVar

from capz_bastion.api import marks
from capz_bastion.api.raw import Attribute, View, flag, many, number, text, text_map, texts
from capz_bastion.model import ids
from capz_bastion.model.addresses import AddressSet

R = TypeVar("R", bound="AzureResource")


def link(field: str) -> Attribute[str]:
    """The ID of the resource that a property refers to."""
    return text("properties", field, "id")


def links(*path: str) -> Attribute[list[str]]:
    return Attribute(lambda value: [item["id"] for item in value or ()], "properties", *path)


def one_or_many(singular: str, plural: str) -> Attribute[list[str]]:
    """Azure has many properties twice, for one value and for a list, and fills either."""

    def read(properties: dict[str, list[str]] | None) -> list[str]:
        found = properties or {}
        return found.get(plural) or ([str(value)] if (value := found.get(singular)) else [])

    return Attribute(read, "properties")


def named(resources: Iterable[R], name: str) -> R | None:
    return next((found for found in resources if ids.same(found.name, name)), None)


class AzureResource(View):
    id = text("id")
    name = text("name")
    etag = text("etag")
    location = text("location")
    edge_zone = text("extendedLocation", "name")
    sku = text("sku", "name")
    tags = text_map("tags")
    _state = text("properties", "provisioningState")

    @property
    def provisioning_state(self) -> str:
        return self._state or "Succeeded"

    @property
    def succeeded(self) -> bool:
        """Whether the resource exists and its last operation succeeded."""
        return bool(self) and self.provisioning_state == "Succeeded"

    @property
    def busy(self) -> bool:
        """Whether an operation on the resource is under way."""
        return self.provisioning_state not in ("Succeeded", "Failed", "Canceled")

    def tag(self, name: str) -> str | None:
        return next((value for key, value in self.tags.items() if ids.same(key, name)), None)

    @property
    def owner_tag(self) -> str | None:
        """The cluster whose bastion owns the resource, as `namespace/name`."""
        return self.tag(marks.OWNER_TAG)


class SecurityRule(AzureResource):
    description = text("properties", "description")
    priority = number("properties", "priority")
    direction = text("properties", "direction")
    access = text("properties", "access")
    protocol = text("properties", "protocol")
    sources = one_or_many("sourceAddressPrefix", "sourceAddressPrefixes")
    source_ports = one_or_many("sourcePortRange", "sourcePortRanges")
    has_source_groups = flag("properties", "sourceApplicationSecurityGroups")
    destinations = one_or_many("destinationAddressPrefix", "destinationAddressPrefixes")
    destination_ports = one_or_many("destinationPortRange", "destinationPortRanges")
    has_destination_groups = flag("properties", "destinationApplicationSecurityGroups")

    @property
    def allows(self) -> bool:
        return self.access.lower() == "allow"

    @property
    def normalized(self) -> tuple[object, ...]:
        """Equal for two rules that differ only in how Azure spells them."""
        scalars = self.description, self.direction, self.access, self.protocol
        lists = self.sources, self.source_ports, self.destinations, self.destination_ports
        sets = (frozenset(map(str.lower, items)) for items in lists)
        return self.priority, *map(str.lower, scalars), *sets


class SecurityGroup(AzureResource):
    rules = many(SecurityRule, "properties", "securityRules")
    subnet_ids = links("subnets")
    nic_ids = links("networkInterfaces")

    @classmethod
    def of_rules(cls, rules: Iterable[SecurityRule], name: str = "") -> "SecurityGroup":
        return cls(name=name, properties={"securityRules": list(rules)})


class Subnet(AzureResource):
    prefixes = one_or_many("addressPrefix", "addressPrefixes")
    security_group_id = link("networkSecurityGroup")
    route_table_id = link("routeTable")
    _ip_configuration_ids = links("ipConfigurations")

    @property
    def ranges(self) -> AddressSet:
        return AddressSet.of(self.prefixes)

    @property
    def occupant_ids(self) -> list[str]:
        """The NICs, hosts and load balancers that have an address in the subnet."""
        return sorted(set(map(ids.top, self._ip_configuration_ids)))


class Peering(AzureResource):
    state = text("properties", "peeringState")
    remote_vnet_id = link("remoteVirtualNetwork")
    remote_prefixes = texts("properties", "remoteAddressSpace", "addressPrefixes")


class VirtualNetwork(AzureResource):
    prefixes = texts("properties", "addressSpace", "addressPrefixes")
    subnets = many(Subnet, "properties", "subnets")
    peerings = many(Peering, "properties", "virtualNetworkPeerings")

    @property
    def ranges(self) -> AddressSet:
        return AddressSet.of(self.prefixes)

    @property
    def ranges_with_peers(self) -> AddressSet:
        """What the VirtualNetwork service tag is known to cover."""
        remote = (prefix for peering in self.peerings for prefix in peering.remote_prefixes)
        return AddressSet.of([*self.prefixes, *remote])


class PublicIP(AzureResource):
    address = text("properties", "ipAddress")
    ip_version = text("properties", "publicIPAddressVersion")
    dns_label = text("properties", "dnsSettings", "domainNameLabel")
    _ip_configuration_id = link("ipConfiguration")
    _nat_gateway_id = link("natGateway")

    @property
    def attached_to(self) -> str:
        """The ID of the NIC, host, load balancer or NAT gateway that has this IP."""
        return ids.top(self._ip_configuration_id or self._nat_gateway_id)


class IpConfiguration(AzureResource):
    primary = flag("properties", "primary")
    private_address = text("properties", "privateIPAddress")
    ip_version = text("properties", "privateIPAddressVersion")
    subnet_id = link("subnet")
    public_ip_id = link("publicIPAddress")
    pool_ids = links("loadBalancerBackendAddressPools")
    nat_rule_ids = links("loadBalancerInboundNatRules")


class Addressed(AzureResource):
    """A resource with IP configurations."""

    ip_configurations = many(IpConfiguration, "properties", "ipConfigurations")

    @property
    def primary_configuration(self) -> IpConfiguration:
        """The one marked as primary, or else the first."""
        return max(self.ip_configurations, key=lambda c: c.primary, default=IpConfiguration())

    @property
    def private_addresses(self) -> list[str]:
        return [c.private_address for c in self.ip_configurations if c.private_address]


class NetworkInterface(Addressed):
    security_group_id = link("networkSecurityGroup")
    vm_id = link("virtualMachine")


class BastionHost(Addressed):
    """A host of the Azure Bastion service."""

    dns_name = text("properties", "dnsName")
    tunneling = flag("properties", "enableTunneling")
    _developer_vnet_id = link("virtualNetwork")

    @property
    def vnet_id(self) -> str:
        # The Developer SKU has no subnet.
        return ids.top(self.primary_configuration.subnet_id) or self._developer_vnet_id


class LoadBalancerRule(AzureResource):
    """An inbound NAT rule, a balancing rule or an outbound rule."""

    protocol = text("properties", "protocol")
    frontend_id = link("frontendIPConfiguration")
    frontend_port = number("properties", "frontendPort")
    first_frontend_port = number("properties", "frontendPortRangeStart")
    last_frontend_port = number("properties", "frontendPortRangeEnd")
    # 0 stands for every port.
    backend_port = Attribute[int | None](lambda port: port, "properties", "backendPort")
    floating_ip = flag("properties", "enableFloatingIP")
    pool_id = link("backendAddressPool")
    pool_ids = links("backendAddressPools")


class LoadBalancer(AzureResource):
    frontends = many(IpConfiguration, "properties", "frontendIPConfigurations")
    nat_rules = many(LoadBalancerRule, "properties", "inboundNatRules")
    balancing_rules = many(LoadBalancerRule, "properties", "loadBalancingRules")
    outbound_rules = many(LoadBalancerRule, "properties", "outboundRules")

    def public_ip_id_of(self, rule: LoadBalancerRule) -> str:
        frontend = named(self.frontends, ids.last(rule.frontend_id))
        return frontend.public_ip_id if frontend else ""


class Route(AzureResource):
    prefix = text("properties", "addressPrefix")
    next_hop = text("properties", "nextHopType")


class RouteTable(AzureResource):
    routes = many(Route, "properties", "routes")


class NicReference(AzureResource):
    primary = flag("properties", "primary")


class VirtualMachine(AzureResource):
    nics = many(NicReference, "properties", "networkProfile", "networkInterfaces")
    extensions = many(AzureResource, "resources")
    scale_set_id = link("virtualMachineScaleSet")
    has_old_model = Attribute(lambda latest: latest is False, "properties", "latestModelApplied")
    has_instance_view = flag("properties", "instanceView")
    _keys = many(View, "properties", "osProfile", "linuxConfiguration", "ssh", "publicKeys")
    _statuses = many(View, "properties", "instanceView", "statuses")

    @property
    def ssh_keys(self) -> list[str]:
        return [key.get("keyData") or "" for key in self._keys]

    @property
    def power_state(self) -> str:
        """Such as `running` or `deallocated`, or "" if Azure doesn't say."""
        states = (str(status.get("code")).partition("PowerState/")[2] for status in self._statuses)
        return next(filter(None, states), "")
