"""Which hosts lie on the way to a target. Nothing here runs a program."""

import sys
from contextlib import suppress
from dataclasses import replace

from capz_bastion.connect import azure_bastion, sanitize
from capz_bastion.connect.endpoints import ClusterEndpoints
from capz_bastion.connect.ssh_config import Host
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason


def routes_to(entrance: ClusterEndpoints, target: Target | None) -> list[list[Host]]:
    """The routes over jump hosts, the best first. Each lists its hosts in the order of travel."""
    doors = [Host.at(entrance, endpoint) for endpoint in entrance.endpoints]
    if target is None:
        return [[door] for door in doors]
    if endpoint := entrance.endpoint_on(target):
        own = Host.at(entrance, endpoint)
        # A NAT rule can be broken while its node is well. Jump VMs don't admit one another.
        inside = replace(own, address=target.address, port=22)
        others = [d for d in doors if d != own and target.address and target.role != "bastion"]
        return [[own], *([door, replace(inside, jump=door.alias)] for door in others)]
    if not target.address:
        cause = f"{target.name} has no address yet"
        raise BastionError(
            Reason.NO_ADDRESS, cause, "if its VM exists, give the IP address instead"
        )
    return [[door, Host.of(entrance, target, door.alias)] for door in doors]


def all_hosts(entrance: ClusterEndpoints, user: str | None) -> list[Host]:
    """Every endpoint, and every target that can be reached, each by its best route."""
    bastion = entrance.azure_bastion
    if bastion:
        azure_bastion.check_native_client(bastion)
    hosts = {} if bastion else {door.alias: door for (door,) in routes_to(entrance, None)}
    for target in entrance.targets:
        with suppress(BastionError):
            if bastion:
                relay = (sys.executable, "-P", "-m", "capz_bastion.connect.relay")
                arguments = azure_bastion.tunnel_arguments(bastion, target, 22)
                host = replace(Host.of(entrance, target), proxy=(*relay, *arguments))
            else:
                host = routes_to(entrance, target)[0][-1]
            alias = entrance.alias(target.name)
            hosts.setdefault(alias, replace(host, alias=alias))
    behind = set(hosts) - {entrance.alias(endpoint.name) for endpoint in entrance.endpoints}
    return [as_user(host, user) if alias in behind else host for alias, host in hosts.items()]


def as_user(host: Host, user: str | None) -> Host:
    return replace(host, user=sanitize.user(user)) if user else host
