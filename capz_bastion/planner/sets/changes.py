"""The part of a template that a Bastion gets at once, before its turn in a rollout.

That is whatever replaces no host, and whatever ends someone's access. Every other field waits, so
a field that a later release adds is paced unless it is listed here.
"""

from capz_bastion.api.raw import Json, dig, merged
from capz_bastion.api.spec import STRATEGIES, strategy_named_in
from capz_bastion.planner.nsg.sources import NOBODY, Sources, narrowed_spec
from capz_bastion.planner.strategies.jump_vm.dropped_keys import listed_fingerprints

# Under the strategy.
_IN_PLACE = (("allowedCIDRs",), ("securityGroup", "ingressRules"), ("metadata",))
_KEYS, _CERTIFICATES = ("azureMachine", "sshPublicKeys"), ("access", "certificates")
_HAS_PUBLIC_IP, _REPLICAS = ("azureMachine", "publicIP", "enabled"), ("azureMachine", "replicas")
_OWN_CLOUD_INIT = ("azureMachine", "bootstrapDataSecretName")


def spec_before_turn(current: Json, template: Json) -> Json:
    """It equals the template if nothing has to wait."""
    strategy = strategy_named_in(current)
    if strategy is None or current == template:
        return template
    spec = {field: value for field, value in template.items() if field not in STRATEGIES}
    spec[strategy] = current[strategy]
    is_same_kind = _kind_of_hosts(current) == _kind_of_hosts(template)
    if is_same_kind:
        spec = _with_fewer_ways_in(spec, template)
    if is_same_kind and _is_private(spec) == _is_private(template):
        for path in _IN_PLACE:
            spec = _copied(spec, template, strategy, *path)
        if all(dig(one, strategy, "onDemand") is not None for one in (spec, template)):
            spec = _copied(spec, template, strategy, "onDemand")
    else:
        spec = _narrowed_only(spec, current, template)
    return _with_logins(spec, current, template)


def _with_fewer_ways_in(spec: Json, template: Json) -> Json:
    """Giving up a public IP or a replica replaces no VM, and only takes access away."""
    if _is_private(template) and not _is_private(spec):
        spec = _copied(spec, template, *_HAS_PUBLIC_IP)
    before, after = (dig(one, *_REPLICAS) for one in (spec, template))
    if (1 if after is None else after) < (1 if before is None else before):
        spec = _copied(spec, template, *_REPLICAS)
    # The API server refuses `onDemand` without a replica.
    return _copied(spec, template, "azureMachine", "onDemand") if after == 0 else spec


def _is_private(spec: Json) -> bool:
    return dig(spec, *_HAS_PUBLIC_IP) is False


def _narrowed_only(spec: Json, current: Json, template: Json) -> Json:
    """The template's sources are meant for other hosts, so they open nothing on these."""
    if template.get("closePublicSSH") is not True:
        spec = _copied(spec, current, "closePublicSSH")
    narrowed = narrowed_spec(spec, template)
    # The old sources are then the only way in until the cluster's turn.
    locks_out = _admits_anyone(template) and not _admits_anyone(narrowed)
    return spec if locks_out else narrowed


def _admits_anyone(spec: Json) -> bool:
    sources = Sources.of(spec)
    rules = sources.rules if sources else ()
    return any(rule.source.tags or rule.source.addresses - NOBODY for rule in rules)


def _kind_of_hosts(spec: Json) -> tuple[object, ...]:
    """Specs that differ in this allow different fields."""
    borrowed = dig(spec, "azureBastion", "existing"), dig(spec, "azureMachine", "machineRef")
    return strategy_named_in(spec), *map(bool, borrowed)


def _with_logins(spec: Json, current: Json, template: Json) -> Json:
    """Keys and certificates replace jump VMs, so they wait unless someone loses a login."""
    had_certificates, gets_certificates = (dig(one, *_CERTIFICATES) for one in (current, template))
    unchanged = spec
    if bool(had_certificates) != bool(gets_certificates):
        unchanged = _copied(spec, current, *_CERTIFICATES)
    ends_certificates = had_certificates and not gets_certificates
    tightened = spec if ends_certificates else unchanged
    if not uses_our_cloud_init(current):
        return tightened
    if not (ends_certificates or listed_fingerprints(current) - listed_fingerprints(template)):
        return unchanged
    if _kind_of_hosts(current) == _kind_of_hosts(template):
        tightened = _copied(tightened, template, *_KEYS)
    # A jump VM with neither would borrow the control plane's key, which the template doesn't admit.
    borrows = _borrows_key(tightened) and not _borrows_key(template)
    return unchanged if borrows else tightened


def uses_our_cloud_init(spec: Json) -> bool:
    is_jump_vm = _kind_of_hosts(spec) == ("azureMachine", False, False)
    return is_jump_vm and not dig(spec, *_OWN_CLOUD_INIT)


def _borrows_key(spec: Json) -> bool:
    return uses_our_cloud_init(spec) and not (dig(spec, *_KEYS) or dig(spec, *_CERTIFICATES))


def _copied(spec: Json, source: Json, field: str, *below: str) -> Json:
    """The spec with the value that `source` has at a path, or without one if that has none."""
    value = source.get(field)
    if below:
        inner = _copied(spec.get(field) or {}, value or {}, *below)
        value = inner if inner or field in source else None
    return merged(spec, {field: None}) if value is None else spec | {field: value}
