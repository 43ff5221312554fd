"""The Secret that holds a cluster's user CA, and rotating that CA.

Only the Cluster owns the Secret, and no inventory lists it. Nodes' bootstrap configs refer to it,
so removing it with the Bastion would keep new nodes from starting.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from capz_bastion.api import marks
from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.inventory import Component
from capz_bastion.api.raw import Json, merged
from capz_bastion.errors import BastionError, Finding, Waiting
from capz_bastion.model.capi import Machine, Secret
from capz_bastion.model.certificates import NEXT_KEY, PUBLIC_KEYS, SIGNING_KEY, UserCA
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.keys import HostKey
from capz_bastion.model.names import digest
from capz_bastion.planner.builder import BastionBuilder
from capz_bastion.planner.observed import HostKeyQuery, Observed
from capz_bastion.planner.plan import Step, Verb
from capz_bastion.reasons import Reason
from capz_bastion.text import encode_base64, some_of, timestamp

_ROTATE_FIELD = f"metadata.annotations[{marks.ROTATE_CA}]"


@dataclass(frozen=True)
class Authority:
    """The CA as it should be, and its Secret as it is."""

    owner: ClusterKey
    ca: UserCA
    live: Secret | None
    # When the next key was published.
    rotation_started: str = ""
    warnings: tuple[Finding, ...] = ()

    @classmethod
    def observe(cls, owner: ClusterKey, observed: Observed) -> Self:
        """With a new key if there is no Secret. Raises if the Secret can't be used."""
        name = owner.ca_secret
        if (live := observed.object(Secret, name)) is None:
            observed.stop_if_incomplete()
            return cls(owner, UserCA(_new_key(observed, name)), None)
        offered = live.annotations.get(marks.ADOPT, "false").lower() != "false"
        if live.labels.get(marks.CA_OF) != owner.cluster and not offered:
            cause = f"Secret {name} already exists, and we didn't create it"
            fix = f"delete it, or hand it over with the annotation {marks.ADOPT}=true"
            raise BastionError(Reason.NOT_OWNED, cause, fix)
        if (ca := UserCA.load(live)) is None:
            cause = f"{SIGNING_KEY} in Secret {name} is not an Ed25519 key without a passphrase"
            fix = "restore it, or delete the Secret to get a new CA"
            raise BastionError(Reason.INVALID_CA, cause, fix)
        return cls(owner, ca, live, live.annotations.get(marks.ROTATION_STARTED, ""))

    def step(self, cluster_reference: Json | None) -> Step | None:
        """The write that brings the Secret in line, if it needs one."""
        ca, owner, live = self.ca, self.owner, self.live or Secret()
        changes = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "namespace": owner.namespace,
                "name": owner.ca_secret,
                "labels": {marks.CA_OF: owner.cluster, marks.CLUSTER_NAME: owner.cluster},
                "annotations": {marks.ROTATION_STARTED: self.rotation_started or None},
                "ownerReferences": live.owners_with(filter(None, [cluster_reference])) or None,
            },
            "type": live.get("type", "cluster.x-k8s.io/secret"),
            "data": {
                SIGNING_KEY: encode_base64(ca.signing.private),
                NEXT_KEY: encode_base64(ca.next.private) if ca.next else None,
                PUBLIC_KEYS: encode_base64(ca.public_text),
            },
        }
        if (body := merged(live, changes)) == live:
            return None
        why = "Holds the CA that signs people's certificates"
        verb: Verb = "update" if self.live else "create"
        return Step(verb, "Secret", owner.ca_secret, Component.JUMP_VM, why, body)


def planned_ca(builder: BastionBuilder) -> UserCA:
    """The controller writes the Secret before it plans, so this step mostly shows in `plan`."""
    authority = Authority.observe(builder.owner, builder.observed)
    references = builder.inputs.owner_references
    cluster = next((found for found in references if found["kind"] == "Cluster"), None)
    if authority.live is None and (step := authority.step(cluster)):
        builder.add(step)
    return authority.ca


def plan_authority(
    objects: ClusterObjects, bastion: Bastion, now: datetime, observed: Observed
) -> Authority:
    """The CA, after as much of a rotation as the Bastion asks for and locks nobody out."""
    authority = Authority.observe(objects.owner, observed)
    ca, asked = authority.ca, bastion.annotations.get(marks.ROTATE_CA)
    # A fingerprint asks for both steps, and for nothing once that CA is gone.
    names_ca = asked is not None and asked.startswith("SHA256:")
    is_whole = asked == ca.trusted[0].fingerprint
    if asked not in (None, "start", "finish") and not names_ca:
        cause = "this is no step of a rotation"
        fix = f"run `capz-bastion rotate {objects.owner} --ca`"
        return replace(
            authority, warnings=(Finding(Reason.INVALID_VALUE, cause, fix, _ROTATE_FIELD),)
        )
    if ca.next is None and (asked == "start" or is_whole):
        ca = replace(ca, next=_new_key(observed, f"{objects.owner.ca_secret}-next"))
    if ca.next is None:
        return replace(authority, rotation_started="")

    started = authority.rotation_started or timestamp(now)
    behind = _without_next_key(objects, bastion, ca, started, observed)
    if (asked == "finish" or is_whole) and not behind:
        return replace(authority, ca=UserCA(ca.next), rotation_started="")
    if behind:
        cause = f"the old CA still signs, because {some_of(behind)} can't trust the new"
        fix = "roll the nodes that are older than the rotation; we see to the rest"
    else:
        cause, fix = "every host trusts the new CA, and the old one still signs", "write finish"
    warning = Finding(Reason.CA_ROTATING, cause, fix, _ROTATE_FIELD)
    return replace(authority, ca=ca, rotation_started=started, warnings=(warning,))


def node_key_digest(ca: UserCA, grant: BastionGrant) -> str:
    """Changes whenever the grant's lines on a node have to."""
    return digest([sorted(key.bare for key in ca.trusted), grant.expires_at])


def _without_next_key(
    objects: ClusterObjects, bastion: Bastion, ca: UserCA, started: str, observed: Observed
) -> list[str]:
    """The hosts on which a certificate from the next key would fail."""
    fingerprint = ca.trusted[-1].fingerprint
    trusting = (endpoint for endpoint in bastion.status.endpoints if endpoint.user_cas)
    names = {endpoint.name for endpoint in trusting if fingerprint not in endpoint.user_cas}
    for grant in objects.grants:
        names |= {k.name for k in grant.status.node_keys if k.digest != node_key_digest(ca, grant)}
    if bastion.access.node_login == "Preinstalled":
        machines = observed.objects(Machine, {marks.CLUSTER_NAME: objects.owner.cluster})
        nodes = (machine for machine in machines if marks.OWNER_LABEL not in machine.labels)
        names |= {node.name for node in nodes if node.created_at <= started}
    return sorted(names)


def _new_key(observed: Observed, purpose: str) -> HostKey:
    if (key := HostKey.load(observed.ask(HostKeyQuery(purpose)) or "")) is None:
        raise Waiting(Reason.WAITING, "the user CA has no key yet")
    return key
