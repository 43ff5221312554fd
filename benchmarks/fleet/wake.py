"""From a grant to a ready jump VM on an idle bastion, against the operations that Azure needs."""

import time

from benchmarks.fleet import clusters
from benchmarks.fleet.clusters import Member
from benchmarks.fleet.method import CONFIGS, Method
from benchmarks.fleet.report import Report
from benchmarks.fleet.rig import BASTION, Rig, writes_in
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import Json, merged
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import BastionError
from capz_bastion.model import ids
from capz_bastion.reasons import Reason

_ON_DEMAND = merged(CONFIGS["azureMachine"], {"azureMachine": {"onDemand": {"idleAfter": "1s"}}})
# CAPZ creates the NIC and then the VM, and we attach the public IP to the NIC. Each needs the last.
_CHAIN = ("networkinterfaces", "virtualmachines", "networkinterfaces")
_GRANT = "wake"


async def measure(rig: Rig, report: Report) -> None:
    method = rig.method
    member = next(m for m in clusters.members(method, len(CONFIGS)) if m.strategy == "azureMachine")
    patience = 60 + 4 * method.operation("virtualMachines")
    await clusters.create(rig, [member])
    await rig.controller.start()
    report.say("wake: building a jump VM, and letting it go to sleep")
    await clusters.apply_bastion(rig, member, _ON_DEMAND)

    async def is_idle() -> bool:
        reason = (await _bastion(rig, member)).status.reason(ConditionType.HOSTS_READY)
        return member.name in rig.ready and reason == Reason.IDLE

    async def is_in_force() -> bool:
        return await clusters.is_in_force(rig, member, _GRANT)

    await rig.until("the bastion to be idle", is_idle, 2 * patience)
    # A bastion sleeps for days, so nothing that this process learnt in building it may help.
    await rig.controller.stop()
    await rig.begin()
    asked = await clusters.grant(rig, member, _GRANT, 0)
    await rig.until("the grant to be in force", is_in_force, patience, every=0.1)
    took = time.time() - asked

    writes = list(filter(member.owns, writes_in(await rig.azure("GET", "/_fake/requests"))))
    path = critical_path(writes, method)
    facts = {"seconds": took, "criticalPathSeconds": path}
    facts["timesNicAndVmAlone"] = took / (path - method.operation())
    sent = [[round(w["time"] - asked, 2), w["method"], _type_of(w)] for w in writes]
    report.phase("wake", {key: round(value, 2) for key, value in facts.items()} | {"writes": sent})
    report.figure("Idle bastion: grant to ready VM / critical path", took / path, at_most=1.1)


def critical_path(writes: list[Json], method: Method) -> float:
    """The chain's time, if the log shows it. No other write and no repeated one adds to it."""
    accepted = (_type_of(w) for w in writes if w["method"] == "PUT" and 200 <= w["status"] < 300)
    for kind in _CHAIN:
        if kind not in accepted:  # This consumes the log up to the match, so order counts.
            cause = f"Azure's log lacks a PUT of {kind} in the chain {', '.join(_CHAIN)}"
            raise BastionError(Reason.SANDBOX_FAILED, cause)
    return 2 * method.operation() + method.operation("virtualMachines")


def _type_of(call: Json) -> str:
    return ids.last(ids.type_of(call["path"].lower()))


async def _bastion(rig: Rig, member: Member) -> Bastion:
    found = (await rig.kube.request("GET", BASTION.path(member.namespace)))["items"]
    return Bastion(next(iter(found), {}))
