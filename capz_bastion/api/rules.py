"""The CEL rules on single values. The planner makes the same checks, with a fuller message."""

from capz_bastion.api.cloud_init import MOST_BYTES, RESERVED_FILES, RESERVED_PREFIXES
from capz_bastion.api.limits import add_limits
from capz_bastion.api.ranges import add_range_rules
from capz_bastion.api.raw import Json
from capz_bastion.api.values import COUNT_OR_SHARE


def _at_least(least: str) -> str:
    """For a text that may count days, which CEL's durations can't."""
    return f"self.endsWith('d') ? !self.matches('^0+d$') : duration(self) >= duration('{least}')"


_ADDED_SIZES = (
    "(has(self.files) ? self.files.map(f, has(f.content) ? size(f.content) : 0).sum() : 0)",
    "(has(self.caCerts) ? self.caCerts.map(c, size(c)).sum() : 0)",
    "(has(self.commands) ? self.commands.map(c, size(c)).sum() : 0)",
)
_IDLE_AFTER = _at_least("1s"), "idleAfter is at least 1s"
_VALUES_FIT_OPERATOR = (
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "In and NotIn need values, and the other operators take none",
)

# By the field's path, in which [] stands for each item of a list: the rule and its message.
_CONFIG = {
    "access.maxDuration": (
        "duration(self) > duration('0s') && duration(self) <= duration('24h')",
        "maxDuration lies between 1s and 24h",
    ),
    "azureBastion": (
        "!has(self.enableTunneling) || !self.enableTunneling || !has(self.sku) "
        "|| self.sku != 'Basic'",
        "enableTunneling needs sku Standard",
    ),
    "azureBastion.onDemand.idleAfter": _IDLE_AFTER,
    "azureMachine": (
        "!has(self.onDemand) || !has(self.replicas) || self.replicas > 0",
        "onDemand needs at least one replica to wake",
    ),
    "azureMachine.onDemand.idleAfter": _IDLE_AFTER,
    "azureMachine.maxAge": (_at_least("1h"), "maxAge is at least 1h"),
    "azureMachine.cloudInit": (
        f"{' + '.join(_ADDED_SIZES)} <= {MOST_BYTES}",
        f"Azure takes {MOST_BYTES:,} bytes of cloud-init, ours included",
    ),
    "azureMachine.cloudInit.files.[].path": (
        f"!(self in {list(RESERVED_FILES)}) && "
        f"!{list(RESERVED_PREFIXES)}.exists(prefix, self.startsWith(prefix))",
        f"no path starts with {', '.join(RESERVED_PREFIXES)}, or is {', '.join(RESERVED_FILES)}",
    ),
}
_GRANT = {
    "": (
        "(has(self.cidrs) && size(self.cidrs) > 0) || "
        "(has(self.publicKey) && self.publicKey != '') || (has(self.wakeOnly) && self.wakeOnly)",
        "set cidrs, publicKey or both; or else wakeOnly",
    )
}
_SET = {
    "maxUnavailable": (
        f"type(self) == int ? self > 0 && self < 1000000000 : self.matches('{COUNT_OR_SHARE}')",
        "maxUnavailable is a number from 1, or a percentage from 1% to 100%",
    ),
    "namespaceSelector.matchExpressions.[]": _VALUES_FIT_OPERATOR,
    "clusterSelector.matchExpressions.[]": _VALUES_FIT_OPERATOR,
}


def add_config_rules(schema: Json) -> Json:
    """Add the rules and size limits to the schema of a Bastion's spec, in place."""
    return add_limits(add_range_rules(_add(schema, _CONFIG)))


def add_grant_rules(schema: Json) -> Json:
    return add_range_rules(_add(schema, _GRANT))


def add_set_rules(schema: Json) -> Json:
    add_config_rules(_field(schema, "template.spec"))
    return _add(schema, _SET)


def _add(schema: Json, rules: dict[str, tuple[str, str]]) -> Json:
    for path, (rule, message) in rules.items():
        found = _field(schema, path).setdefault("x-kubernetes-validations", [])
        found.append({"rule": rule, "message": message})
    return schema


def _field(schema: Json, path: str) -> Json:
    for name in filter(None, path.split(".")):
        schema = schema["items"] if name == "[]" else schema["properties"][name]
    return schema
