"""Who reaches a NIC from the internet, through public IPs, NAT rules and both of its NSGs."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import NetworkInterface
from capz_bastion.network.reachability import frontends
from tests.support.network import Network, allow
from tests.unit.planner.support import seeded
from tests.unit.planner.test_properties import VNET, matches, rules

INTERNET_CALLERS = ["203.0.113.1", "203.0.113.200", "8.8.8.8", "2001:db8::1", "2600::1"]
OUTER_PORTS = [22, 2201, 2202, 3389]

allow_rules = st.builds(
    lambda rule, source: (
        rule
        | {"access": "Allow", "direction": "Inbound", "protocol": "*"}
        | {"sourceAddressPrefixes": [source], "destinationAddressPrefixes": ["*"]}
    ),
    rules,
    st.sampled_from(["*", "Internet", "203.0.113.0/25", "2001:db8::/32"]),
)
optional_nsgs = st.none() | st.lists(rules | allow_rules, max_size=5)
forwards = st.fixed_dictionaries(
    {
        "family": st.sampled_from([4, 6]),
        "outer": st.sampled_from(OUTER_PORTS),
        "inner": st.sampled_from([22, 22, 3389]),
        "protocol": st.sampled_from(["Tcp", "Tcp", "All", "Udp"]),
        "kind": st.sampled_from(["inboundNatRules", "loadBalancingRules"]),
        "joined": st.sampled_from([True, True, False]),
        "floating": st.booleans(),
    }
)


def admits(written, source, target, port, unknown_tag):
    """Whether one NSG admits a TCP packet from the internet. No default rule does."""

    def holds(ports):
        low, _, high = ports.replace("*", "0-65535").partition("-")
        return port in range(int(low), int(high or low) + 1)

    for rule in written:
        if (
            rule["direction"] == "Inbound"
            and rule["protocol"] != "Udp"
            and any(map(holds, rule["destinationPortRanges"]))
            and any(matches(p, source, unknown_tag) for p in rule["sourceAddressPrefixes"])
            and any(matches(p, target, unknown_tag) for p in rule["destinationAddressPrefixes"])
        ):
            return rule["access"] == "Allow"
    return False


@seeded
@given(
    optional_nsgs,
    optional_nsgs,
    st.sets(st.sampled_from([4, 6])),
    st.lists(forwards, max_size=4, unique_by=lambda f: (f["family"], f["outer"])),
    st.sampled_from(["Basic", "Standard"]),
)
def test_frontends_agree_with_a_packet_by_packet_check(on_subnet, on_nic, direct, forwarded, sku):
    network = Network(on_subnet, on_nic, sku=sku, space=VNET)
    # For each public address and port, the destination address and port that the NSGs see.
    destinations = {}
    for family in direct:
        address = network.attach(family)
        destinations |= {(address, port): (network.private[family], port) for port in OUTER_PORTS}
    for forward in forwarded:
        address = network.forward(**forward)
        if forward["joined"] and forward["protocol"] != "Udp":
            target = address if forward["floating"] else network.private[forward["family"]]
            destinations[address, forward["outer"]] = target, forward["inner"]
    nsgs = [written for written in (on_subnet, on_nic) if written is not None]

    for port in (22, 3389):
        found = frontends(NetworkInterface(network.nic), port, network.look_up)
        expected = [outer for outer, (_, inner) in destinations.items() if inner == port]
        assert sorted((e.address, e.port) for e in found) == sorted(expected)
        for frontend in found:
            target = ip_address(destinations[frontend.address, frontend.port][0])
            for source in (
                s for s in map(ip_address, INTERNET_CALLERS) if s.version == target.version
            ):
                (flow,) = (f for f in frontend.flows if AddressSet.of([str(source)]) <= f.sources)
                if flow.verdict == "unknown":
                    assert "Storage" in str(nsgs)
                    continue
                for unknown_tag in (False, True):
                    through = all(admits(nsg, source, target, port, unknown_tag) for nsg in nsgs)
                    assert (through and (bool(nsgs) or sku == "Basic")) == (flow.verdict == "open")


@pytest.mark.parametrize("unreadable", ["vnet", "subnet-nsg", "nic-nsg", "lb", "lb-ip-4"])
def test_what_cannot_be_read_is_unknown(unreadable):
    network = Network([allow("*")], [allow("*", to="10.0.0.0/24")])
    network.forward()
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.opened_by

    network.hide(unreadable)
    (frontend,) = frontends(NetworkInterface(network.nic), 22, network.look_up)
    assert frontend.exposure.maybe_opened_by and {flow.verdict for flow in frontend.flows} == {
        "unknown"
    }


def test_a_deny_in_one_nsg_closes_the_port_even_if_the_other_cannot_be_read():
    network = Network([allow("*")], [])
    network.attach(4)
    network.hide("subnet-nsg")
    (frontend,) = frontends(NetworkInterface(network.nic), 22, network.look_up)
    assert [(f.verdict, f.rule) for f in frontend.flows] == [("closed", "DenyAllInBound")]


def test_a_nic_without_a_private_address_is_unknown_rather_than_closed():
    network = Network([allow("*", to="10.0.0.0/24")])
    network.attach(4)
    del network.configs[4]["privateIPAddress"]
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.maybe_opened_by


def test_an_address_without_a_sku_is_basic_and_open_without_an_nsg():
    network = Network(sku=None)
    network.attach(4)
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.opened_by
