"""A dual-stack NIC with its vnet, NSGs and load balancer, as the JSON that Azure returns."""

GROUP = "/subscriptions/s/resourceGroups/demo"


def allow(source, *, to="*"):
    ends = {"sourceAddressPrefixes": [source], "destinationAddressPrefixes": [to]}
    fixed = {"access": "Allow", "direction": "Inbound", "protocol": "Tcp"}
    return {**fixed, **ends, "destinationPortRanges": ["22"]}


class Network:
    def __init__(self, on_subnet=None, on_nic=None, *, sku="Standard", space=("10.0.0.0/16",)):
        self.resources, self.sku = {}, sku
        self.private = {4: "10.0.0.4", 6: "fd00::4"}
        subnet = {"name": "nodes", "properties": self._nsg_link("subnet-nsg", on_subnet)}
        addresses = {"addressPrefixes": list(space)}
        vnet = self._add("virtualNetworks", "vnet", addressSpace=addresses, subnets=[subnet])
        self.configs = {
            family: {"privateIPAddress": address, "subnet": {"id": f"{vnet['id']}/subnets/nodes"}}
            for family, address in self.private.items()
        }
        configs = [{"properties": config} for config in self.configs.values()]
        nsg = self._nsg_link("nic-nsg", on_nic)
        self.nic = self._add("networkInterfaces", "nic", ipConfigurations=configs, **nsg)
        self.balancer = self._add("loadBalancers", "lb", frontendIPConfigurations=[])
        for family, address in ((4, "20.0.0.2"), (6, "2603::2")):
            properties = {"publicIPAddress": self._public_ip(f"lb-ip-{family}", address)}
            frontend = {"name": f"front-{family}", "properties": properties}
            self.balancer["properties"]["frontendIPConfigurations"].append(frontend)

    def look_up(self, resource_id):
        return self.resources.get(resource_id.lower())

    def hide(self, name):
        self.resources = {key: r for key, r in self.resources.items() if r["name"] != name}

    def attach(self, family):
        address = {4: "20.0.0.1", 6: "2603::1"}[family]
        self.configs[family]["publicIPAddress"] = self._public_ip(f"ip-{family}", address)
        return address

    def forward(
        self,
        family=4,
        outer=2201,
        inner=22,
        protocol="Tcp",
        kind="inboundNatRules",
        joined=True,
        floating=False,
    ):
        name, balancer = f"to-{family}-{outer}", self.balancer["id"]
        properties = {
            "frontendIPConfiguration": {
                "id": f"{balancer}/frontendIPConfigurations/front-{family}"
            },
            "frontendPort": outer,
            "backendPort": inner,
            "protocol": protocol,
            "enableFloatingIP": floating,
        }
        rule = {"id": f"{balancer}/{kind}/{name}", "name": name, "properties": properties}
        self.balancer["properties"].setdefault(kind, []).append(rule)
        field, member = "loadBalancerInboundNatRules", rule["id"]
        if kind == "loadBalancingRules":
            field, member = (
                "loadBalancerBackendAddressPools",
                f"{balancer}/backendAddressPools/{name}",
            )
            properties["backendAddressPool"] = {"id": member}
        if joined:
            # Azure doesn't keep the case of IDs.
            self.configs[family].setdefault(field, []).append({"id": member.upper()})
        return {4: "20.0.0.2", 6: "2603::2"}[family]

    def _add(self, collection, name, **properties):
        resource_id = f"{GROUP}/providers/Microsoft.Network/{collection}/{name}"
        resource = {"id": resource_id, "name": name, "properties": properties}
        self.resources[resource_id.lower()] = resource
        return resource

    def _public_ip(self, name, address):
        public_ip = self._add("publicIPAddresses", name, ipAddress=address)
        public_ip |= {"sku": {"name": self.sku}} if self.sku else {}
        return {"id": public_ip["id"]}

    def _nsg_link(self, name, written):
        if written is None:
            return {}
        rules = [
            {"name": f"rule-{index}", "properties": rule | {"priority": 100 + index}}
            for index, rule in enumerate(written)
        ]
        nsg = self._add("networkSecurityGroups", name, securityRules=rules[::-1])
        return {"networkSecurityGroup": {"id": nsg["id"]}}
