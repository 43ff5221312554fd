"""Asking the controller to replace a bastion's VMs or keys, and waiting until it has.

Each request is an annotation that asks for nothing once it is carried out, so it may stay.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.raw import dig
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.kinds import BASTION, MACHINE
from capz_bastion.errors import BastionError, Waiting
from capz_bastion.model.keys import parse_keys
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import polling


@dataclass(frozen=True)
class Request:
    annotation: str
    value: str
    # Whether a Bastion's status no longer shows what is being replaced.
    is_replaced: Callable[[Bastion], bool]


async def restart_request(kube: Kube, bastion: Bastion) -> Request | None:
    """None if there is no VM to replace."""
    _require_jump_vms(bastion, "VM to restart")
    ours = {marks.OWNER_LABEL: bastion.cluster_name}
    machines = [
        m for m in await kube.list(MACHINE, bastion.namespace, labels=ours) if not m.deleting
    ]
    old = {machine.spec.infrastructure_ref.name for machine in machines}

    def is_replaced(live: Bastion) -> bool:
        return not any(endpoint.machine in old for endpoint in live.status.endpoints)

    names = ",".join(machine.name for machine in machines)
    return Request(marks.RESTART, names, is_replaced) if machines else None


def host_keys_request(bastion: Bastion) -> Request:
    _require_jump_vms(bastion, "host key")
    if dig(bastion.raw_spec, "azureMachine", "bootstrapDataSecretName"):
        cause = "the jump VMs boot from your own Secret, so we hold no host key"
        raise BastionError(Reason.UNSUPPORTED_TARGET, cause, "change the key in that Secret")
    old = {endpoint.host_key for endpoint in bastion.status.endpoints} - {""}

    def is_replaced(live: Bastion) -> bool:
        return not any(endpoint.host_key in old for endpoint in live.status.endpoints)

    return Request(marks.ROTATE_HOST_KEYS, secrets.token_hex(8), is_replaced)


def ca_request(bastion: Bastion) -> Request:
    if not (bastion.uses_ca and bastion.status.user_ca):
        cause = f"the bastion of {bastion.cluster_name} has no user CA, or not yet"
        raise BastionError(Reason.NOT_FOUND, cause, "set access.certificates to get one")
    # During a rotation the second line is the next key.
    (signing,) = parse_keys({"status.userCA": bastion.status.user_ca.splitlines()[0]})

    def is_replaced(live: Bastion) -> bool:
        trusted = (found for endpoint in live.status.endpoints for found in endpoint.user_cas)
        return signing.bare not in live.status.user_ca and signing.fingerprint not in trusted

    return Request(marks.ROTATE_CA, signing.fingerprint, is_replaced)


async def send(kube: Kube, bastion: Bastion, requests: list[Request]) -> None:
    annotations = {request.annotation: request.value for request in requests}
    await kube.patch(BASTION, bastion, {"metadata": {"annotations": annotations}}, guard=False)


async def wait_until_done(
    kube: Kube,
    bastion: Bastion,
    requests: list[Request],
    seconds: float,
    notify: Callable[[str], None],
) -> None:
    """`notify` gets each new state. Raises with the last one when the time is up."""
    said = ""
    async for attempt in polling(seconds):
        with attempt:
            if (live := await kube.get(BASTION, bastion.namespace, bastion.name)) is None:
                raise BastionError(Reason.NO_BASTION, f"Bastion {bastion.name} was deleted")
            if live.is_ready and all(request.is_replaced(live) for request in requests):
                return
            if (state := _state_of(live)) != said:
                notify(said := state)
            owner = f"{live.namespace}/{live.cluster_name}"
            fix = f"it goes on by itself; `capz-bastion status {owner}` says what it waits for"
            raise Waiting(Reason.TIMED_OUT, f"it hasn't finished: {state}", fix)


def _state_of(bastion: Bastion) -> str:
    ready = bastion.status.condition(ConditionType.READY)
    if ready and ready.status != "True":
        return ready.message
    rotating = (w for w in bastion.status.warnings if w.reason == Reason.CA_ROTATING)
    waiting = "waiting for the controller, which does nothing while the cluster is paused"
    return next((f"{warning.message}; {warning.fix}" for warning in rotating), waiting)


def _require_jump_vms(bastion: Bastion, what: str) -> None:
    machine = bastion.raw_spec.get("azureMachine")
    if machine is None or machine.get("machineRef"):
        cause = f"the bastion of {bastion.cluster_name} builds no jump VMs, so it has no {what}"
        fix = "look after the host where it is defined"
        raise BastionError(Reason.UNSUPPORTED_TARGET, cause, fix)
