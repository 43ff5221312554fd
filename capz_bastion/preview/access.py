"""How people get in after a plan: the rules, the nodes that trust the CA, and the static keys."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass

from pydantic.alias_generators import to_camel

from capz_bastion.api.raw import Json, dig
from capz_bastion.api.spec import AccessSpec, BastionConfig
from capz_bastion.errors import Finding
from capz_bastion.model.authorized_keys import fingerprints_in
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.holders import Holder
from capz_bastion.model.node_groups import BootstrapConfig, CaTrust, NodeGroup
from capz_bastion.preview.loading.manifests import Manifests
from capz_bastion.reasons import Reason


@dataclass(frozen=True)
class PeopleAccess:
    spec: AccessSpec
    groups: Sequence[NodeGroup]
    # The fingerprints of the keys that the spec and the templates list, by where they log in.
    static_keys: dict[str, list[str]]
    # Only a live plan knows them.
    holders: Sequence[Holder] | None = None

    @classmethod
    def of(
        cls,
        spec: BastionConfig,
        groups: Sequence[NodeGroup],
        holders: Sequence[Holder] | None = None,
    ) -> "PeopleAccess":
        jump = spec.azure_machine
        keys = {"jump VMs": _fingerprints(jump.ssh_public_keys if jump else [])}
        keys |= {str(group): _fingerprints(_keys_of(group)) for group in groups}
        return cls(spec.access, groups, {at: k for at, k in keys.items() if k}, holders)

    def lets_in(self, kind: str, name: str) -> bool:
        """Whether people need no key for the new nodes of a group."""
        unseen = NodeGroup(kind, name, CaTrust("unknown", ""))
        group = next((g for g in self.groups if (g.kind, g.name) == (kind, name)), unseen)
        trusts = self.spec.uses_ca and group.new_nodes.state == "trusted"
        return trusts or group.opens_by_run_command(self.spec)

    def wire(self) -> Json:
        holders = [{to_camel(k): v for k, v in asdict(h).items()} for h in self.holders or ()]
        return {
            **self.spec.model_dump(by_alias=True),
            "nodeGroups": [group.wire() for group in self.groups],
            "staticKeys": [{"on": at, "fingerprints": k} for at, k in self.static_keys.items()],
            "holders": None if self.holders is None else holders,
        }

    def warnings(self, manifests: Manifests | None, namespace: str) -> Iterator[Finding]:
        """For the nodes on which a certificate would fail, and the Windows nodes without a key."""
        for group in self.groups if self.spec.uses_ca else ():
            # No edit makes Windows accept one, so that warning could never be cleared.
            is_exempt = group.opens_by_run_command(self.spec) or group.is_windows
            if not is_exempt and (found := group.distrust()):
                yield _located(found, group.config, manifests, namespace)
        for group in self.groups:
            if found := group.windows_without_login():
                yield _located(found, group.config, manifests, namespace, "users")


def missing_secrets(
    owner: ClusterKey,
    groups: Sequence[NodeGroup],
    manifests: Manifests | None,
    *,
    uses_ca: bool,
    existing: Collection[str] = (),
) -> Iterator[Finding]:
    """For each trust patch whose Secret is neither there, nor in the files, nor going to be."""
    for config in {str(group.config): group.config for group in groups if group.config}.values():
        name, is_ours = config.ca_secret, config.ca_secret == owner.ca_secret
        is_written = manifests and manifests.get("Secret", owner.namespace, name)
        if not name or (is_ours and uses_ca) or is_written or name in existing:
            continue
        cause = f"new nodes never start: {config} waits for Secret {name}, which nothing creates"
        fix = "give the cluster a bastion with access.certificates: true, or remove the trust patch"
        if not is_ours:
            fix = f"name Secret {owner.ca_secret}, as `capz-bastion trust {owner}` does"
        yield _located(Finding(Reason.NOT_FOUND, cause, fix), config, manifests, owner.namespace)


def _located(
    found: Finding,
    config: BootstrapConfig | None,
    manifests: Manifests | None,
    namespace: str,
    field: str = "files",
) -> Finding:
    if config and manifests and (file := manifests.get(config.kind, namespace, config.name)):
        at = ".".join((*config.path, field))
        return file.locate(Finding(found.reason, found.cause, found.fix, at))
    return found


def _keys_of(group: NodeGroup) -> list[object]:
    users = group.config.items("users") if group.config else []
    listed = (keys for user in users if isinstance(keys := dig(user, "sshAuthorizedKeys"), list))
    own = [group.vm.ssh_public_key] if isinstance(group.vm.get("sshPublicKey"), str) else []
    return [*own, *(key for keys in listed for key in keys)]


def _fingerprints(texts: Sequence[object]) -> list[str]:
    return sorted(set(fingerprints_in(text for text in texts if isinstance(text, str))))
