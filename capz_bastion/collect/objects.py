"""What the management cluster knows about a machine: its objects' conditions and events."""

import yaml

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.clients.kube import kinds
from capz_bastion.clients.kube.client import Kube
from capz_bastion.collect.archive import Archive
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError

_EVENTS_FILE = "events.txt"


async def add_objects(archive: Archive, kube: Kube, namespace: str, target: Target) -> None:
    azure_kind = kinds.AZURE_MACHINE_POOL_MACHINE if target.role == "pool" else kinds.AZURE_MACHINE
    machine = target.name if target.has_machine else ""
    found = []
    for kind, name in ((kinds.MACHINE, machine), (azure_kind, target.machine)):
        file, why = f"{kind.name.lower()}.yaml", f"it has no {kind.name}"
        try:
            obj = await kube.get(kind, namespace, name) if name else None
        except BastionError as error:
            obj, why = None, str(error)
        if obj:
            await archive.add(target, file, yaml.safe_dump(_summary(obj), sort_keys=False))
            found.append(obj)
        else:
            archive.note_missing(target, file, why)
    try:
        lines = [line for obj in found for line in await _events(kube, obj)]
    except BastionError as error:
        archive.note_missing(target, _EVENTS_FILE, str(error))
    else:
        await archive.add(target, _EVENTS_FILE, "".join(sorted(lines)))


def _summary(obj: KubeObject) -> Json:
    """Without the spec and annotations, which can hold the secrets of a VM extension."""
    kept = ("name", "namespace", "labels", "creationTimestamp", "deletionTimestamp")
    metadata = {key: obj["metadata"][key] for key in kept if key in obj["metadata"]}
    return {"kind": obj.kind, "metadata": metadata, "status": obj.get("status") or {}}


async def _events(kube: Kube, obj: KubeObject) -> list[str]:
    fields = {"involvedObject.kind": obj.kind, "involvedObject.name": obj.name}
    return [_line(obj, e) for e in await kube.list(kinds.EVENT, obj.namespace, fields=fields)]


def _line(obj: KubeObject, event: KubeObject) -> str:
    when = event.get("lastTimestamp") or event.get("eventTime") or event.created_at
    what = f"{event.get('type', '')} {event.get('reason', '')} (x{event.get('count') or 1})"
    return f"{when} {obj.kind} {what}: {event.get('message', '')}\n"
