"""Choosing the SSH hops to a target. Nothing here runs a program."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from capz_bastion.connect import azure_bastion, sanitize
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.needs import UNKNOWN_MACHINE
from capz_bastion.connect.ssh_config import CertificateLogin, SshHost
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# Gives the login for a machine's name, or None for a jump VM, and whether others jump through it.
Logins = Callable[[str | None, bool], CertificateLogin]


def routes_to(access: ClusterAccess, target: Target | None) -> list[list[SshHost]]:
    """The routes to a target, or else to the bastion, best first. A route is a list of hops."""
    jumps = [SshHost.for_endpoint(access, endpoint) for endpoint in access.endpoints]
    if target is None:
        return [[jump] for jump in jumps]
    if endpoint := access.endpoint_on(target):
        direct = SshHost.for_endpoint(access, endpoint)
        # A healthy node's NAT rule can be broken, so also try its private address through the
        # other endpoints. That is of no use for jump VMs, which don't admit one another.
        private = replace(direct, address=target.address, port=22)
        others = [j for j in jumps if j != direct and target.address and target.role != "bastion"]
        return [[direct], *([jump, replace(private, jump=jump.alias)] for jump in others)]
    if not target.address:
        cause = f"{target.name} has no address yet"
        fix = "if its VM exists, give the IP address instead"
        raise BastionError(Reason.NO_ADDRESS, cause, fix)
    return [[jump, SshHost.for_target(access, target, jump.alias)] for jump in jumps]


def all_hosts(access: ClusterAccess, user: str | None) -> list[SshHost]:
    """Every endpoint, and every target that can be reached, each by its best route."""
    bastion = access.azure_bastion
    if bastion:
        azure_bastion.check_native_client(bastion)
    hosts = {} if bastion else {host.alias: host for (host,) in routes_to(access, None)}
    for target in access.targets:
        with suppress(BastionError):
            if bastion:
                relay = (sys.executable, "-P", "-m", "capz_bastion.connect.relay")
                arguments = azure_bastion.tunnel_arguments(bastion, target, 22)
                host = replace(SshHost.for_target(access, target), proxy=(*relay, *arguments))
            else:
                host = routes_to(access, target)[0][-1]
            alias = access.alias(target.name)
            hosts.setdefault(alias, replace(host, alias=alias))
    machines = set(hosts) - {access.alias(endpoint.name) for endpoint in access.endpoints}
    return [as_user(host, user) if alias in machines else host for alias, host in hosts.items()]


def with_certificates(access: ClusterAccess, hosts: list[SshHost], logins: Logins) -> list[SshHost]:
    """Offer the certificate to every host but a jump VM that doesn't trust the CA."""
    machines = {access.alias(target.name): target for target in access.targets}
    for endpoint in access.endpoints:
        if machine := access.machine_of(endpoint):
            machines[access.alias(endpoint.name)] = machine
    hops = {host.jump for host in hosts}

    def login_for(host: SshHost) -> CertificateLogin | None:
        machine = machines.get(host.alias)
        if host.has_jump_account:
            return logins(None, True)
        if machine and machine.role == "bastion":
            return None
        return logins(machine.name if machine else UNKNOWN_MACHINE, host.alias in hops)

    return [replace(host, login=login_for(host)) for host in hosts]


def as_user(host: SshHost, user: str | None) -> SshHost:
    return replace(host, user=sanitize.user(user)) if user else host
