"""The one check that opens a connection: whether an endpoint answers with an SSH greeting."""

import asyncio
from contextlib import closing

from capz_bastion.api.status import Endpoint
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.reasons import Reason


async def probe_ssh(endpoint: Endpoint, seconds: float = 10) -> Check:
    if endpoint.resource_id:
        return Hop.PROBE.unknown(f"{endpoint.name} is reached through az, so it isn't probed")
    at = f"{endpoint.address} port {endpoint.port}"
    sshd = "see whether sshd runs, in the VM's boot log or serial console"
    try:
        async with asyncio.timeout(seconds):
            reader, writer = await asyncio.open_connection(endpoint.address, endpoint.port)
            with closing(writer):
                # A server may send other lines first.
                while (line := await reader.readline()) and not line.startswith(b"SSH-"):
                    pass
    except ConnectionRefusedError:
        return Hop.PROBE.failed(Reason.REFUSED, f"{at} refuses connections", sshd)
    except (OSError, ValueError) as error:
        fix = "check that --from is this machine's address, and that your network lets SSH out"
        return Hop.PROBE.failed(Reason.NO_ANSWER, f"{at}: {str(error) or 'timed out'}", fix)
    if not line:
        return Hop.PROBE.failed(Reason.NO_ANSWER, f"{at} hung up without an SSH greeting", sshd)
    return Hop.PROBE.ok(f"{at} answers {line[:80].decode(errors='replace').strip()}")
