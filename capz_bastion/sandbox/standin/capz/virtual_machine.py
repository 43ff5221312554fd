"""The Azure resources behind one AzureMachine: NAT rule, public IP, NICs and VM."""

import base64
from dataclasses import dataclass

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.capz import load_balancers, network
from capz_bastion.sandbox.standin.capz.defaults import has_ipv6
from capz_bastion.sandbox.standin.capz.site import Site, delete_owned, vm_sizes
from capz_bastion.sandbox.standin.objects import Json, dig, name_of
from capz_bastion.sandbox.standin.world import NotYet

_DEFAULT_IMAGE = (
    "/CommunityGalleries/ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019/Images/capi-ubun2-2404"
)


class Hopeless(Exception):
    """CAPZ gives up on the AzureMachine for good."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class VirtualMachine:
    arm: Arm
    site: Site
    azure_machine: Json
    control_plane: bool

    async def ensure(self, machine_spec: Json, custom_data: str) -> Json:
        """Build what is missing and return the VM. A VM that exists is never updated."""
        live = await self.arm.get(self._id)
        if live is None:
            if self._spec.get("providerID"):
                raise Hopeless("UpdateError", f"VM {self._name} has been deleted")
            await self._check_size()
        if self.control_plane:
            await load_balancers.ensure_nat_rule(self.arm, self.site, self._name)
        if self._has_public_ip:
            await network.ensure_public_ip(self.arm, self.site, {"name": f"pip-{self._name}"}, ())
        for index, nic_id in enumerate(self._nic_ids):
            await self.arm.ensure(nic_id, self._nic(index))
        return live or await self.arm.put(self._id, self._vm(machine_spec, custom_data))

    async def addresses(self) -> list[Json]:
        found = [{"type": "InternalDNS", "address": self._name}]
        for nic_id in self._nic_ids:
            nic = await self.arm.get(nic_id)
            for configuration in dig(nic, "properties", "ipConfigurations") or []:
                has = configuration["properties"]
                if private := has.get("privateIPAddress"):
                    found.append({"type": "InternalIP", "address": private})
                if attached := dig(has, "publicIPAddress", "id"):
                    # CAPZ keeps only the name, and looks for it in the VM's resource group.
                    name = attached.rpartition("/")[2]
                    public = await self.arm.get(self.site.id("publicIPAddresses", name))
                    if not (address := dig(public, "properties", "ipAddress")):
                        raise NotYet(f"public IP {name} is not in the resource group of its VM")
                    found.append({"type": "ExternalIP", "address": address})
        return found

    async def delete(self) -> None:
        for resource_id in (self._id, *self._nic_ids):
            await self.arm.delete(resource_id)
        if self.control_plane and "apiServerLB" in self.site.network:
            await self.arm.delete(load_balancers.nat_rule_id(self.site, self._name))
        if self._has_public_ip:
            await delete_owned(self.arm, self.site, [self._public_ip_id])

    @property
    def _name(self) -> str:
        return name_of(self.azure_machine)

    @property
    def _spec(self) -> Json:
        spec: Json = self.azure_machine["spec"]
        return spec

    @property
    def _id(self) -> str:
        return self.site.id("virtualMachines", self._name)

    @property
    def _tags(self) -> Json:
        for_cloud_provider = {f"kubernetes.io_cluster_{self.site.cluster_name}": "owned"}
        return {**self._spec.get("additionalTags", {}), **for_cloud_provider}

    @property
    def _has_public_ip(self) -> bool:
        return not self.control_plane and bool(self._spec.get("allocatePublicIP"))

    @property
    def _public_ip_id(self) -> str:
        return self.site.id("publicIPAddresses", f"pip-{self._name}")

    @property
    def _nic_ids(self) -> list[str]:
        count = len(self._spec["networkInterfaces"])
        suffixes = [""] if count == 1 else [f"-{index}" for index in range(count)]
        return [self.site.id("networkInterfaces", f"{self._name}-nic{end}") for end in suffixes]

    async def _check_size(self) -> None:
        name = self._spec["vmSize"]
        sizes = {size["name"].lower(): size for size in await vm_sizes(self.arm, self.site)}
        if name.lower() not in sizes:
            raise Hopeless("InvalidConfiguration", f"this location has no VM size {name}")
        has = {entry["name"]: entry["value"] for entry in sizes[name.lower()]["capabilities"]}
        if float(has["vCPUs"]) < 2 or float(has["MemoryGB"]) < 2:
            raise Hopeless("CreateError", f"VM size {name} has under 2 vCPUs or 2 GiB of memory")

    def _subnet_name(self, index: int) -> str:
        """The name in the spec, unchecked. Without one, choose by role and store it in the spec."""
        interface = self._spec["networkInterfaces"][index]
        if not interface.get("subnetName"):
            subnets = self.site.subnets_for("control-plane" if self.control_plane else "node")
            if len(subnets) != 1:
                raise NotYet(f"subnetName is needed, as {len(subnets)} subnets have this role")
            interface["subnetName"] = subnets[0]["name"]
        return str(interface["subnetName"])

    def _nic(self, index: int) -> Json:
        subnet_name = self._subnet_name(index)
        common = {
            "subnet": {"id": self.site.subnet_id(subnet_name)},
            "privateIPAllocationMethod": "Dynamic",
        }
        primary = {**common, "primary": True, **({} if index else self._ways_out(subnet_name))}
        configurations = [{"name": "pipConfig", "properties": primary}]
        if has_ipv6(self.site.network["vnet"]):
            secondary = {**common, "primary": False, "privateIPAddressVersion": "IPv6"}
            configurations.append({"name": "ipConfigv6", "properties": secondary})
        properties = {
            "enableIPForwarding": self._spec.get("enableIPForwarding", False),
            "ipConfigurations": configurations,
        }
        name = self._nic_ids[index].rpartition("/")[2]
        return self.site.body_at_the_edge(properties, name=name, tags=self._tags)

    def _ways_out(self, subnet_name: str) -> Json:
        """The public IP, or the load balancer pools and NAT rule, of the first NIC."""
        if self._has_public_ip:
            return {"publicIPAddress": {"id": self._public_ip_id}}
        spec, links = self.site.network, {}
        if not self.control_plane:
            # A subnet that the spec doesn't list never counts as having a NAT gateway.
            listed = next((s for s in spec["subnets"] if s["name"] == subnet_name), None)
            balancers = [] if dig(listed, "natGateway", "name") else [spec.get("nodeOutboundLB")]
        elif spec["apiServerLB"]["type"] == "Internal":
            balancers = [spec["apiServerLB"], spec.get("controlPlaneOutboundLB")]
        else:
            balancers = [spec["apiServerLB"]]
            nat_rule = load_balancers.nat_rule_id(self.site, self._name)
            links["loadBalancerInboundNatRules"] = [{"id": nat_rule}]
        links["loadBalancerBackendAddressPools"] = [
            {"id": load_balancers.pool_id(self.site, balancer)}
            for balancer in balancers
            if balancer
        ]
        return links

    def _vm(self, machine_spec: Json, custom_data: str) -> Json:
        spec = self._spec
        key = {
            "path": "/home/capi/.ssh/authorized_keys",
            "keyData": base64.b64decode(spec["sshPublicKey"]).decode(),
        }
        properties = {
            "hardwareProfile": {"vmSize": spec["vmSize"]},
            "storageProfile": {
                "imageReference": _image(spec.get("image"), machine_spec.get("version")),
                "osDisk": {
                    "name": f"{self._name}_OSDisk",
                    "createOption": "FromImage",
                    "caching": dig(spec, "osDisk", "cachingType") or "None",
                    "osType": dig(spec, "osDisk", "osType") or "Linux",
                    "diskSizeGB": dig(spec, "osDisk", "diskSizeGB") or 30,
                },
            },
            "osProfile": {
                "computerName": self._name,
                "adminUsername": "capi",
                "customData": custom_data,
                "allowExtensionOperations": not spec.get("disableExtensionOperations"),
                "linuxConfiguration": {
                    "disablePasswordAuthentication": True,
                    "ssh": {"publicKeys": [key]},
                },
            },
            "diagnosticsProfile": {"bootDiagnostics": _boot_diagnostics(spec)},
            "networkProfile": {
                "networkInterfaces": [
                    {"id": nic_id, "properties": {"primary": index == 0}}
                    for index, nic_id in enumerate(self._nic_ids)
                ]
            },
        }
        zone = machine_spec.get("failureDomain") or spec.get("failureDomain")
        return self.site.body_at_the_edge(
            properties,
            name=self._name,
            role="control-plane" if self.control_plane else "node",
            tags=self._tags,
            zones=[zone] if zone else None,
        )


def _boot_diagnostics(spec: Json) -> Json:
    """CAPZ's webhook defaults to storage that Azure manages."""
    boot = dig(spec, "diagnostics", "boot") or {}
    storage = boot.get("storageAccountType", "Managed")
    if storage == "UserManaged":
        return {"enabled": True, "storageUri": dig(boot, "userManaged", "storageAccountURI")}
    return {"enabled": storage != "Disabled"}


def _image(image: Json | None, kubernetes_version: str | None) -> Json:
    if not image:
        if not kubernetes_version:
            raise NotYet("the default image needs the Machine's Kubernetes version")
        version = kubernetes_version.removeprefix("v")
        return {"communityGalleryImageId": f"{_DEFAULT_IMAGE}/Versions/{version}"}
    if offer := image.get("marketplace"):
        return {field: offer[field] for field in ("publisher", "offer", "sku", "version")}
    if gallery := image.get("computeGallery") or image.get("sharedGallery"):
        path = "/CommunityGalleries/{gallery}/Images/{name}/Versions/{version}"
        return {"communityGalleryImageId": path.format_map(gallery)}
    return {"id": image["id"]}
