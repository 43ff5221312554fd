"""The ValidatingAdmissionPolicy that holds the names on a grant to those of their authors.

The API server enforces it, but leaves no sign of that on a grant. `planner.access.verification`
decides which grants it has covered.
"""

from capz_bastion.api import marks
from capz_bastion.api.raw import Json

GROUP = "admissionregistration.k8s.io"
NAME = f"bastiongrants.{marks.GROUP}"
# The RBAC verb on bastiongrants that an approver needs.
APPROVE = "approve"


def _spec_field(name: str, empty: str = "''") -> dict[str, str]:
    """Variables for a field of the spec: `user` as it will be, and `userBefore` as it is."""
    return {
        name: f"object.spec.?{name}.orValue({empty})",
        f"{name}Before": f"oldObject == null ? {empty} : oldObject.spec.?{name}.orValue({empty})",
    }


def _restore_marks(obj: str) -> str:
    annotation = f"{obj}.metadata.?annotations[?'{marks.ORIGINAL_UID}']"
    label = f"{obj}.metadata.?labels[?'{marks.RESTORED_BY_VELERO}']"
    return f"[{annotation}.orValue(''), {label}.orValue('')]"


def _has_finalizer(obj: str) -> str:
    return f"('{marks.FINALIZER}' in {obj}.metadata.?finalizers.orValue([]))"


def _is_moving(obj: str) -> str:
    return f"{obj}.metadata.?annotations[?'{marks.DELETE_FOR_MOVE}'].hasValue()"


_VARIABLES = {
    "me": "request.userInfo.username",
    "isNew": "oldObject == null",
    **_spec_field("user"),
    **_spec_field("approvedBy"),
    **_spec_field("revokedBy"),
    **_spec_field("publicKey"),
    **_spec_field("reason"),
    **_spec_field("targets", "[]"),
    **_spec_field("cidrs", "[]"),
    "marks": _restore_marks("object"),
    "marksBefore": _restore_marks("oldObject"),
    "isMoving": _is_moving("object"),
    "wasMoving": f"oldObject != null && {_is_moving('oldObject')}",
    # The controller, clusterctl and a restore all create Bastions. On-call staff don't.
    "isOperator": f"authorizer.group('{marks.GROUP}').resource('bastions')"
    ".namespace(request.namespace).check('create').allowed()",
    # A move or a restore may create a grant in any name. The controller never trusts such a one.
    "isRestored": "variables.isNew && variables.marks.exists(mark, mark != '') && "
    "variables.isOperator",
    "asksForMore": "!variables.isNew && (variables.reason != variables.reasonBefore || "
    "!variables.cidrs.all(cidr, cidr in variables.cidrsBefore) || "
    "(object.spec.expiresAt != oldObject.spec.expiresAt && "
    "timestamp(object.spec.expiresAt) > timestamp(oldObject.spec.expiresAt)))",
    "mayApprove": f"authorizer.requestResource.check('{APPROVE}').allowed()",
}

_RULES = {
    "spec.user must be your own user name; `kubectl auth whoami` shows it": (
        "!variables.isNew || variables.user in ['', variables.me] || variables.isRestored"
    ),
    "spec.user, spec.publicKey and spec.targets never change; create another grant": (
        "variables.isNew || (variables.user == variables.userBefore && "
        "variables.publicKey == variables.publicKeyBefore && "
        "variables.targets == variables.targetsBefore)"
    ),
    "spec.approvedBy is set once, to your own name, on another person's grant; "
    f"it needs the verb {APPROVE}": (
        "variables.approvedBy == variables.approvedByBefore || variables.isRestored || "
        "(variables.approvedByBefore == '' && variables.approvedBy == variables.me && "
        "!(variables.user in ['', variables.me]) && variables.mayApprove)"
    ),
    "spec.revokedBy is set once, to your own name": (
        "variables.revokedBy == variables.revokedByBefore || variables.isRestored || "
        "(variables.revokedByBefore == '' && variables.revokedBy == variables.me)"
    ),
    "only the requester may extend a grant, add a source or change the reason; "
    "create your own grant": (
        "!variables.asksForMore || variables.user == variables.me || (variables.user == '' && "
        "(!variables.mayApprove || authorizer.requestResource.check('create').allowed()))"
    ),
    "an approved grant can't be extended, or get another source or reason; create another grant": (
        "!variables.asksForMore || variables.approvedBy == ''"
    ),
    # clusterctl replaces all annotations with its own, just before it deletes what it has moved.
    f"the annotation {marks.ORIGINAL_UID} and the label {marks.RESTORED_BY_VELERO} never change": (
        "variables.isNew || variables.marks == variables.marksBefore || (variables.isOperator && "
        "(variables.isMoving || "
        "[0, 1].all(i, variables.marksBefore[i] in ['', variables.marks[i]])))"
    ),
    # Otherwise two edits would make a restored grant look like one that its user created.
    f"the annotation {marks.DELETE_FOR_MOVE} stays on a grant with a user; create another grant": (
        "variables.isMoving || !variables.wasMoving || variables.user == ''"
    ),
    "only someone who may create Bastions can remove our finalizer or mark a grant as moving": (
        f"variables.isNew || (({_has_finalizer('object')} || !{_has_finalizer('oldObject')}) && "
        "(!variables.isMoving || variables.wasMoving)) || variables.isOperator"
    ),
}

# With the API server's defaults written out, so that a stored policy equals this one.
SPEC: Json = {
    "failurePolicy": "Fail",
    "matchConstraints": {
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
        "resourceRules": [
            {
                "apiGroups": [marks.GROUP],
                "apiVersions": ["*"],
                "operations": ["CREATE", "UPDATE"],
                "resources": ["bastiongrants"],
                "scope": "*",
            }
        ],
    },
    "variables": [{"name": name, "expression": cel} for name, cel in _VARIABLES.items()],
    "validations": [{"expression": cel, "message": message} for message, cel in _RULES.items()],
}
BINDING_SPEC: Json = {"policyName": NAME, "validationActions": ["Deny"]}
