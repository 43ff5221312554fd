"""A small Kubernetes API server, and the two clients that call it without HTTP.

It has resource versions, generations, the status subresource, finalizers and garbage collection.
It has no schemas, so it accepts specs that the CRDs would refuse.
"""

import asyncio
import json
import re
from base64 import b64encode
from collections import defaultdict
from urllib.parse import parse_qsl

from capz_bastion.api import policy
from capz_bastion.clients.kube import client
from capz_bastion.sandbox.standin import kube as stand_in
from capz_bastion.sandbox.standin.kinds import plural
from tests.support.objects import is_deleting, labels_of, name_of

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?(?P<status>/status)?"
)
_SET_BY_THE_SERVER = ("uid", "creationTimestamp", "deletionTimestamp", "generation")


class Refusal(Exception):
    def __init__(self, code, message, name=""):
        super().__init__(message)
        self.code, self.status = code, {"message": message, "details": {"name": name}}


class ApiServer:
    """Stored objects are never changed in place, so a caller may keep one to compare it later."""

    def __init__(self, now, capi_version):
        self._now, self.capi_version = now, capi_version
        # By the kind's plural, and then by namespace and name.
        self.objects = defaultdict(dict)
        self.watchers = defaultdict(list)
        # It rises with every change.
        self.version = 0
        # Patterns of the controller's requests, as `METHOD path`, that a webhook refuses or holds.
        self.refuses = self.holds = None
        # It runs no admission policy. This only decides how it answers the controller's dry run.
        self.enforces_policy = True

    def get(self, kind, name, namespace="default"):
        return self.objects[plural(kind)].get((namespace, name))

    def list(self, kind):
        return sorted(self.objects[plural(kind)].values(), key=name_of)

    def create(self, body):
        metadata, serial = dict(body["metadata"]), self.version
        name = metadata.setdefault("name", f"{metadata.get('generateName')}{serial:05}")
        if self.get(body["kind"], name, metadata.get("namespace")):
            raise Refusal(409, f"{name} already exists")
        metadata |= {"uid": f"uid-{serial}", "creationTimestamp": self._stamp(), "generation": 1}
        obj = _without(body, "status", "stringData") | {"metadata": metadata}
        if "stringData" in body:
            obj["data"] = {k: b64encode(v.encode()).decode() for k, v in body["stringData"].items()}
        return self._store(obj)

    def replace(self, live, body, *, status=False):
        version = live["metadata"]["resourceVersion"]
        if body["metadata"].get("resourceVersion", version) != version:
            raise Refusal(409, f"{name_of(live)} has been modified")
        if status:
            new = live | {"status": body["status"]}
        else:
            kept = {
                key: value for key, value in live["metadata"].items() if key in _SET_BY_THE_SERVER
            }
            kept["generation"] += body.get("spec") != live.get("spec")
            metadata = body["metadata"] | kept | {"resourceVersion": version}
            new = _without(body, "status") | {"metadata": metadata}
            if "status" in live:
                new["status"] = live["status"]
        return live if new == live else self._store(new)

    def patch(self, live, changes, *, status=False):
        return self.replace(live, _merge(live, changes), status=status)

    def delete(self, live, uid=None):
        if uid not in (None, live["metadata"]["uid"]):
            raise Refusal(409, f"{name_of(live)} has another UID")
        if is_deleting(live):
            return live
        return self._store(_merge(live, {"metadata": {"deletionTimestamp": self._stamp()}}))

    def handle(self, method, target, body):
        """Answer a request as it would arrive over HTTP."""
        path, _, query = target.partition("?")
        if not (match := _PATH.fullmatch(path)):
            return {"preferredVersion": {"version": self.capi_version}}
        namespace, name, status = match["namespace"], match["name"], bool(match["status"])
        objects = self.objects[match["plural"]]
        if method == "POST":
            # A body may leave its kind to the path.
            return self.create({"kind": match["plural"].removesuffix("s").title()} | body)
        if name is None:
            selectors = dict(parse_qsl(query))
            found = (obj for key, obj in sorted(objects.items()) if namespace in (None, key[0]))
            items = [obj for obj in found if _is_selected(obj, selectors)]
            return {"apiVersion": "", "metadata": {"resourceVersion": self.version}, "items": items}
        if (live := objects.get((namespace, name))) is None:
            raise Refusal(404, f"{name} not found", name)
        if "dryRun=All" in query:
            if self.enforces_policy:
                raise Refusal(422, f"ValidatingAdmissionPolicy '{policy.NAME}' denied request")
            return live
        match method:
            case "PUT":
                return self.replace(live, body, status=status)
            case "PATCH":
                return self.patch(live, body, status=status)
            case "DELETE":
                left = self.delete(live, body and body["preconditions"]["uid"])
                return left if left["metadata"].get("finalizers") else {"kind": "Status"}
        return live

    def _store(self, obj):
        self.version += 1
        obj = _merge(obj, {"metadata": {"resourceVersion": str(self.version)}})
        gone = is_deleting(obj) and not obj["metadata"].get("finalizers")
        objects, key = (
            self.objects[plural(obj["kind"])],
            (obj["metadata"].get("namespace"), name_of(obj)),
        )
        objects[key] = obj
        for watcher in self.watchers[obj["kind"]]:
            watcher.put_nowait(("DELETED" if gone else "MODIFIED", obj))
        if gone:
            del objects[key]
            self._collect_garbage(obj["metadata"]["uid"])
        return obj

    def _collect_garbage(self, owner_uid):
        """Delete what had no other owner, and take the reference off the rest."""
        for objects in list(self.objects.values()):
            for key in list(objects):
                owners = (
                    objects[key]["metadata"].get("ownerReferences", []) if key in objects else []
                )
                others = [owner for owner in owners if owner["uid"] != owner_uid]
                if others and others != owners:
                    self.patch(objects[key], {"metadata": {"ownerReferences": others}})
                elif others != owners:
                    self.delete(objects[key])

    def _stamp(self):
        return f"{self._now():%Y-%m-%dT%H:%M:%SZ}"


class ControllerKube(client.Kube):
    """The product's client, with the server in place of its connection."""

    def __init__(self, server):
        self._server, self._connection = server, self
        self.fence, self.lean, self._preferred = lambda: None, False, {}
        # Each write that it has sent, as its method and path.
        self.writes = []

    async def request(self, method, target, data, headers):
        if method != "GET":
            self.writes.append((method, target.partition("?")[0]))
        try:
            while self._server.holds and re.match(self._server.holds, f"{method} {target}"):
                await asyncio.sleep(10)
            if self._server.refuses and re.match(self._server.refuses, f"{method} {target}"):
                raise Refusal(422, "a webhook denied the request")
            return 200, json.dumps(self._server.handle(method, target, data and json.loads(data)))
        except Refusal as refusal:
            return refusal.code, json.dumps(refusal.status)


class StandInKube(stand_in.Kube):
    def __init__(self, server):
        self._server = server

    async def request(self, method, path, body=None):
        try:
            return self._server.handle(method, path, json.loads(json.dumps(body)))
        except Refusal as refusal:
            raise stand_in.KubeError(refusal.code, str(refusal)) from None

    async def watch(self, kind, since):
        assert since == self._server.version, "the server keeps no history to replay"
        events = asyncio.Queue()
        self._server.watchers[kind.name].append(events)
        try:
            while True:
                yield await events.get()
        finally:
            self._server.watchers[kind.name].remove(events)


def _is_selected(obj, selectors):
    labels, cluster = labels_of(obj), selectors.get("fieldSelector", "").partition("=")[2]
    terms = (term.partition("=") for term in selectors.get("labelSelector", "").split(",") if term)
    return (not cluster or obj["spec"]["clusterName"] == cluster) and all(
        key in labels and (not equals or labels[key] == value) for key, equals, value in terms
    )


def _merge(old, patch):
    """A JSON merge patch, written without the product's."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: _merge(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


def _without(obj, *keys):
    return {key: value for key, value in obj.items() if key not in keys}
