"""The resource types, spelled as Azure spells them."""

VNET = "Microsoft.Network/virtualNetworks"
SUBNET = f"{VNET}/subnets"
PEERING = f"{VNET}/virtualNetworkPeerings"

NSG = "Microsoft.Network/networkSecurityGroups"
RULE = f"{NSG}/securityRules"
ASG = "Microsoft.Network/applicationSecurityGroups"

PUBLIC_IP = "Microsoft.Network/publicIPAddresses"
NAT_GATEWAY = "Microsoft.Network/natGateways"
ROUTE_TABLE = "Microsoft.Network/routeTables"
ROUTE = f"{ROUTE_TABLE}/routes"

NIC = "Microsoft.Network/networkInterfaces"
NIC_IP = f"{NIC}/ipConfigurations"

BALANCER = "Microsoft.Network/loadBalancers"
FRONTEND = f"{BALANCER}/frontendIPConfigurations"
POOL = f"{BALANCER}/backendAddressPools"
PROBE = f"{BALANCER}/probes"
BALANCING_RULE = f"{BALANCER}/loadBalancingRules"
OUTBOUND_RULE = f"{BALANCER}/outboundRules"
NAT_RULE = f"{BALANCER}/inboundNatRules"

BASTION = "Microsoft.Network/bastionHosts"
BASTION_IP = f"{BASTION}/ipConfigurations"

DNS_ZONE = "Microsoft.Network/privateDnsZones"
DNS_LINK = f"{DNS_ZONE}/virtualNetworkLinks"
DNS_RECORD = f"{DNS_ZONE}/A"

USER_IDENTITY = "Microsoft.ManagedIdentity/userAssignedIdentities"

VM = "Microsoft.Compute/virtualMachines"
EXTENSION = f"{VM}/extensions"
AVAILABILITY_SET = "Microsoft.Compute/availabilitySets"
DISK = "Microsoft.Compute/disks"
SCALE_SET = "Microsoft.Compute/virtualMachineScaleSets"
INSTANCE = f"{SCALE_SET}/virtualMachines"

IP_CONFIGURATIONS = (NIC_IP, FRONTEND, BASTION_IP)
