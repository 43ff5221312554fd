"""The user's own credentials for a workload cluster, from a context in their kubeconfig."""

import base64
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_FIELD = "--workload-context"


class OwnKubeconfig:
    def __init__(self, files: list[Path]) -> None:
        """As in kubectl, the first file to define a name wins."""
        self._entries: dict[str, dict[str, Json]] = {"context": {}, "cluster": {}, "user": {}}
        self.current_context = ""
        for file in files:
            try:
                config = yaml.safe_load(file.read_bytes()) or {}
                self.current_context = self.current_context or config.get("current-context") or ""
                for kind, entries in self._entries.items():
                    for entry in config.get(f"{kind}s") or ():
                        entries.setdefault(entry["name"], _anchored(entry[kind] or {}, file.parent))
            except (OSError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
                # Any other error's text may quote a token.
                why = error.strerror if isinstance(error, OSError) else "it is no kubeconfig"
                cause, fix = f"{file} can't be used: {why}", "name your workload kubeconfig"
                raise BastionError(Reason.NO_KUBECONFIG, cause, fix) from None

    @staticmethod
    def usual_files(named: Path | None) -> list[Path]:
        listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
        usual = listed or [Path.home() / ".kube/config"]
        return [named] if named else [path for path in usual if path.exists()]

    def contexts_for(self, host: str, port: int) -> Iterator[str]:
        for name, context in self._entries["context"].items():
            server = self._entries["cluster"].get(context.get("cluster", ""), {}).get("server", "")
            with suppress(ValueError):
                url = urlsplit(str(server))
                if (url.hostname, url.port or 443) == (host.lower(), port):
                    yield name

    def resolve(self, name: str) -> tuple[Json, Json, str]:
        """The context's cluster, with its CA inline, its user, and its namespace."""
        contexts = self._entries["context"]
        if name not in contexts:
            fix = f"name one of: {', '.join(map(str, contexts)) or 'none'}"
            raise BastionError(Reason.NO_KUBECONFIG, f"there is no context {name!r}", fix, _FIELD)
        try:
            cluster, user = (self._entries[k][contexts[name][k]] for k in ("cluster", "user"))
            if path := cluster.get("certificate-authority"):
                inline = base64.b64encode(Path(path).read_bytes()).decode()
                cluster = {"certificate-authority-data": inline} | cluster
        except (KeyError, OSError):
            cause = f"context {name!r} lacks its cluster, its user or its CA file"
            raise BastionError(Reason.NO_KUBECONFIG, cause, "complete it", _FIELD) from None
        return cluster, user, contexts[name].get("namespace") or ""


def _anchored(entry: Json, folder: Path) -> Json:
    """With absolute paths, since the entry moves to a file in another folder."""
    folder = folder.absolute()
    entry = entry | {key: str(folder / entry[key]) for key in _FILE_FIELDS if entry.get(key)}
    if os.sep in (plugin := entry.get("exec") or {}).get("command", ""):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
