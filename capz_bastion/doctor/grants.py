"""Whether the caller may ask for a grant, what became of their own, and who holds access."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from capz_bastion.api.bastion import Bastion
from capz_bastion.api.grant import BastionGrant
from capz_bastion.api.raw import dig
from capz_bastion.api.status import ConditionType
from capz_bastion.clients.kube.client import Forbidden, Kube
from capz_bastion.clients.kube.kinds import GRANT, plain_kind
from capz_bastion.doctor.commands import FixCommands
from capz_bastion.doctor.inputs import Person
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.install.manifests import ON_CALL
from capz_bastion.model.cluster_objects import ClusterObjects
from capz_bastion.model.holders import holders_among
from capz_bastion.planner.nsg.grants import GrantReview
from capz_bastion.reasons import Reason

GET_THE_ROLE = f"have an admin bind the role {ON_CALL} to you"
_REVIEW = plain_kind("SelfSubjectAccessReview", "authorization.k8s.io", "v1")
_UNDER_WAY = (Reason.OPENING, Reason.WAITING)


async def read_person(kube: Kube, namespace: str) -> Person:
    asked = {"namespace": namespace, "group": GRANT.group, "resource": GRANT.plural}
    review = {"apiVersion": f"{_REVIEW.group}/v1", "kind": _REVIEW.name, "metadata": {}}
    review["spec"], may_ask = {"resourceAttributes": asked | {"verb": "create"}}, False
    with suppress(Forbidden):
        may_ask = bool(dig(await kube.create(_REVIEW, review), "status", "allowed"))
    return Person(await kube.user_name(), may_ask)


def check_grants(
    objects: ClusterObjects, bastion: Bastion, person: Person, fixes: FixCommands, now: datetime
) -> Iterator[Check]:
    own = [
        grant
        for grant in sorted(objects.grants, key=lambda grant: (grant.created_at, grant.name))
        if person.name and grant.user == person.name and not grant.is_revoked
        if grant.ends_at > now
    ]
    # One that only keeps the bastion awake lets nobody in.
    has_access = any(g.is_true(ConditionType.READY) and (g.cidrs or g.public_key) for g in own)
    for grant in own:
        # Elsewhere a static key and an allowed address get in without any grant.
        blocks = bastion.uses_ca and not has_access and grant is own[-1]
        yield _check_own(grant, fixes, blocks=blocks)
    you = person.name or "you"
    if bastion.is_idle and not person.may_ask:
        cause = f"{you} may not create grants, and so can't wake the bastion"
        yield Hop.GRANT.warning(Reason.NO_GRANT, cause, GET_THE_ROLE)
    if not bastion.uses_ca:
        return
    if not person.may_ask:
        cause = f"{you} may not create grants, and so can get no certificate"
        yield Hop.GRANT.warning(Reason.NO_GRANT, cause, GET_THE_ROLE)
    elif not own:
        yield Hop.GRANT.ok(f"{you} may ask for a grant, which brings a certificate")
    active = {grant.name for grant in GrantReview.of(objects, now).active}
    if names := sorted({holder.who for holder in holders_among(objects.grants, active, now)}):
        yield Hop.GRANT.ok(f"access is now held by {', '.join(names)}")


def _check_own(grant: BastionGrant, fixes: FixCommands, *, blocks: bool) -> Check:
    about, ready = f"your grant {grant.name}", grant.status.condition(ConditionType.READY)
    if ready and ready.status == "True":
        return Hop.GRANT.ok(f"{about} is in force until {grant.expires_at}")
    if ready is None or ready.reason in _UNDER_WAY:
        return Hop.GRANT.warning(Reason.OPENING, f"{about} is still being opened", "wait for it")
    if ready.reason == Reason.WAKING:
        cause = f"{about} is waking the bastion: {ready.message}"
        return Hop.GRANT.warning(Reason.WAKING, cause, "wait for it")
    reason, cause = Reason(ready.reason), f"{about} is not in force: {ready.message}"
    report = Hop.GRANT.failed if blocks else Hop.GRANT.warning
    if reason == Reason.AWAITING_APPROVAL:
        approve = fixes.capz_bastion("approve", grant.name, "-n", grant.namespace)
        return report(reason, cause, "have another person with the approver role run this", approve)
    return report(reason, cause, "do as the message says")
