"""Which machines a grant has to name for a command, and whether an open grant does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from capz_bastion.api.grant import MOST_TARGETS, BastionGrant
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# Stands for a host without a Machine. No grant can name it, so the grant must cover all nodes.
UNKNOWN_MACHINE = "_unknown"


@dataclass(frozen=True)
class Need:
    # The machines that the command is for.
    machines: tuple[str, ...] = ()
    # The cluster machines on the way that Run Command has to open too.
    hops: tuple[str, ...] = ()
    uses_ca: bool = False
    run_command: bool = False

    @classmethod
    def to_log_in(cls, access: ClusterAccess, targets: Sequence[Target | None]) -> Self:
        """None stands for whichever endpoint answers."""
        found = (
            one for target in targets for one in ([target] if target else _entry_nodes(access))
        )
        nodes = [target for target in found if target.role != "bastion"]
        names = [node.name if node.has_machine else UNKNOWN_MACHINE for node in nodes]
        return cls._of(access, names, any(not access.endpoint_on(node) for node in nodes))

    @classmethod
    def to_log_in_to_many(cls, access: ClusterAccess, targets: Sequence[Target]) -> Self:
        """It leaves out the machines for whose sake the controller would refuse the whole grant."""
        nodes = [t for t in targets if t.role != "bastion" and (t.resource_id or t.role != "pool")]
        if not nodes:
            return cls()
        if not _runs_commands(access):
            need = cls.to_log_in(access, nodes)
            is_too_many = len(need.targets) > MOST_TARGETS
            return replace(need, machines=(UNKNOWN_MACHINE,)) if is_too_many else need
        if not (named := [node for node in nodes if takes_run_command(node)]):
            return cls._of(access, [UNKNOWN_MACHINE], True)
        if len((need := cls.to_log_in(access, named)).targets) > MOST_TARGETS:
            cause = f"a grant opens at most {MOST_TARGETS} machines with Run Command, hops included"
            fix = f"choose fewer than these {len(named)}"
            raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix)
        return need

    @classmethod
    def to_forward(cls, access: ClusterAccess, through: Target | None, to: Target | None) -> Self:
        """For a tunnel that leaves the machine `through`, or else an endpoint, for `to`."""
        is_hop = through is None
        if through and (through is not to or not access.azure_bastion):
            return cls.to_log_in(access, [through])
        # Nobody logs in to `to`, so it is named only where the controller would accept it.
        refused = to and _runs_commands(access) and (to.role == "pool" or to.os == "windows")
        is_node = to and to.has_machine and to.role != "bastion"
        return cls._of(access, [to.name] if to and is_node and not refused else [], is_hop)

    @classmethod
    def _of(cls, access: ClusterAccess, machines: list[str], needs_hop: bool) -> Self:
        if not access.rules.uses_ca:
            return cls()
        run_command = _runs_commands(access)
        hops = _entry_nodes(access) if needs_hop and run_command else []
        return cls(tuple(machines), tuple(hop.name for hop in hops), True, run_command)

    @property
    def targets(self) -> list[str]:
        """What a new grant names."""
        names = [*self.machines, *self.hops]
        return [] if UNKNOWN_MACHINE in names else list(dict.fromkeys(names))

    def is_allowed_by(self, grant: BastionGrant) -> bool:
        """Whether its certificate is good for the machines, if they trust the CA."""
        return not grant.targets or set(self.machines) <= set(grant.targets)

    def is_met_by(self, grant: BastionGrant) -> bool:
        """Whether it opens all that a new grant would. Run Command opens only named machines."""
        named = not self.run_command or set(self.targets) <= set(grant.targets)
        return named and self.is_allowed_by(grant)


def targets_to_name(access: ClusterAccess, targets: Sequence[Target]) -> list[str]:
    """The `targets` of a grant for exactly these machines. Raises if one can't be named."""
    if not access.rules.uses_ca:
        cause = f"the bastion of {access.owner} gives no certificates, so it can't enforce targets"
        fix = "leave it out, or set access.certificates on the Bastion"
        raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix, "--target")
    for target in targets:
        if not target.has_machine:
            cause = f"{target.machine or target.address} belongs to no Machine"
            fix = "leave it out, which allows every node that trusts the CA"
            raise BastionError(Reason.NO_TARGET, cause, fix, "--target")
        if target.role == "bastion":
            cause = f"{target.name} is a jump VM, on which a certificate gives no shell"
            fix = "name a machine behind it"
            raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix, "--target")
    return Need.to_log_in(access, targets).targets


def takes_run_command(target: Target) -> bool:
    is_linux_vm = target.role != "pool" and target.os != "windows"
    return is_linux_vm and target.has_machine and bool(target.resource_id)


def _entry_nodes(access: ClusterAccess) -> list[Target]:
    """The nodes that serve as endpoints. Which of them answers shows only once a grant is open."""
    ready = [endpoint for endpoint in access.endpoints if endpoint.ready] or access.endpoints
    return [node for node in map(access.machine_of, ready) if node and node.role != "bastion"]


def _runs_commands(access: ClusterAccess) -> bool:
    return access.rules.node_login == "RunCommand"
