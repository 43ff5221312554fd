"""Uncached reads and guarded writes, returning typed views."""

import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode

from lightkube import SingleConfig

from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json, dig
from capz_bastion.clients.kube.connection import Connection, load_config
from capz_bastion.clients.kube.kinds import GRANT_RECORD, SELF_SUBJECT_REVIEW, K, Kind
from capz_bastion.clients.kube.plugin import LOG_IN_AGAIN
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.reasons import Reason

FIELD_MANAGER = "capz-bastion"
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Forbidden(BastionError):
    """The API server refuses our login, or we lack a permission."""


class NotFound(Stale):
    """The object, its namespace or its kind doesn't exist."""


class Refused(BastionError):
    """The API server, or a webhook behind it, found the request invalid."""


class Kube:
    def __init__(self, config: SingleConfig, *, interactive: bool = True) -> None:
        self.config = config
        self.namespace = config.namespace
        self._connection = Connection(config, interactive=interactive)
        # Called before every write. It raises when we may no longer write.
        self.fence: Callable[[], None] = lambda: None
        # Whether to drop `managedFields`, often half of an object. A write without them keeps them.
        self.lean = False
        self._preferred: dict[str, str] = {}
        self._user_name: str | None = None
        self._failed_login: BastionError | None = None

    @classmethod
    def connect(
        cls,
        kubeconfig: Path | None = None,
        context: str | None = None,
        *,
        interactive: bool = True,
        long_running: bool = False,
    ) -> Self:
        """Unless `interactive`, a login plugin can neither prompt nor print.

        A failed login ends a command. For a `long_running` program it is Transient.
        """
        config = load_config(kubeconfig, context)
        # A subclass may have a constructor that takes only the config.
        kube = cls(config) if interactive else cls(config, interactive=False)
        kube._connection.keeper.long_running = long_running
        return kube

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def log_in(self) -> None:
        """Requests do this themselves. Call it before a timer starts: it may wait for a person."""
        await self._connection.log_in()

    def check_login(self) -> None:
        """Raise if the login has failed for any request. A report may have taken that for a gap."""
        if self._failed_login:
            raise self._failed_login

    async def credentials(self) -> tuple[ssl.SSLContext | bool, dict[str, str]]:
        """The TLS settings and current login headers, for a client other than this one."""
        await self._send("GET", "/api")
        return self._connection.trust, self._connection.login or {}

    async def user_name(self) -> str:
        """Who the API server takes us for, or "" if it won't say, as before Kubernetes 1.28."""
        if self._user_name is None:
            kind = SELF_SUBJECT_REVIEW
            body = {"apiVersion": f"{kind.group}/{kind.version}", "kind": kind.name, "metadata": {}}
            try:
                review = await self.create(kind, body)
            except (NotFound, Forbidden, Refused) as error:
                if error.reason == Reason.KUBERNETES_LOGIN_FAILED:
                    raise
                return ""
            self._user_name = dig(review, "status", "userInfo", "username") or ""
        return self._user_name

    async def version_of(self, kind: Kind[KubeObject]) -> str:
        if kind.version is None and kind.group not in self._preferred:
            try:
                group = await self._send("GET", f"/apis/{kind.group}")
            except NotFound:
                raise _not_installed(kind) from None
            self._preferred[kind.group] = group["preferredVersion"]["version"]
        return kind.version or self._preferred[kind.group]

    async def get(
        self, kind: Kind[K], namespace: str | None, name: str, *, metadata_only: bool = False
    ) -> K | None:
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        path = await self._path(kind, namespace, name)
        try:
            return kind.view(await self._send("GET", path, headers=headers))
        except NotFound as error:
            if error.reason == Reason.NOT_INSTALLED:
                # The version that we used may no longer be served: the object may well exist.
                self._preferred.pop(kind.group, None)
                raise _not_installed(kind) from None
            return None

    async def list(
        self,
        kind: Kind[K],
        namespace: str | None = None,
        *,
        labels: Mapping[str, str | None] | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> list[K]:
        """Objects in a namespace, or in all. A label whose value is None only has to exist."""
        return [obj async for obj in self.scan(kind, namespace, labels=labels, fields=fields)]

    async def scan(
        self,
        kind: Kind[K],
        namespace: str | None = None,
        *,
        labels: Mapping[str, str | None] | None = None,
        fields: Mapping[str, str] | None = None,
        page_size: int = 500,
        metadata_only: bool = False,
    ) -> AsyncIterator[K]:
        """Like `list`, with only one page in memory. It raises rather than end early."""
        path = await self._path(kind, namespace)
        headers = {"Accept": _METADATA_LIST} if metadata_only else {}
        query = {
            "limit": str(page_size),
            "labelSelector": _selector(labels),
            "fieldSelector": _selector(fields),
        }
        while True:
            try:
                page = await self._send("GET", path, query=query, headers=headers)
            except NotFound:
                self._preferred.pop(kind.group, None)
                raise _not_installed(kind) from None
            # Items of the built-in kinds come without their type.
            typed = {"apiVersion": page["apiVersion"], "kind": kind.name}
            for item in page["items"] or ():
                yield kind.view(typed | item)
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def latest_version(self, kind: Kind[KubeObject], namespace: str | None) -> str:
        """A resource version from which `changes` can start."""
        path, headers = await self._path(kind, namespace), {"Accept": _METADATA_LIST}
        page = await self._send("GET", path, query={"limit": "1"}, headers=headers)
        return str(page["metadata"]["resourceVersion"])

    async def changes(
        self, kind: Kind[KubeObject], namespace: str | None, since: str, seconds: int
    ) -> "tuple[KubeObject, ...]":
        """Watch for some seconds. Returns only metadata, and a bookmark has only its version."""
        query = {"watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": seconds}
        path = await self._path(kind, namespace)
        target = f"{path}?{urlencode(query | {'resourceVersion': since})}"
        code, text = await self._connection.request("GET", target, None, {"Accept": _METADATA_ONLY})
        try:
            events = [json.loads(line) for line in text.splitlines()] if code < 300 else None
        except ValueError:
            events = None
        if events is None or any(event["type"] == "ERROR" for event in events):
            raise Stale(Reason.WATCH_FAILED, f"the watch on {kind.plural} has lost its place")
        return tuple(KubeObject(event["object"]) for event in events)

    async def probe(self, kind: Kind[KubeObject], namespace: str | None) -> None:
        """Raise unless the kind is installed and we may list it."""
        try:
            await self._send("GET", await self._path(kind, namespace), query={"limit": "1"})
        except NotFound:
            raise _not_installed(kind) from None

    async def create(self, kind: Kind[K], body: Json) -> K:
        path = await self._path(kind, body["metadata"].get("namespace"))
        return kind.view(await self._write("POST", path, body))

    async def replace(self, kind: Kind[K], body: Json, *, status: bool = False) -> K:
        """Raises Stale if the object has changed since it was read."""
        path = await self._path_of(kind, body)
        return kind.view(await self._write("PUT", f"{path}/status" if status else path, body))

    async def patch(self, kind: Kind[K], live: Json, changes: Json, *, guard: bool = True) -> K:
        """A merge patch. With `guard`, raises Stale if `live` is no longer current."""
        if guard:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            changes = {**changes, "metadata": changes.get("metadata", {}) | version}
        path = await self._path_of(kind, live)
        return kind.view(await self._write("PATCH", path, changes, "application/merge-patch+json"))

    async def try_patch(self, kind: Kind[K], live: Json, changes: Json) -> None:
        """Raises as the merge patch would, and stores nothing."""
        path = await self._path_of(kind, live)
        await self._write("PATCH", path, changes, "application/merge-patch+json", dryRun="All")

    async def apply(self, kind: Kind[K], body: Json) -> K:
        path = await self._path_of(kind, body)
        live = await self._write("PATCH", path, body, "application/apply-patch+yaml", force="true")
        return kind.view(live)

    async def delete(self, kind: Kind[KubeObject], live: Json) -> None:
        """Delete this very object, never a later one of the same name."""
        options = {"preconditions": {"uid": live["metadata"]["uid"]}}
        try:
            await self._send("DELETE", await self._path_of(kind, live), options)
        except NotFound:
            return

    async def _path_of(self, kind: Kind[KubeObject], obj: Json) -> str:
        return await self._path(kind, obj["metadata"].get("namespace"), obj["metadata"]["name"])

    async def _path(
        self, kind: Kind[KubeObject], namespace: str | None, name: str | None = None
    ) -> str:
        version = await self.version_of(kind)
        parts = ["apis", kind.group, version] if kind.group else ["api", version]
        parts += ["namespaces", namespace] if namespace else []
        parts += [kind.plural] if name is None else [kind.plural, name]
        if any(part in ("", ".", "..") or "/" in part for part in parts):
            cause = f"{name!r} in namespace {namespace!r} can't be the name of a {kind.name}"
            raise BastionError(Reason.INVALID_VALUE, cause, "correct the name")
        return "/" + "/".join(quote(part, safe="") for part in parts)

    async def _write(
        self, method: str, path: str, body: Json, media: str = "application/json", **query: str
    ) -> Json:
        query = {"fieldManager": FIELD_MANAGER, **query}
        return await self._send(method, path, body, query=query, headers={"Content-Type": media})

    async def _send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        if method != "GET":
            self.fence()
        target = f"{path}?{urlencode(query)}" if query else path
        data = None if body is None else json.dumps(body).encode()
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/json",
            **(headers or {}),
        }
        try:
            answer = _parsed(*await self._connection.request(method, target, data, headers))
        except BastionError as error:
            if error.reason == Reason.KUBERNETES_LOGIN_FAILED:
                self._failed_login = error
            raise
        if self.lean:
            for obj in answer.get("items") or [answer]:
                obj.get("metadata", {}).pop("managedFields", None)
        return answer


def _parsed(code: int, text: bytes) -> Json:
    try:
        answer = json.loads(text)
    except ValueError:
        answer = None
    if code >= 300 or not isinstance(answer, dict):
        raise _translate(code, answer if isinstance(answer, dict) else {})
    return answer


def _selector(terms: Mapping[str, str | None] | None) -> str:
    return ",".join(k if v is None else f"{k}={v}" for k, v in (terms or {}).items())


def _not_installed(kind: Kind[KubeObject]) -> BastionError:
    fix = "install Cluster API, CAPZ and capz-bastion's manifests in the management cluster"
    if kind is GRANT_RECORD:
        fix = "apply this release's manifests; no earlier release kept records"
    cause = f"the API server has no {kind.plural}.{kind.group}"
    return BastionError(Reason.NOT_INSTALLED, cause, fix)


def _translate(code: int, status: Json) -> BastionError:
    message = status.get("message") or f"the API server answered {code}, and not in JSON"
    match code:
        case 404:
            named = (status.get("details") or {}).get("name")
            return NotFound(Reason.NOT_FOUND if named else Reason.NOT_INSTALLED, message)
        case 409:
            return Stale(Reason.OBJECT_CHANGED, message)
        case 401:
            cause = f"the API server refused the kubeconfig's credentials: {message}"
            return Forbidden(Reason.KUBERNETES_LOGIN_FAILED, cause, LOG_IN_AGAIN)
        case 403:
            fix = "log in, or grant that permission"
            return Forbidden(Reason.KUBERNETES_FORBIDDEN, message, fix)
        case 400 | 422:
            return Refused(Reason.KUBERNETES_REFUSED, message, "correct what the message names")
    return Transient(Reason.KUBERNETES_UNAVAILABLE, message)
