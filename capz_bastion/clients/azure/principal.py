"""The identity that we log in to Azure with. Importing this module loads no SDK."""

from dataclasses import dataclass, field
from typing import Literal

Method = Literal["secret", "certificate", "workload", "managed", "caller"]


@dataclass(frozen=True)
class Principal:
    method: Method
    tenant_id: str
    client_id: str
    # A client secret or a certificate. A rotation makes a different principal, and a new login.
    secret: bytes = field(default=b"", repr=False)
    password: bytes | None = field(default=None, repr=False)
    # The AzureClusterIdentity that it came from, for messages.
    origin: str = ""


# The login of the user who runs a CLI command. The controller never uses it.
CALLER = Principal("caller", "", "", origin="your Azure login")
