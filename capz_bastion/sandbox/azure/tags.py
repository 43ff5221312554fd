"""`Microsoft.Resources/tags/default`, through which CAPZ reads and changes any resource's tags."""

import re

from .envelope import read_tags
from .store import Resource, new_etag
from .wire import Call, Reply, choose, not_allowed, read_object

TAGS = "Microsoft.Resources/tags"
TAGS_PATH = re.compile(rf"(?P<scope>.+)/providers/{re.escape(TAGS)}/default", re.IGNORECASE)


def handle_tags(call: Call, resource: Resource) -> Reply:
    if call.method == "PATCH":
        _patch(call, resource)
    elif call.method != "GET":
        raise not_allowed(call)
    identity = {"id": f"{resource.id}/providers/{TAGS}/default", "name": "default", "type": TAGS}
    return Reply(200, {**identity, "properties": {"tags": resource.envelope.get("tags", {})}})


def _patch(call: Call, resource: Resource) -> None:
    operation = choose(call.body, "operation", ("Merge", "Replace", "Delete"), "Merge")
    given = read_tags(read_object(call.body, "properties"))
    named = {name.lower() for name in given}
    old = read_object(resource.envelope, "tags")
    others = {name: value for name, value in old.items() if name.lower() not in named}
    tags = {"Merge": others | given, "Replace": given, "Delete": others}[operation]
    resource.envelope["tags"] = read_tags({"tags": tags})
    resource.etag = new_etag()
