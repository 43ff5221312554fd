"""The private DNS zone that names a private cluster's API server. It answers no query."""

from .base import Kind, Link
from .types import DNS_LINK, DNS_RECORD, DNS_ZONE, VNET


class Zone(Kind):
    type = DNS_ZONE
    detached = ("virtualNetworkLinks", "A")
    longest_name = 253


class NetworkLink(Kind):
    type = DNS_LINK
    links = (Link("virtualNetwork", VNET, loose=True),)
    tracked = True


class Record(Kind):
    type = DNS_RECORD


KINDS = (Zone(), NetworkLink(), Record())
