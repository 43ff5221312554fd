"""Asks Compute where a VM's serial log is. page_blob.py reads it from there."""

from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.errors import json_body
from capz_bastion.model import ids

# Azure's default is two hours, and nobody can revoke the link.
_LINK_MINUTES = 15


async def serial_log_link(arm: Arm, vm_id: str) -> str | None:
    """A signed URL, which is a secret. It is "" if Azure has none, and None if there is no VM."""
    request = arm._operations.boot_diagnostics(vm_id, _LINK_MINUTES)
    about = f"asking for the boot log of {ids.last(vm_id)}"
    response = await arm._retry(request, about, absent_ok=True)
    if response.status_code == 404:
        return None
    return str(json_body(response).get("serialConsoleLogBlobUri") or "")
