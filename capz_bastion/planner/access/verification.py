"""Deciding whether the admission policy has covered a grant for all of its life.

It has if the policy and its binding are ours, and neither has changed since before the grant was
created. So any change to them ends the trust in every grant that exists.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from capz_bastion.api import policy
from capz_bastion.api.grant import LONG_AGO, BastionGrant
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import Json
from capz_bastion.api.status import ConditionType
from capz_bastion.errors import BastionError, Finding
from capz_bastion.reasons import Reason

# An API server starts to enforce a policy about a second after it is stored, and timestamps are
# in whole seconds.
SETTLING = timedelta(seconds=5)
INSTALL_POLICY = (
    "have a cluster admin run `capz-bastion manifests --crds-only | kubectl apply -f -`"
)
NOT_ENFORCED = Finding(
    Reason.POLICY_NOT_ENFORCED,
    "the API server has the admission policy, but doesn't enforce it",
    "turn on its admission plugin ValidatingAdmissionPolicy",
)
_ASK_AGAIN = "ask for a new grant"
_THE_POLICY = f"the admission policy {policy.NAME}"


@dataclass(frozen=True)
class PolicyState:
    """The admission policy as it was just read."""

    # The UIDs and generations of the policy and its binding.
    version: str = ""
    # It has had this version since then, or longer.
    since: datetime = LONG_AGO
    # Why it vouches for nothing.
    problem: Finding | None = None

    @classmethod
    def of(cls, live: KubeObject | None, binding: KubeObject | None, now: datetime) -> Self:
        if live is None or binding is None:
            return cls.broken(
                f"{'' if live is None else 'the binding of '}{_THE_POLICY} is missing"
            )
        if not _is_our_policy(live.get("spec") or {}):
            return cls.broken(f"{_THE_POLICY} differs from this release's")
        if not _binds_every_grant(binding.get("spec") or {}):
            return cls.broken(f"the binding of {_THE_POLICY} doesn't deny for every grant")
        both = live, binding
        # Nothing reliable says when an object was last edited.
        times = (datetime.fromisoformat(o.created_at) if o.generation == 1 else now for o in both)
        return cls(",".join(f"{obj.uid}/{obj.generation}" for obj in both), max(times))

    @classmethod
    def broken(cls, cause: str) -> Self:
        return cls(problem=Finding(Reason.POLICY_NOT_ENFORCED, cause, INSTALL_POLICY))

    def doubt(self, grant: BastionGrant) -> Finding | None:
        """Why the names on a grant that has a user can't be trusted, if they can't."""
        # Marking a grant as moving may have removed the sign that it was restored.
        if grant.is_restored or (grant.moving and not grant.is_verified):
            return unverified("a move or a restore created it", _ASK_AGAIN)
        if self.problem:
            return unverified(self.problem.cause, f"{self.problem.fix}, then {_ASK_AGAIN}")
        is_newer = datetime.fromisoformat(grant.created_at) >= self.since + SETTLING
        if is_newer or grant.status.policy_version == self.version:
            return None
        return unverified("the admission policy was installed or changed since", _ASK_AGAIN)


@dataclass(frozen=True)
class Verification:
    """What a pass has found out. For any other grant, what its status says still stands."""

    policy_version: str = ""
    # By the grant's name: why its names can't be trusted, or None if they can.
    checked: Mapping[str, Finding | None] = field(default_factory=dict)
    # Why the policy couldn't be read. No certificate is signed meanwhile.
    error: BastionError | None = None

    def doubt(self, grant: BastionGrant) -> Finding | None:
        if grant.name in self.checked:
            return self.checked[grant.name]
        if not grant.user:
            ask = f"capz-bastion grant {grant.namespace}/{grant.cluster_name}"
            return unverified("it names no user", f"ask with this release's `{ask}`")
        if grant.is_verified:
            return None
        if awaits_verification(grant):
            return Finding(Reason.WAITING, "we have yet to verify who asked for the grant")
        ready = grant.status.condition(ConditionType.READY)
        if ready and ready.reason == Reason.REQUESTER_UNVERIFIED:
            return Finding(Reason.REQUESTER_UNVERIFIED, ready.message)
        return unverified("the admission policy didn't cover it", _ASK_AGAIN)

    def vouches_for(self, grant: BastionGrant) -> bool:
        return self.doubt(grant) is None

    def version_for(self, grant: BastionGrant) -> str:
        """The `policyVersion` of its status."""
        if not self.vouches_for(grant):
            return ""
        return self.policy_version if grant.name in self.checked else grant.status.policy_version


def awaits_verification(grant: BastionGrant) -> bool:
    """A grant that we have once reported without a verified user never gets one."""
    return grant.status.reason(ConditionType.READY) in ("", Reason.WAITING)


def unverified(why: str, fix: str) -> Finding:
    cause = f"we can't tell who asked for the grant: {why}"
    return Finding(Reason.REQUESTER_UNVERIFIED, cause, fix, "spec.user")


def _is_our_policy(spec: Json) -> bool:
    """It may have more rules, but no condition or parameter that could exempt a request."""
    lists = ("variables", "validations")
    has_ours = all(item in spec.get(key, ()) for key in lists for item in policy.SPEC[key])
    same = all(spec.get(key) == policy.SPEC[key] for key in ("failurePolicy", "matchConstraints"))
    return has_ours and same and not spec.get("matchConditions") and not spec.get("paramKind")


def _binds_every_grant(spec: Json) -> bool:
    limits = (
        value for key, value in spec.get("matchResources", {}).items() if key != "matchPolicy"
    )
    denies = "Deny" in spec.get("validationActions", ())
    return spec.get("policyName") == policy.NAME and denies and not any(limits)
