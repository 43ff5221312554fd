"""Property tests of address sets, priorities and NSG evaluation, against naive versions."""

from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from capz_bastion.model.addresses import AddressSet
from capz_bastion.model.azure import SecurityGroup
from capz_bastion.network.nsg import flows
from capz_bastion.planner.nsg.priorities import FIRST, Slot, assign
from capz_bastion.planner.strategies.jump_vm.sizes import spread
from tests.unit.planner.support import assumed_plan, seeded


def blocks(prefix, bits):
    """CIDR ranges among only 64 addresses, so that they often overlap or adjoin."""
    return st.builds(
        lambda host, size: str(ip_network(f"{prefix}{host}/{bits - size}", strict=False)),
        st.integers(0, 63),
        st.integers(0, 5),
    )


# These IPv4 and IPv6 ranges have the same numeric values, and must not be confused.
ranges = st.lists(blocks("0.0.0.", 32) | blocks("::", 128), max_size=8)


def members(cidrs):
    return {address for cidr in cidrs for address in ip_network(cidr)}


@seeded
@given(ranges, ranges)
def test_address_sets_behave_as_sets(left, right):
    a, b, x, y = AddressSet.of(left), AddressSet.of(right), members(left), members(right)

    for ours, plain in ((a | b, x | y), (a & b, x & y), (a - b, x - y)):
        assert members(ours.cidrs()) == plain
        assert (ours.size, bool(ours)) == (len(plain), bool(plain))
        assert ours == AddressSet.of(map(str, plain))
    assert (a <= b) == (x <= y)


priorities = st.integers(FIRST, FIRST + 24)


@st.composite
def nsg_layouts(draw):
    """Tiers of our rules, some already in Azure, the priorities of foreign rules, and a ceiling."""
    in_use = draw(st.lists(priorities, unique=True, max_size=14))
    tiers = [
        [
            Slot(
                f"{tier}-{index}",
                in_use.pop() if in_use and draw(st.booleans()) else None,
                draw(st.none() | priorities),
            )
            for index in range(size)
        ]
        for tier, size in enumerate(draw(st.lists(st.integers(1, 3), min_size=1, max_size=4)))
    ]
    return tiers, set(in_use), draw(priorities | st.just(2200))


def our_priorities(tiers):
    return {slot.current: slot.name for tier in tiers for slot in tier if slot.current}


@seeded
@given(nsg_layouts())
def test_priorities_are_free_and_in_order(layout):
    tiers, taken, ceiling = layout
    ours = our_priorities(tiers)
    chosen = assign(tiers, taken, ours, ceiling)

    if chosen is None:
        assert len(set(range(FIRST, ceiling)) - taken - set(ours)) < sum(map(len, tiers))
        return
    assert len(set(chosen.values()) - taken) == sum(map(len, tiers))
    assert all(FIRST <= at < ceiling and ours.get(at, name) == name for name, at in chosen.items())
    for ahead, behind in pairwise(tiers):
        assert max(chosen[s.name] for s in ahead) < min(chosen[s.name] for s in behind)


def next_pass(tiers, chosen, taken, ceiling):
    written = [
        [Slot(slot.name, chosen[slot.name], slot.requested) for slot in tier] for tier in tiers
    ]
    return assign(written, taken, chosen.values(), ceiling)


@seeded
@given(nsg_layouts())
def test_priorities_reach_a_fixed_point(layout):
    tiers, taken, ceiling = layout
    if chosen := assign(tiers, taken, our_priorities(tiers), ceiling):
        # A rule may have to wait a pass for another of ours to vacate its requested priority.
        for _ in (slot for tier in tiers for slot in tier if slot.requested):
            chosen = next_pass(tiers, chosen, taken, ceiling)
        assert next_pass(tiers, chosen, taken, ceiling) == chosen


def test_new_rules_with_few_free_priorities_do_not_move_on_the_next_pass():
    tiers = [[Slot("deny")], [Slot("allow"), Slot("requested", requested=101)]]
    chosen = assign(tiers, (), (), 105)
    assert next_pass(tiers, chosen, (), 105) == chosen


@seeded
@given(
    st.lists(st.sampled_from("123"), min_size=1, max_size=4),
    st.lists(st.sampled_from(["1", "2", "3", "4", None]), max_size=10),
)
def test_spreading_over_zones_is_even_and_moves_the_fewest_replicas(choices, current):
    chosen = spread(choices, current)
    counts = [chosen.count(choice) for choice in set(choices)]

    assert sum(counts) == len(current) and max(counts) - min(counts) <= 1
    assert spread(choices, chosen) == chosen
    had = sorted(Counter(current)[choice] for choice in set(choices))
    could_stay = sum(map(min, had, sorted(counts)))
    assert sum(new == old for new, old in zip(chosen, current, strict=True)) == could_stay


@settings(seeded, max_examples=25)
@given(
    st.sampled_from(["azureMachine", "controlPlaneNode", "azureBastion"]),
    st.lists(blocks("203.0.113.", 32) | blocks("2001:db8::", 128) | st.just("VirtualNetwork")),
    st.data(),
)
def test_the_order_of_sources_never_changes_a_plan(strategy, sources, data):
    sources = [*sources, "198.51.100.0/24"]
    shuffled = data.draw(st.permutations([*sources, sources[0]]))
    first, second = (assumed_plan({strategy: {"allowedCIDRs": s}}) for s in (sources, shuffled))

    def shown(plan):
        return [(step.key, step.why, step.depends_on, step.shown_body) for step in plan.steps]

    assert shown(first) == shown(second)


VNET = ["10.0.0.0/16", "fd00::/48"]
PROBE = "168.63.129.16"
CALLERS = [PROBE, "10.0.0.9", "10.0.1.9", "203.0.113.1", "203.0.113.200", "8.8.8.8"]
CALLERS += ["fd00::9", "2001:db8::1", "2600::1"]
prefixes = st.one_of(
    st.sampled_from(["*", "Internet", "VirtualNetwork", "AzureLoadBalancer", "Storage"]).map(
        lambda tag: [tag]
    ),
    st.lists(
        st.sampled_from(
            ["0.0.0.0/0", "10.0.0.0/24", "10.0.1.9", "203.0.113.0/25", "::/0", "2001:db8::/32"]
        ),
        min_size=1,
        max_size=2,
    ),
)
rules = st.fixed_dictionaries(
    {
        "access": st.sampled_from(["Allow", "Deny"]),
        "direction": st.sampled_from(["Inbound", "Inbound", "Outbound"]),
        "protocol": st.sampled_from(["Tcp", "*", "Udp"]),
        "sourceAddressPrefixes": prefixes,
        "destinationAddressPrefixes": st.just(["*"]) | prefixes,
        "destinationPortRanges": st.sampled_from([["*"], ["22"], ["80", "20-22"], ["23-99"]]),
    }
)


def matches(prefix, address, unknown_tag):
    in_vnet = any(address in ip_network(cidr) for cidr in VNET)
    tags = {
        "*": True,
        "Internet": not in_vnet and str(address) != PROBE,
        "VirtualNetwork": in_vnet,
        "AzureLoadBalancer": str(address) == PROBE,
        "Storage": unknown_tag,
    }
    return tags[prefix] if prefix in tags else address in ip_network(prefix)


def admits(written, source, target, unknown_tag):
    """Whether a packet reaches port 22. `unknown_tag` says whether the tag Storage matches."""
    for rule in written:
        if (
            rule["direction"] == "Inbound"
            and rule["protocol"] != "Udp"
            and rule["destinationPortRanges"] != ["23-99"]
            and any(matches(p, source, unknown_tag) for p in rule["sourceAddressPrefixes"])
            and any(matches(p, target, unknown_tag) for p in rule["destinationAddressPrefixes"])
        ):
            return rule["access"] == "Allow"
    return any(matches(tag, source, False) for tag in ("VirtualNetwork", "AzureLoadBalancer"))


@seeded
@given(st.lists(rules, max_size=8), st.sampled_from(["10.0.0.4", "10.0.1.9", "fd00::4"]))
def test_flows_agree_with_a_packet_by_packet_check(written, target):
    live = [
        {"name": f"rule-{index}", "properties": rule | {"priority": FIRST + index}}
        for index, rule in enumerate(written)
    ]
    nsg = {"properties": {"securityRules": live[::-1]}}
    found = flows(SecurityGroup(nsg), AddressSet.of(VNET), AddressSet.of([target]), 22)

    for source in (caller for caller in CALLERS if (":" in caller) == (":" in target)):
        (flow,) = (flow for flow in found if AddressSet.of([source]) <= flow.sources)
        if flow.verdict == "unknown":
            assert "Storage" in str(written)
            continue
        for unknown_tag in (False, True):
            admitted = admits(written, ip_address(source), ip_address(target), unknown_tag)
            assert admitted == (flow.verdict == "open")
