"""Turns a PUT or DELETE into a checked `Write`. Nothing here changes the store."""

from collections.abc import Iterator
from dataclasses import replace
from uuid import uuid4

from .envelope import check_name, read_envelope
from .identity import Directory
from .ids import ResourceId
from .kinds import kind_of
from .kinds.base import Link, Write
from .settings import Settings
from .store import Resource, Store
from .wire import ArmError, Call, Json, malformed, read, read_list, read_object


class Admission:
    def __init__(self, store: Store, settings: Settings, directory: Directory) -> None:
        self._store = store
        self._settings = settings
        self._directory = directory

    def put(self, call: Call, id: ResourceId) -> Write:
        old = self._store.get(id)
        new = self._draft(call, id, call.body)
        root = _with_child(self._store.roots[id.root.key], id, new) if id.is_child else new
        write = self._write(call, root, list(new.tree()), old)
        for resource in write.written:
            for link in kind_of(resource.id).links:
                for reference in _references(resource.properties, link):
                    self._resolve(write, resource, link, reference)
        self._check_removals(write)
        for resource in write.written:
            kind_of(resource.id).admit(write, resource)
        kind_of(root.id).check_whole(write)
        return write

    def check_delete(self, call: Call, resource: Resource) -> None:
        id = resource.id
        root = _with_child(self._store.roots[id.root.key], id, None) if id.is_child else resource
        write = self._write(call, root, [], resource)
        self._check_removals(write)
        if id.is_child:
            kind_of(root.id).check_whole(write)

    def _write(
        self, call: Call, root: Resource, written: list[Resource], old: Resource | None
    ) -> Write:
        dropped = list(old.tree()) if old else []
        return Write(call, self._store, self._settings, root, written, dropped)

    def _draft(self, call: Call, id: ResourceId, body: Json) -> Resource:
        kind, old = kind_of(id), self._store.get(id)
        check_name(id.name, kind.longest_name)
        properties = {
            name: value
            for name, value in read_object(body, "properties").items()
            if value is not None and name not in kind.read_only
        }
        resource = Resource(
            id=old.id if old else id,
            envelope={} if id.is_child and not kind.tracked else read_envelope(body, old),
            properties=properties,
            hidden=dict(old.hidden) if old else {"guid": str(uuid4()), "api": call.api_version},
        )
        for collection in (*kind.collections, *kind.detached):
            if collection in kind.detached or (
                collection not in properties and kind.keeps(collection, call.api_version)
            ):
                bodies = [_as_body(child) for child in old.members(collection)] if old else []
            else:
                bodies = read_list(properties, collection, dict)
            properties.pop(collection, None)
            members = resource.children[collection.lower()] = {}
            for child in bodies:
                name = read(child, "name", "")
                if name.lower() in members:
                    raise malformed(f"'{collection}' has two items named {name!r}.")
                members[name.lower()] = self._draft(
                    call, resource.id.child(collection, name), child
                )
        return resource

    def _resolve(self, write: Write, resource: Resource, link: Link, reference: Json) -> None:
        """Check one `{"id": ...}`, record the link, and reduce it to Azure's spelling."""
        text = read(reference, "id", "")
        id = ResourceId.parse(text)
        if not id or not id.group or id.is_collection or id.type.lower() != link.type.lower():
            raise ArmError("LinkedInvalidPropertyId", f"{text!r} is not the ID of a {link.type}.")
        old, target = write.before(resource), write.find(id)
        is_new = not old or all(known.key != id.key for known in old.links)
        is_inner = id.root.key == write.root.id.key
        if not is_inner:
            action = f"{link.type}/{link.action}/action"
            self._directory.authorize(write.call.caller, action, id, "LinkedAuthorizationFailed")
        if is_new or not link.loose:
            home = write.find(id.root)
            if not target or not home or not (link.loose or home.location == write.root.location):
                message = f"{resource.id} refers to {id}, which is missing or in another region."
                raise ArmError("InvalidResourceReference", message)
            if is_new and not is_inner and target.provisioning_state != "Succeeded":
                raise ArmError(
                    "RetryableError",
                    f"{resource.id} refers to {id}, which is {target.provisioning_state}.",
                    429,
                    details=["ReferencedResourceNotProvisioned"],
                )
        id = target.id if target else id
        resource.links.append(id)
        for name in reference.keys() - set(link.keeps):
            del reference[name]
        reference["id"] = str(id)

    def _check_removals(self, write: Write) -> None:
        kept = {resource.id.key for resource in write.written}
        for resource in write.dropped:
            code = kind_of(resource.id).in_use_code
            if code and resource.id.key not in kept:
                for holder in self._store.referrers(resource.id):
                    if not write.replaces(holder):
                        raise ArmError(code, f"{resource.id} is in use by {holder}.")


def _with_child(root: Resource, id: ResourceId, child: Resource | None) -> Resource:
    collection, name = id.path[2].lower(), id.name.lower()
    members = dict(root.children[collection])
    if child:
        members[name] = child
    else:
        del members[name]
    return replace(root, children={**root.children, collection: members})


def _as_body(child: Resource) -> Json:
    return {"name": child.id.name, **child.envelope, "properties": child.properties}


def _references(properties: Json, link: Link) -> Iterator[Json]:
    *parents, name = link.path.split(".")
    source = read_object(properties, *parents)
    if link.many:
        yield from read_list(source, name, dict)
    elif source.get(name) is not None:
        yield read_object(source, name)
