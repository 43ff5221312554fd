"""What users write: `bastionSpec` on an AzureCluster, or the spec of a Bastion.

The CRD has no defaults, so none is stored. VMs are replaced when a hash of this input changes, and
a new default of ours must not change that hash.
"""

from collections.abc import Container
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from capz_bastion.api.base import Excludes, Model, OneOf
from capz_bastion.api.cloud_init import CloudInit
from capz_bastion.api.values import (
    DURATION,
    OBJECT_NAME,
    AzureName,
    LongDuration,
    ObjectName,
    Source,
    Text,
    TextOrNumber,
)
from capz_bastion.reasons import Reason

StrategyName = Literal["azureBastion", "azureMachine", "controlPlaneNode"]
STRATEGIES: tuple[StrategyName, ...] = ("azureBastion", "azureMachine", "controlPlaneNode")


def strategy_named_in(spec: Container[str]) -> StrategyName | None:
    """The strategy of a spec that is not parsed, and may be invalid."""
    return next((name for name in STRATEGIES if name in spec), None)


def spec_path(copied: bool) -> str:
    """The field in which the user wrote the spec: on the AzureCluster, or in a Bastion."""
    return "spec.bastionSpec" if copied else "spec"


class ObjectRef(Model):
    name: ObjectName = Field(description="The object's name, in the Bastion's namespace.")


class IngressRule(Model):
    constraints = (OneOf(("source", "sources")),)

    name: AzureName = Field(description="Names the rule. In Azure it gets a prefix of ours.")
    description: Annotated[str, Field(max_length=140)] = Field("", description="Shown in Azure.")
    protocol: Literal["Tcp", "Udp", "Icmp", "*"] = Field("Tcp", description="Defaults to Tcp.")
    direction: Literal["Inbound", "Outbound"] = Field("Inbound", description="Defaults to Inbound.")
    action: Literal["Allow", "Deny"] = Field("Allow", description="Defaults to Allow.")
    priority: Annotated[StrictInt, Field(ge=100, le=4096)] | None = Field(
        None,
        description="Orders your rules. We use the number if it is free and ahead of our final "
        "deny. Otherwise we renumber the rules and keep their order.",
    )
    source: Source | None = Field(None, description="One address, CIDR range or service tag.")
    sources: Annotated[list[Source], Field(min_length=1, max_length=200)] | None = Field(
        None, description="Addresses, CIDR ranges or service tags."
    )
    source_ports: TextOrNumber = Field("*", description="A port, a range or *. Defaults to *.")
    destination: Source = Field(
        "*", description="Defaults to the bastion. On a shared NSG it must lie inside the bastion."
    )
    destination_ports: TextOrNumber = Field(
        "22", description="A port, a range or *. Defaults to 22."
    )


class SecurityGroupSpec(Model):
    name: AzureName | None = Field(
        None, description="The NSG, in the vnet's resource group. An existing one is borrowed."
    )
    ingress_rules: Annotated[list[IngressRule], Field(max_length=50)] = Field(
        [], description="Rules in CAPZ's form, for what allowedCIDRs can't say."
    )


class SshAccess(Model):
    allowed_cidrs: Annotated[list[Source], Field(max_length=1000)] = Field(
        [],
        description="Who may reach port 22: addresses, CIDR ranges, VirtualNetwork, Internet "
        "or *. With neither this nor an ingress rule, the port is closed until a grant opens it.",
    )
    security_group: SecurityGroupSpec = Field(
        SecurityGroupSpec.model_construct(), description="The network security group and its rules."
    )


class ControlPlaneNodeSpec(SshAccess):
    pass


class RouteTableSpec(Model):
    name: AzureName = Field(description="An existing route table in the vnet's resource group.")


class SubnetSpec(Model):
    name: AzureName | None = Field(
        None, description="Defaults to <cluster>-bastion-subnet. An existing one is borrowed."
    )
    cidr_blocks: Annotated[list[Source], Field(max_length=2)] = Field(
        [], description="One range per IP family. Defaults to a free block at the top of the vnet."
    )
    route_table: RouteTableSpec | None = Field(None, description="A route table to attach.")


class PublicIPSpec(Model):
    name: AzureName | None = Field(
        None, description="In the cluster's resource group. An existing one is borrowed."
    )
    dns_name: Annotated[str, Field(max_length=253)] | None = Field(
        None, description="A DNS label, or a full name whose first label is used."
    )


class MachinePublicIP(PublicIPSpec):
    enabled: StrictBool = Field(
        True, description="Set to false to arrive by VPN, at the private address."
    )


class ImagePlan(Model):
    publisher: Text = Field(description="The plan's publisher.")
    offer: Text = Field(description="The plan's offer.")
    sku: Text = Field(description="The plan's SKU.")


class MarketplaceImage(Model):
    publisher: Text = Field(description="The image's publisher.")
    offer: Text = Field(description="The image's offer.")
    sku: Text = Field(description="The image's SKU.")
    version: Text = Field(description="A version, or latest.")
    third_party_image: StrictBool = Field(False, description="Whether the image needs a plan.")


class GalleryImage(Model):
    gallery: Text = Field(description="The gallery's name.")
    name: Text = Field(description="The image's name.")
    version: Text = Field(description="A version, or latest.")
    subscription_id: Text | None = Field(None, description="A private gallery's subscription.")
    resource_group: Text | None = Field(None, description="A private gallery's resource group.")
    plan: ImagePlan | None = Field(None, description="The marketplace plan that the image needs.")


class Image(Model):
    constraints = (OneOf(("id", "marketplace", "computeGallery")),)

    id: Text | None = Field(None, description="An image's resource ID.")
    marketplace: MarketplaceImage | None = Field(None, description="A marketplace image.")
    compute_gallery: GalleryImage | None = Field(None, description="A compute gallery image.")


class Metadata(Model):
    labels: dict[str, str] = Field({}, description="Labels for each Machine and AzureMachine.")
    annotations: dict[str, str] = Field(
        {}, description="Annotations for each Machine and AzureMachine."
    )


class OnDemand(Model):
    idle_after: LongDuration = Field(
        "30m", description="How long the hosts stay after the last grant. Defaults to 30m."
    )


class AzureMachineSpec(SshAccess):
    constraints = (
        Excludes("bootstrapDataSecretName", ("sshPublicKeys",), "replaces our cloud-init whole"),
        Excludes("cloudInit", ("bootstrapDataSecretName",), "adds to our own cloud-init"),
        Excludes(
            "machineRef",
            (
                "replicas",
                "sshPublicKeys",
                "bootstrapDataSecretName",
                "azureMachineTemplates",
                "vmSize",
                "image",
                "failureDomains",
                "subnet",
                "metadata",
                "onDemand",
                "maxAge",
                "cloudInit",
            ),
            "names a VM that you run",
        ),
    )

    replicas: Annotated[StrictInt, Field(ge=0, le=10)] = Field(
        1, description="How many jump VMs, from 0 to 10. Defaults to 1."
    )
    ssh_public_keys: Annotated[list[str], Field(max_length=200)] = Field(
        [],
        description="OpenSSH public keys that may log in as capi, one per item. Defaults to "
        "the key of the control plane's machine template, or with access.certificates to none.",
    )
    bootstrap_data_secret_name: ObjectName | None = Field(
        None, description="A Secret whose key `value` replaces our cloud-init."
    )
    azure_machine_templates: Annotated[list[ObjectRef], Field(max_length=10)] = Field(
        [], description="Your AzureMachineTemplates, taken in turn. We build from copies."
    )
    machine_ref: ObjectRef | None = Field(
        None, description="An AzureMachine of this cluster to use as the jump host."
    )
    vm_size: AzureName | None = Field(None, description="Defaults to Standard_B2als_v2.")
    image: Image | None = Field(None, description="Defaults to Ubuntu 24.04. Needs cloud-init.")
    failure_domains: Annotated[list[TextOrNumber], Field(max_length=10)] = Field(
        [], description="The zones to spread over. Defaults to all that offer the size."
    )
    subnet: SubnetSpec = Field(SubnetSpec.model_construct(), description="The jump VMs' subnet.")
    public_ip: MachinePublicIP = Field(
        MachinePublicIP.model_construct(),
        description="Each replica's address. From the second replica on, the name and the DNS "
        "label end in the replica's number: -1, -2 and so on.",
    )
    metadata: Metadata = Field(
        Metadata.model_construct(), description="Changes reach running machines in place."
    )
    on_demand: OnDemand | None = Field(
        None, description="Run the VMs only while a grant is in force, and a while longer."
    )
    max_age: LongDuration | None = Field(
        None, description="Replace a VM before it is this old, such as 30d or 168h."
    )
    cloud_init: CloudInit | None = Field(
        None, description="Additions to our cloud-init. Changing them replaces the VMs."
    )


class NamedSecurityGroup(Model):
    name: AzureName | None = Field(
        None, description="Defaults to <cluster>-azure-bastion-nsg. An existing one is borrowed."
    )


class BastionSubnet(Model):
    name: Literal["AzureBastionSubnet"] = Field(
        "AzureBastionSubnet", description="Azure accepts no other name."
    )
    role: Literal["bastion"] = Field("bastion", description="Accepted as CAPZ writes it.")
    cidr_blocks: Annotated[list[Source], Field(max_length=2)] = Field(
        [], description="A /26 or larger. Defaults to a free block at the top of the vnet."
    )
    security_group: NamedSecurityGroup = Field(
        NamedSecurityGroup.model_construct(), description="The subnet's NSG."
    )


class ExistingHost(Model):
    id: Text = Field(description="The resource ID of a host in this vnet or a peered one.")


class AzureBastionSpec(Model):
    constraints = (
        Excludes(
            "existing",
            ("name", "subnet", "publicIP", "sku", "enableTunneling", "allowedCIDRs", "onDemand"),
            "names a host that someone else runs",
        ),
    )

    name: AzureName | None = Field(None, description="Defaults to <cluster>-azure-bastion.")
    subnet: BastionSubnet = Field(BastionSubnet.model_construct(), description="The host's subnet.")
    public_ip: PublicIPSpec = Field(
        PublicIPSpec.model_construct(), description="The host's address."
    )
    sku: Literal["Basic", "Standard"] | None = Field(
        None, description="Defaults to Standard. Basic works only in the Azure portal."
    )
    enable_tunneling: StrictBool | None = Field(
        None, description="Lets ssh and other native clients in. Defaults to true on Standard."
    )
    allowed_cidrs: Annotated[list[Source], Field(max_length=1000)] = Field(
        [],
        description="Who may reach the host's port 443, behind which Azure asks for a login. "
        "Defaults to the internet.",
    )
    existing: ExistingHost | None = Field(None, description="Use a hub's host and build none.")
    on_demand: OnDemand | None = Field(
        None,
        description="Run the host only while a grant is in force, and a while longer. Only in a "
        "Bastion: CAPZ's schema for bastionSpec drops it.",
    )


class AccessSpec(Model):
    certificates: StrictBool = Field(
        False,
        description="Give each grant a short-lived SSH certificate from the cluster's own CA. "
        "Changing it replaces the jump VMs.",
    )
    node_login: Literal["Preinstalled", "RunCommand"] = Field(
        "Preinstalled",
        description="Preinstalled, the default, never touches a node. RunCommand lets a grant "
        "in on its targets through Azure, so whoever may create a grant is root on the nodes.",
    )
    require_reason: StrictBool = Field(False, description="Refuse a grant without a reason.")
    require_approval: StrictBool = Field(
        False, description="A grant opens nothing until a second person approves it."
    )
    max_duration: Annotated[str, Field(min_length=2, max_length=21, pattern=DURATION)] = Field(
        "24h", description="The longest grant, such as 30m or 4h. The default and ceiling is 24h."
    )
    grantable_cidrs: Annotated[list[Source], Field(max_length=200)] | None = Field(
        None,
        description="The ranges in which a grant's sources must lie. Defaults to any; an empty "
        "list allows only grants without sources.",
    )

    @property
    def uses_ca(self) -> bool:
        """RunCommand needs the CA too: the key that it installs works only with a certificate."""
        return self.certificates or self.node_login == "RunCommand"

    @property
    def needs_verified_user(self) -> bool:
        return self.uses_ca or self.require_approval


class BastionConfig(Model):
    constraints = (OneOf(STRATEGIES, required=False, reason=Reason.MULTIPLE_STRATEGIES),)

    azure_bastion: AzureBastionSpec | None = Field(
        None, description="Azure's managed Bastion host."
    )
    azure_machine: AzureMachineSpec | None = Field(
        None, description="Jump VMs that belong to the cluster."
    )
    control_plane_node: ControlPlaneNodeSpec | None = Field(
        None, description="The control plane nodes, through the API server's load balancer."
    )
    close_public_ssh: StrictBool | None = Field(
        None,
        description="Whether to shut the control plane's port 22 to the internet. By default "
        "it is shut once there is another way in, except for an azureBastion that CAPZ builds.",
    )
    deletion_policy: Literal["Delete", "Orphan"] = Field(
        "Delete", description="Orphan leaves everything in place on removal. Defaults to Delete."
    )
    access: AccessSpec = Field(
        AccessSpec.model_construct(), description="How people log in, and the rules for grants."
    )

    @property
    def on_demand(self) -> OnDemand | None:
        hosts = self.azure_bastion or self.azure_machine
        return hosts.on_demand if hosts else None

    @property
    def strategy(self) -> StrategyName | None:
        written = (self.azure_bastion, self.azure_machine, self.control_plane_node)
        return next((name for name, spec in zip(STRATEGIES, written, strict=True) if spec), None)


class TemplateSpec(BastionConfig):
    constraints = (OneOf(STRATEGIES, reason=Reason.MULTIPLE_STRATEGIES),)


class BastionSpec(TemplateSpec):
    cluster_name: Annotated[str, Field(max_length=63, pattern=OBJECT_NAME)] = Field(
        description="The Cluster, in the same namespace. Immutable."
    )
