"""The whole way in: public IPs, NAT ports, the subnet's NSG and the NIC's."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import NetworkInterface
from capz_bastion.network.reachability import frontends
from tests.support.network import Network, allow
from tests.unit.planner.support import seeded
from tests.unit.planner.test_properties import VNET, names, rules

OUTSIDERS = ["203.0.113.1", "203.0.113.200", "8.8.8.8", "2001:db8::1", "2600::1"]
OUTER_PORTS = [22, 2201, 2202, 3389]

generous = st.builds(
    lambda rule, source: (
        rule
        | {"access": "Allow", "direction": "Inbound", "protocol": "*"}
        | {"sourceAddressPrefixes": [source], "destinationAddressPrefixes": ["*"]}
    ),
    rules,
    st.sampled_from(["*", "Internet", "203.0.113.0/25", "2001:db8::/32"]),
)
groups = st.none() | st.lists(rules | generous, max_size=5)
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


def passes(written, source, target, port, unfamiliar):
    """One TCP packet from the internet, which no default rule admits, through one NSG."""

    def holds(ports):
        low, _, high = ports.replace("*", "0-65535").partition("-")
        return port in range(int(low), int(high or low) + 1)

    for rule in written:
        if (
            rule["direction"] == "Inbound"
            and rule["protocol"] != "Udp"
            and any(map(holds, rule["destinationPortRanges"]))
            and any(names(p, source, unfamiliar) for p in rule["sourceAddressPrefixes"])
            and any(names(p, target, unfamiliar) for p in rule["destinationAddressPrefixes"])
        ):
            return rule["access"] == "Allow"
    return False


@seeded
@given(
    groups,
    groups,
    st.sets(st.sampled_from([4, 6])),
    st.lists(forwards, max_size=4, unique_by=lambda f: (f["family"], f["outer"])),
    st.sampled_from(["Basic", "Standard"]),
)
def test_entrances_agree_with_a_packet_by_packet_check(on_subnet, on_nic, direct, forwarded, sku):
    network = Network(on_subnet, on_nic, sku=sku, space=VNET)
    # Where a packet to a public address and port lands: the address that NSGs see, and the port.
    landings = {}
    for family in direct:
        address = network.attach(family)
        landings |= {(address, port): (network.private[family], port) for port in OUTER_PORTS}
    for forward in forwarded:
        address = network.forward(**forward)
        if forward["joined"] and forward["protocol"] != "Udp":
            target = address if forward["floating"] else network.private[forward["family"]]
            landings[address, forward["outer"]] = target, forward["inner"]
    nsgs = [written for written in (on_subnet, on_nic) if written is not None]

    for port in (22, 3389):
        found = frontends(NetworkInterface(network.nic), port, network.look_up)
        expected = [outer for outer, (_, inner) in landings.items() if inner == port]
        assert sorted((e.address, e.port) for e in found) == sorted(expected)
        for entrance in found:
            target = ip_address(landings[entrance.address, entrance.port][0])
            for source in (s for s in map(ip_address, OUTSIDERS) if s.version == target.version):
                (flow,) = (f for f in entrance.flows if AddressSet.of([str(source)]) <= f.sources)
                if flow.verdict == "unknown":
                    assert "Storage" in str(nsgs)
                    continue
                for unfamiliar in (False, True):
                    through = all(passes(nsg, source, target, port, unfamiliar) for nsg in nsgs)
                    assert (through and (bool(nsgs) or sku == "Basic")) == (flow.verdict == "open")


@pytest.mark.parametrize("unreadable", ["vnet", "subnet-nsg", "nic-nsg", "lb", "lb-ip-4"])
def test_what_cannot_be_read_is_unknown(unreadable):
    network = Network([allow("*")], [allow("*", to="10.0.0.0/24")])
    network.forward()
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.opened_by

    network.hide(unreadable)
    (entrance,) = frontends(NetworkInterface(network.nic), 22, network.look_up)
    assert entrance.exposure.maybe_opened_by and {flow.verdict for flow in entrance.flows} == {
        "unknown"
    }


def test_a_readable_deny_settles_it_whatever_the_other_nsg_says():
    network = Network([allow("*")], [])
    network.attach(4)
    network.hide("subnet-nsg")
    (entrance,) = frontends(NetworkInterface(network.nic), 22, network.look_up)
    assert [(f.verdict, f.rule) for f in entrance.flows] == [("closed", "DenyAllInBound")]


def test_a_nic_without_an_address_is_not_closed():
    network = Network([allow("*", to="10.0.0.0/24")])
    network.attach(4)
    del network.configs[4]["privateIPAddress"]
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.maybe_opened_by


def test_an_address_without_a_sku_is_basic_and_open_without_an_nsg():
    network = Network(sku=None)
    network.attach(4)
    assert frontends(NetworkInterface(network.nic), 22, network.look_up)[0].exposure.opened_by
