"""The keys that a spec no longer lists, and that running VMs trust until it can be built."""

from collections.abc import Sequence
from contextlib import suppress

from capz_bastion.api.raw import Json, dig
from capz_bastion.api.status import Endpoint
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.keys import parse_keys
from capz_bastion.reasons import Reason


def still_trusted_keys(
    raw_spec: Json, endpoints: Sequence[Endpoint], path: str, *, last_good: Json | None = None
) -> list[Finding]:
    """A warning for each dropped key. `raw_spec` may be invalid in any way.

    `last_good` is the spec that the VMs were built from. It tells a list of one key that was
    dropped whole from the default key, which no spec lists.
    """
    if _relies_on_default_key(raw_spec) and not _listed_keys_before(last_good, endpoints):
        return []
    listed, hosts = listed_fingerprints(raw_spec), dict[str, list[str]]()
    for endpoint in endpoints:
        for fingerprint in set(endpoint.key_fingerprints) - listed:
            hosts.setdefault(fingerprint, []).append(endpoint.name)
    return [
        Finding(
            Reason.KEY_STILL_TRUSTED,
            f"the key {fingerprint} is no longer listed, but can still log in to "
            f"{', '.join(names)}, because no VM is replaced while the spec can't be built",
            "correct the error in the Ready condition",
            f"{path}.azureMachine.sshPublicKeys",
        )
        for fingerprint, names in sorted(hosts.items())
    ]


def _relies_on_default_key(spec: Json) -> bool:
    machine = dig(spec, "azureMachine")
    other_ways = ("sshPublicKeys", "bootstrapDataSecretName", "machineRef")
    has_other_way = isinstance(machine, dict) and any(map(machine.get, other_ways))
    return isinstance(machine, dict) and not (has_other_way or dig(spec, "access", "certificates"))


def _listed_keys_before(last_good: Json | None, endpoints: Sequence[Endpoint]) -> bool:
    if last_good:
        return not _relies_on_default_key(last_good)
    # The default is a single key, so several can only have come from a list.
    return any(len(endpoint.key_fingerprints) > 1 for endpoint in endpoints)


def listed_fingerprints(spec: Json) -> set[str]:
    """Of the keys in a spec that can be read."""
    written = dig(spec, "azureMachine", "sshPublicKeys")
    items = written if isinstance(written, list) else [written]
    found = set[str]()
    # Line by line, so that a damaged key doesn't hide the others in its item.
    for line in (line for item in items if isinstance(item, str) for line in item.split("\n")):
        with suppress(SpecError):
            found.update(key.fingerprint for key in parse_keys({"": line}))
    return found
