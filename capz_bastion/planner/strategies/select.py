"""Picking the strategy for a spec. No other module of the planner knows them all."""

from capz_bastion.api.spec import BastionConfig
from capz_bastion.errors import Finding
from capz_bastion.planner.strategies.azure_bastion import AzureBastionStrategy
from capz_bastion.planner.strategies.base import Strategy
from capz_bastion.planner.strategies.control_plane import ControlPlaneStrategy
from capz_bastion.planner.strategies.jump_vm.strategy import JumpVmStrategy
from capz_bastion.planner.strategies.machine_ref import MachineRefStrategy


def strategy_for(spec: BastionConfig, *, built_by_capz: bool = False) -> Strategy:
    if spec.azure_bastion:
        return AzureBastionStrategy(spec.azure_bastion, built_by_capz)
    if spec.azure_machine and spec.azure_machine.machine_ref:
        return MachineRefStrategy(spec.azure_machine, spec.azure_machine.machine_ref.name)
    if spec.azure_machine:
        return JumpVmStrategy(spec.azure_machine)
    if spec.control_plane_node:
        return ControlPlaneStrategy(spec.control_plane_node)
    raise ValueError("a spec without a strategy has nothing to plan")


def check_spec(spec: BastionConfig, path: str) -> list[Finding]:
    """Raise every mistake that shows in the spec alone, or return the warnings."""
    return strategy_for(spec).check(f"{path}.{spec.strategy}") if spec.strategy else []
