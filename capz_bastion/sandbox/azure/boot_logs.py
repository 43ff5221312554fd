"""Boot diagnostics: Compute signs a link to a VM's serial log, and Storage serves that blob."""

import base64
import hmac
import re
import secrets
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from aiohttp import web

from .groups import Groups
from .ids import ResourceId
from .resources import Resources
from .store import Resource, Store
from .wire import ArmError, Call, Reply, read, read_object

BLOB_PATH = "/bootdiagnostics/{guid}.serialconsole.log"
_PAGE = 512
# Storage has no `bytes=-N`.
_RANGE = re.compile(r"bytes=([0-9]+)-([0-9]*)")


class BootLogs:
    def __init__(self, store: Store, groups: Groups, resources: Resources) -> None:
        self._store = store
        self._groups = groups
        self._resources = resources
        self._key = secrets.token_bytes(32)
        self._written: dict[str, tuple[bytes, int]] = {}
        self._owners: dict[str, ResourceId] = {}  # by the VM's GUID

    def write(self, vm_id: str, data: bytes, blob_size: int) -> None:
        self._written[vm_id.lower()] = data, blob_size

    def sign(self, call: Call, id: ResourceId) -> Reply:
        vm = self._resources.require(id)
        self._groups.check_writable(call.method, id)
        minutes = call.query.get("sasUriExpirationTimeInMinutes", "120")
        if not (minutes.isdecimal() and 1 <= int(minutes) <= 1440):
            raise ArmError("InvalidParameter", "The expiration must be 1 to 1440 minutes.")
        profile = read_object(vm.properties, "diagnosticsProfile", "bootDiagnostics")
        if not read(profile, "enabled", False):
            raise ArmError("OperationNotAllowed", f"{id.name} has no boot diagnostics.", 409)
        self._owners[vm.hidden["guid"]] = vm.id
        path = BLOB_PATH.format(guid=vm.hidden["guid"])
        expiry = _stamp(datetime.now(UTC) + timedelta(minutes=int(minutes)))
        query = {"sr": "b", "sp": "r", "se": expiry, "sig": self._signature(path, expiry)}
        return Reply(200, {"serialConsoleLogBlobUri": f"{call.origin}{path}?{urlencode(query)}"})

    def serve(self, request: web.Request) -> web.Response:
        """Get Blob, or for HEAD, Get Blob Properties."""
        if "Authorization" in request.headers:
            return _refusal(401, "InvalidAuthenticationInfo")
        expiry = request.query.get("se", "")
        is_signed = request.query.get("sig") == self._signature(request.path, expiry)
        if not is_signed or expiry < _stamp(datetime.now(UTC)):
            return _refusal(403, "AuthenticationFailed")
        vm = self._store.get(self._owners[request.match_info["guid"]])
        data, size = self._blob(vm) if vm else (b"", 0)
        if not size:
            return _refusal(404, "BlobNotFound")
        headers = {"x-ms-blob-type": "PageBlob", "Accept-Ranges": "bytes"}
        if request.method == "HEAD":
            return web.Response(headers=headers | {"Content-Length": str(size)})
        if not (asked := _RANGE.fullmatch(request.headers.get("Range", ""))):
            return web.Response(body=data.ljust(size, b"\0"), headers=headers)
        start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
        if start >= end:
            return _refusal(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        part = data[start:end].ljust(end - start, b"\0")
        return web.Response(status=206, body=part, headers=headers)

    def _blob(self, vm: Resource) -> tuple[bytes, int]:
        """The text, and the size in whole pages. No blob exists until the VM has written."""
        data, size = self._written.get(vm.id.key) or (_usual_log(vm.id.name), 0)
        return data, -(-max(len(data), size) // _PAGE) * _PAGE

    def _signature(self, path: str, expiry: str) -> str:
        signed = hmac.digest(self._key, f"{path}\n{expiry}".encode(), "sha256")
        return base64.b64encode(signed).decode()


def _usual_log(name: str) -> bytes:
    return (
        "[    0.000000] Linux version 6.8.0-azure\r\n"
        "[\x1b[0;32m  OK  \x1b[0m] Reached target \x1b[0;1;39mMulti-User System\x1b[0m.\r\n"
        f"\r\n{name} login: "
    ).encode()


def _stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _refusal(status: int, code: str) -> web.Response:
    text = f'<?xml version="1.0" encoding="utf-8"?><Error><Code>{code}</Code></Error>'
    headers = {"x-ms-error-code": code}
    return web.Response(status=status, text=text, content_type="application/xml", headers=headers)
