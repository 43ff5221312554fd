"""Virtual machines: what Compute checks at creation, and their power state."""

import base64
from hashlib import sha256

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from ..store import Resource
from ..wire import ArmError, Json, read, read_list, read_object
from .base import BackReference, Kind, Link, Write, check_zones
from .sizes import SIZES, Size
from .types import AVAILABILITY_SET, DISK, EXTENSION, NIC, VM

POWER_AFTER = {
    "start": "running",
    "restart": "running",
    "poweroff": "stopped",
    "deallocate": "deallocated",
}


def instance_view(machine: Resource) -> Json:
    power = "starting" if machine.state == "Creating" else machine.hidden["power"]
    state = machine.state.lower()
    return {
        "statuses": [
            {
                "code": f"ProvisioningState/{state}",
                "level": "Error" if state == "failed" else "Info",
                "displayStatus": f"Provisioning {state}",
            },
            {"code": f"PowerState/{power}", "level": "Info", "displayStatus": f"VM {power}"},
        ]
    }


class Machine(Kind):
    type = VM
    detached = ("extensions",)
    links = (
        Link("networkProfile.networkInterfaces", NIC, many=True, keeps=("properties",)),
        Link("availabilitySet", AVAILABILITY_SET),
    )
    computed = ("vmId", "instanceView")
    longest_name = 64

    def admit(self, write: Write, resource: Resource) -> None:
        size = _check_size(resource, check_zones(write, resource))
        _check_image(resource, size)
        profile = read_object(resource.properties, "osProfile")
        for key in read_list(read_object(profile, "linuxConfiguration", "ssh"), "publicKeys", dict):
            _check_key(read(key, "keyData", ""))
        _take_custom_data(resource, profile)
        profile.pop("adminPassword", None)
        nics = [link for link in resource.links if link.type == NIC]
        if not nics:
            raise _invalid("A VM needs a network interface.")
        if write.linked(resource, AVAILABILITY_SET) and resource.envelope.get("zones"):
            raise _invalid("A VM has a zone or an availability set, not both.")
        for nic in nics:
            write.claim(resource, ("holder", nic.key), "NicInUse", str(nic))
        resource.hidden.setdefault("power", "running")

    def busy_state(self, write: Write) -> str:
        return "Updating" if write.dropped else "Creating"


class Extension(Kind):
    """It is stored, and runs nothing."""

    type = EXTENSION
    tracked = True

    def admit(self, write: Write, resource: Resource) -> None:
        resource.properties.pop("protectedSettings", None)


class AvailabilitySet(Kind):
    type = AVAILABILITY_SET
    back_references = (BackReference("virtualMachines", (VM,), shouted=True),)
    in_use_code = "OperationNotAllowed"


class Disk(Kind):
    """CAPZ deletes a VM's disks by name. The fake creates none along with a VM."""

    type = DISK


def _invalid(message: str) -> ArmError:
    return ArmError("InvalidParameter", message)


def _check_size(machine: Resource, zones: list[str]) -> Size:
    name = read(read_object(machine.properties, "hardwareProfile"), "vmSize", "")
    if not (size := SIZES.get(name.lower())):
        known = ", ".join(size.name for size in SIZES.values())
        raise _invalid(f"There is no VM size {name!r}. The sizes are {known}.")
    if len(zones) > 1:
        raise _invalid("A VM lives in one zone.")
    if size.barred or set(zones) & set(size.barred_zones):
        place = " zone ".join([machine.location, *zones])
        raise ArmError("SkuNotAvailable", f"{size.name} is not available in {place}.", 409)
    return size


def _check_image(machine: Resource, size: Size) -> None:
    image = read_object(machine.properties, "storageProfile", "imageReference")
    sku = read(image, "sku", "")
    # Only Canonical is known to put the architecture in the SKU's name.
    is_canonical = read(image, "publisher", "").lower() == "canonical"
    if is_canonical and ("arm64" in sku.lower()) != (size.architecture == "Arm64"):
        raise ArmError("BadRequest", f"{size.name} is {size.architecture}; image {sku} is not.")
    is_gen2 = sku.lower().endswith("gen2") or (is_canonical and sku.lower() == "server")
    if is_gen2 and "V2" not in size.generations:
        message = f"The selected VM size '{size.name}' cannot boot Hypervisor Generation '2'."
        raise ArmError("BadRequest", message)


def _check_key(line: str) -> None:
    try:
        key = load_ssh_public_key(line.strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        raise _invalid("keyData is not an SSH public key.") from None
    is_strong_rsa = isinstance(key, RSAPublicKey) and key.key_size >= 2048
    if line.strip().startswith("sk-") or not (is_strong_rsa or isinstance(key, Ed25519PublicKey)):
        raise _invalid("keyData must be Ed25519, or RSA of 2048 bits or more.")


def _take_custom_data(machine: Resource, profile: Json) -> None:
    """Keep only a digest: Azure refuses a change to custom data, and never returns it."""
    try:
        data = base64.b64decode(read(profile, "customData", ""), validate=True)
    except ValueError:
        raise _invalid("customData must be base64.") from None
    profile.pop("customData", None)
    if len(data) > 65535:
        raise _invalid("customData exceeds 65,535 bytes.")
    digest = sha256(data).digest()
    if machine.hidden.setdefault("customData", digest) != digest and data:
        raise ArmError("PropertyChangeNotAllowed", "customData is fixed at creation.", 409)


KINDS = (Machine(), Extension(), AvailabilitySet(), Disk())
