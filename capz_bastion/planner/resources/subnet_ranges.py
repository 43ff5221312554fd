"""Choosing and checking the address ranges of the bastion's subnet."""

from dataclasses import dataclass
from typing import Self

from capz_bastion.errors import SpecError
from capz_bastion.model.addresses import NOWHERE, AddressSet, Network, free_block
from capz_bastion.model.azure import VirtualNetwork
from capz_bastion.model.cluster_info import AzureClusterInfo
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Room:
    """The part of a vnet in which one subnet may lie."""

    subnet: str
    vnet_ranges: AddressSet
    # The ranges of each other subnet.
    neighbours: dict[str, list[str]]

    @classmethod
    def for_subnet(cls, name: str, cluster: AzureClusterInfo, vnet: VirtualNetwork) -> Self:
        # CAPZ may not have created all of its subnets yet.
        found = {subnet.name.lower(): list(subnet.cidrs) for subnet in cluster.subnets}
        found |= {subnet.name.lower(): subnet.prefixes for subnet in vnet.subnets}
        found.pop(name.lower(), None)
        return cls(name, vnet.ranges, found)

    def free_block(self, version: int, length: int, avoid: AddressSet = NOWHERE) -> Network | None:
        used = AddressSet.of(cidr for cidrs in self.neighbours.values() for cidr in cidrs)
        return free_block(self.vnet_ranges - used, version, length, avoid)

    def check(
        self, network: Network, longest_length: int, field: str, free: Network | None
    ) -> None:
        """Raise unless the subnet can have this range. `free` is the range to suggest instead."""
        fix = f"use a free range, such as {free}" if free else "add address space to the vnet"
        wanted = AddressSet.of([network])
        if not wanted <= self.vnet_ranges:
            cause = f"{network} lies outside the vnet ({', '.join(self.vnet_ranges.cidrs())})"
            raise SpecError(Reason.SUBNET_OUTSIDE_VNET, cause, fix, field)
        for other, cidrs in self.neighbours.items():
            if wanted & AddressSet.of(cidrs):
                cause = f"{network} for {self.subnet} overlaps subnet {other} ({', '.join(cidrs)})"
                raise SpecError(Reason.SUBNET_OVERLAP, cause, fix, field)
        if network.version == 6 and network.prefixlen != 64:
            raise SpecError(Reason.INVALID_CIDR, "an IPv6 subnet must be a /64", fix, field)
        if network.version == 4 and network.prefixlen > longest_length:
            cause = f"{network} is too small: it takes a /{longest_length} or larger"
            raise SpecError(Reason.SUBNET_TOO_SMALL, cause, fix, field)
