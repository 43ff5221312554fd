"""The CEL rules that refuse a range with an impossible number in it, such as 203.0.113.0/33.

They match only what no release has put in a rule. A service tag, a bare address and spaces pass,
and so do host bits, for which the controller has a better message.

They compare with the stored list themselves, so that an entry which is already there locks out
no write. The API server's own ratcheting stops at a list that has changed.
"""

from capz_bastion.api.raw import Json

# The API server's cost limit grows with a pattern's length, and 50 rules of 200 sources leave room
# for about 90 characters. So each mistake has a rule of its own.
MISTAKES = {
    r"^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})": (
        "a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24"
    ),
    r"^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)": (
        "each number in an IPv4 address is at most 255"
    ),
}


_LISTS_OF_RANGES = ("allowedCIDRs", "cidrBlocks", "cidrs", "grantableCIDRs")


def add_range_rules(schema: Json) -> Json:
    """Add the rules to each list of ranges under a spec's schema, in place."""
    for name, field in schema.get("properties", {}).items():
        if name not in (*_LISTS_OF_RANGES, "ingressRules"):
            add_range_rules(field)
            continue
        check = _ranges if name in _LISTS_OF_RANGES else _ingress_rules
        for pattern, message in MISTAKES.items():
            # As for the size limits, there is one for a new list and one for an edit.
            created, edited = check(f"matches(r'{pattern}')")
            rules: list[Json] = [
                {"rule": f"oldSelf.hasValue() || {created}", "optionalOldSelf": True},
                {"rule": f"self == oldSelf || {edited}"},
            ]
            known = field.setdefault("x-kubernetes-validations", [])
            known += [rule | {"message": message} for rule in rules]
    return schema


def _ranges(matches: str) -> tuple[str, str]:
    return f"self.all(s, !s.{matches})", f"self.all(s, !s.{matches} || s in oldSelf)"


def _ingress_rules(matches: str) -> tuple[str, str]:
    """A search of all stored sources costs too much, so only a rule that is unchanged passes."""
    single = [f"!has(r.{field}) || !r.{field}.{matches}" for field in ("source", "destination")]
    is_good = " && ".join(f"({part})" for part in single)
    listed = f"(!has(r.sources) || r.sources.all(s, !s.{matches}))"
    return (
        f"self.all(r, {is_good} && {listed})",
        f"self.all(r, r in oldSelf || {is_good} && {listed})",
    )
