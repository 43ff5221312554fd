"""User-assigned identities, whose client ID CAPZ writes into a node's cloud config."""

from ..store import Resource, Store
from ..wire import Json
from .base import Kind
from .types import USER_IDENTITY


class UserAssignedIdentity(Kind):
    type = USER_IDENTITY
    computed = ("clientId",)
    longest_name = 128

    def derive(self, store: Store, resource: Resource) -> Json:
        return {"clientId": resource.hidden["guid"]}


KINDS = (UserAssignedIdentity(),)
