"""Scale sets, only as far as giving a Uniform one its instances. They have no NICs or disks."""

from uuid import uuid4

from ..store import Resource
from ..wire import choose, read, read_object
from .base import Kind, Write
from .types import INSTANCE, SCALE_SET


class ScaleSet(Kind):
    type = SCALE_SET
    longest_name = 64

    def admit(self, write: Write, resource: Resource) -> None:
        mode = choose(resource.properties, "orchestrationMode", ("Uniform", "Flexible"), "Uniform")
        # A Flexible set's instances are ordinary VMs, which a test creates by itself.
        capacity = read(read_object(resource.envelope, "sku"), "capacity", 0)
        names = map(str, range(capacity if mode == "Uniform" else 0))
        resource.children["virtualmachines"] = {n: _instance(write, resource, n) for n in names}


class Instance(Kind):
    type = INSTANCE
    writable = False


def _instance(write: Write, scale_set: Resource, name: str) -> Resource:
    """One that exists keeps the model that it was built from."""
    id = scale_set.id.child("virtualMachines", name)
    model = read_object(scale_set.properties, "virtualMachineProfile")
    new = Resource(id, {}, dict(model), hidden={"guid": str(uuid4())}, state="Succeeded")
    return write.store.get(id) or new


KINDS = (ScaleSet(), Instance())
