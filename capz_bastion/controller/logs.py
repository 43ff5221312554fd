"""Formats log lines as JSON or text, each with the cluster that it is about."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

# The cluster being reconciled. Background tasks inherit it from the pass that started them.
cluster: ContextVar[str] = ContextVar("cluster", default="")


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname,
            "cluster": cluster.get(),
            "message": record.getMessage(),
            "azureRequestID": getattr(record, "azureRequestID", ""),
            "exception": self.formatException(record.exc_info) if record.exc_info else "",
        }
        present = {name: value for name, value in fields.items() if value}
        grant_record = getattr(record, "grantRecord", None)
        if self._as_json:
            return json.dumps(present | ({"grantRecord": grant_record} if grant_record else {}))
        return " ".join([*present.values(), *([json.dumps(grant_record)] if grant_record else [])])


def set_up(*, as_json: bool, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    # kopf warns that it ignores signals outside the main thread. The manager handles them.
    handler.addFilter(lambda record: "running not in the main thread" not in str(record.msg))
    # The libraries' debug lines can hold request bodies, so `verbose` applies only to ours.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("capz_bastion").setLevel(logging.DEBUG if verbose else logging.INFO)
    # The SDK logs a traceback for an error response that isn't JSON. We report those ourselves.
    logging.getLogger("azure.mgmt").setLevel(logging.ERROR)
    logging.captureWarnings(True)
