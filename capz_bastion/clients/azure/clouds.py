"""The endpoints and network API version of each Azure cloud."""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from capz_bastion.errors import BastionError, SpecError
from capz_bastion.model.capi import PUBLIC_CLOUD
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class Cloud:
    endpoint: str
    authority: str
    scope: str
    # Pinned: some regions don't serve the SDK's default yet, and the sovereign clouds lag further.
    # Keep it recent, because a PUT at an old version drops the settings that were added later.
    network_api: str
    ca_file: Path | None = None
    # Whether Resource Manager counts requests by the hour (see budget.py).
    hourly_limits: bool = False

    def is_home_of(self, url: str) -> bool:
        """Whether the URL leads to Resource Manager or a subdomain of it, on the same port."""
        home, link = _https_origin(self.endpoint), _https_origin(url)
        return bool(home and link and link[1] == home[1] and f".{link[0]}".endswith(f".{home[0]}"))


def _https_origin(url: str) -> tuple[str, int] | None:
    """The host and the port, however they are spelt. None for anything but a plain HTTPS URL."""
    try:
        parts = urlsplit(url)
        port = 443 if parts.port is None else parts.port
    except ValueError:
        return None
    is_plain = parts.scheme == "https" and not {"@", "\\"} & set(parts.netloc)
    return (parts.hostname, port) if is_plain and parts.hostname else None


CLOUDS = {
    PUBLIC_CLOUD: Cloud(
        "https://management.azure.com",
        "https://login.microsoftonline.com",
        "https://management.azure.com/.default",
        "2025-05-01",
    ),
    "AzureUSGovernmentCloud": Cloud(
        "https://management.usgovcloudapi.net",
        "https://login.microsoftonline.us",
        "https://management.core.usgovcloudapi.net/.default",
        "2024-05-01",
    ),
    "AzureChinaCloud": Cloud(
        "https://management.chinacloudapi.cn",
        "https://login.chinacloudapi.cn",
        "https://management.chinacloudapi.cn/.default",
        "2024-05-01",
        hourly_limits=True,
    ),
}


@dataclass(frozen=True)
class CloudUrls:
    """The operator's overrides for a private cloud. No tenant can set these."""

    arm: str | None = None
    authority: str | None = None
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        for flag, url in (("--arm-endpoint", self.arm), ("--authority-host", self.authority)):
            if url and not url.startswith("https://"):
                cause = "tokens may travel only over HTTPS"
                raise BastionError(Reason.INVALID_VALUE, cause, "start the URL with https://", flag)
            if url and not _https_origin(url):
                cause, fix = "this URL's host or port is not valid", "write https://HOST[:PORT]"
                raise BastionError(Reason.INVALID_VALUE, cause, fix, flag)

    def cloud(self, environment: str) -> Cloud:
        if (known := CLOUDS.get(environment)) is None:
            cause, fix = f"we know no cloud {environment}", f"use one of {', '.join(CLOUDS)}"
            raise SpecError(Reason.UNKNOWN_CLOUD, cause, fix, "spec.azureEnvironment")
        endpoint = (self.arm or known.endpoint).rstrip("/")
        authority = self.authority or known.authority
        return replace(known, endpoint=endpoint, authority=authority, ca_file=self.ca_file)
