"""The parameters of a run."""

from dataclasses import dataclass, field

from capz_bastion.api.raw import Json
from capz_bastion.controller.sweep import SWEEP_SECONDS, SWEEPS_PER_CYCLE

_SOURCES = {"allowedCIDRs": ["203.0.113.0/24"]}
# Its private half was never saved.
_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKNSzfL0FyspPKuJYONwNaceJFx/gudWven34gqYev+K"
CONFIGS: dict[str, Json] = {
    "azureMachine": {"azureMachine": {**_SOURCES, "sshPublicKeys": [_KEY]}},
    "controlPlaneNode": {"controlPlaneNode": _SOURCES},
    "azureBastion": {"azureBastion": {}},
}


@dataclass(frozen=True)
class Method:
    clusters: int
    time_scale: float
    grants: int
    grants_per_second: float = 2.5
    grants_that_end_together: int = 50
    # It shares no factor with the number of strategies or of subscriptions, so it meets them all.
    certificates_on_one_in: int = 19
    history_runs: int = 3
    deleted_denies: int = 30
    # One resync of the small fleet is only a few seconds of CPU, which varies a lot.
    small_fleet_resyncs: int = 5
    # The passes over a set that are brought about once the fleet is at rest.
    set_passes: int = 1
    page_size: int = 100
    subscriptions: int = 10
    clusters_per_namespace: int = 10
    request_latency_seconds: float = 0.05
    # These are before scaling. Azure documents the host's time; the others are assumed.
    operation_seconds: dict[str, float] = field(
        default_factory=lambda: {"default": 20, "virtualMachines": 90, "bastionHosts": 600}
    )
    sweep_seconds: float = SWEEP_SECONDS
    sdk_polling_seconds: float = 30
    # In so many sweeps, every type of resource is listed once.
    sweeps_per_cycle: int = SWEEPS_PER_CYCLE

    @property
    def small_fleet(self) -> int:
        return max(self.clusters // 10, len(CONFIGS))

    @property
    def certificates(self) -> int:
        return 2 * self.grants

    @property
    def sweep(self) -> float:
        return self.sweep_seconds / self.time_scale

    def operation(self, kind: str = "default") -> float:
        return self.operation_seconds[kind] / self.time_scale
