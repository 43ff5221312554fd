"""Models of the fields that `plan` reads in Cluster API's and CAPZ's objects.

The planner trusts a live object, because the API server has validated it. An object from a file
is validated here instead. All fields are optional, and fields that aren't listed are ignored.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, StrictBool, StrictInt, StrictStr, create_model
from pydantic_core import PydanticCustomError, ValidationError

from capz_bastion.api import marks
from capz_bastion.api.parse import capped, unresolved_variables
from capz_bastion.api.values import AZURE_NAME, OBJECT_NAME
from capz_bastion.errors import Finding
from capz_bastion.model.addresses import is_range
from capz_bastion.reasons import Reason

# For each of pydantic's own error types: what was expected, and the fix.
_EXPECTED = {
    **dict.fromkeys(("model_type", "dict_type"), ("a mapping", "write its fields, or {} for none")),
    "list_type": ("a list", "start each item with a dash"),
    "string_type": ("a string", "put it in quotes"),
    "bool_type": ("true or false", "write one, unquoted"),
    "int_type": ("a whole number", "write one, unquoted"),
}


def check(value: Any, model: type[BaseModel], at: str = "") -> Iterator[Finding]:
    """The errors in `value`, which is at the field path `at`. No message repeats a value."""
    yield from capped(_errors(value, model, at))


def _errors(value: Any, model: type[BaseModel], at: str) -> Iterator[Finding]:
    try:
        model.model_validate(value)
    except ValidationError as failure:
        for error in failure.errors():
            path = "".join(f"[{key}]" if type(key) is int else f".{key}" for key in error["loc"])
            field, given = (at + path).removeprefix("."), error["input"]
            # If a refused string holds an unfilled variable, that is the cause to report.
            is_variable = error["type"] == "variable" or isinstance(given, str)
            if is_variable and (variables := list(unresolved_variables(given, field))):
                yield from variables
            else:
                what, fix = _EXPECTED.get(error["type"]) or error["ctx"]["expected"]
                yield Finding(Reason.INVALID_VALUE, f"this is not {what}", fix, field)


def reaches(annotation: Any, path: Sequence[str]) -> bool:
    """Whether a JSON patch at this path may change a field that the model covers."""
    if path and get_origin(annotation) in (list, dict):
        return reaches(get_args(annotation)[-1], path[1:])
    if not (path and isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return True
    if field := annotation.model_fields.get(path[0]):
        return reaches(field.annotation, path[1:])
    return annotation.model_config["extra"] == "allow"


def _model(extra: Literal["ignore", "allow"] = "ignore", /, **fields: Any) -> Any:
    """A model with these optional fields. Most are nested and used once, so they have no name."""
    optional: dict[str, Any] = {name: (annotation, None) for name, annotation in fields.items()}
    return create_model("Fields", __config__={"extra": extra, "defer_build": True}, **optional)


def _value(what: str, fix: str, accepts: Callable[[Any], object]) -> Any:
    """The type of a field that passes `accepts` and holds no unfilled clusterctl variable."""

    def validate(value: Any) -> Any:
        if not accepts(value):
            raise PydanticCustomError("invalid", "not accepted", {"expected": (what, fix)})
        if any(unresolved_variables(value, "")):
            raise PydanticCustomError("variable", "unfilled variable")
        return value

    return Annotated[Any, AfterValidator(validate)]


def _name(fix: str, pattern: str, limit: int = 253) -> Any:
    """An empty name passes too, because Go programs write "" for one that isn't set."""
    valid = re.compile(f"|{pattern}").fullmatch
    return _value("a valid name", fix, lambda v: type(v) is str and len(v) <= limit and valid(v))


def _is_cidr(value: Any) -> bool:
    return isinstance(value, str) and "%" not in value and is_range(value)


def _is_prefix(value: Any) -> object:
    return _is_cidr(value) or (type(value) is str and re.fullmatch(r"|\*|[A-Za-z][\w.]*", value))


def _is_ports(value: Any) -> object:
    return type(value) in (str, int) and re.fullmatch(r"|\*|[0-9]{1,5}(-[0-9]{1,5})?", str(value))


# mypy accepts a type that is built at run time in `list[...]` only if it is declared as Any.
_Anything: Any = _value("a value", "write one", lambda value: True)
_Text: Any = _value(*_EXPECTED["string_type"], lambda value: isinstance(value, str))
_Cidr: Any = _value("a CIDR range", "write one like 10.0.0.0/16", _is_cidr)
_Prefix: Any = _value("an address, a range or a service tag", "write one, or *", _is_prefix)
_Ports = _value("a port or a range", "write one like 22 or 2200-2210, or *", _is_ports)
_Name = _name("use lower-case letters, digits, . and -", OBJECT_NAME)
_AzureName = _name("use letters, digits, _ . and -", AZURE_NAME, 80)
_IdSegment = _name("use letters, digits, _ . and -", r"[\w.()-]+")

_Ranges = _model(cidrBlocks=list[_Cidr])
_Reference: Any = _model(kind=_Text, name=_Name, namespace=_Name)
_TemplateReference = _model(ref=_Reference, templateRef=_Reference)
_Rule: Any = _model(
    name=_Text,
    protocol=_Text,
    direction=_Text,
    action=_Text,
    priority=StrictInt,
    source=_Prefix,
    sources=list[_Prefix],
    sourcePorts=_Ports,
    destination=_Prefix,
    destinationPorts=_Ports,
)
_Nsg = _model(name=_AzureName, securityRules=list[_Rule])
_Subnet: Any = _model(name=_AzureName, role=_Text, cidrBlocks=list[_Cidr], securityGroup=_Nsg)
_Interface: Any = _model(subnetName=_AzureName)
_Vm = _model(
    vmSize=_AzureName,
    sshPublicKey=_Text,
    failureDomain=_value("a zone", "write one like 1", lambda value: type(value) in (str, int)),
    image=dict[str, _Anything],
    osDisk=_model(osType=_Text, diskSizeGB=StrictInt),
    subnetName=_AzureName,
    networkInterfaces=list[_Interface],
)
_JsonPatch: Any = _model(path=_Text)
_Selector = _model(kind=_Text, matchResources=_model(controlPlane=StrictBool))
_PatchDefinition: Any = _model(selector=_Selector, jsonPatches=list[_JsonPatch])
_Patch: Any = _model(name=_Text, external=_model(), definitions=list[_PatchDefinition])
_MachineTemplate = _model(infrastructureRef=_Reference, spec=_model(infrastructureRef=_Reference))
# Not _Text: cloud-init data has shell variables, which look like clusterctl's.
_SecretData = dict[str, StrictStr]

METADATA = _model(
    name=_Name,
    namespace=_Name,
    creationTimestamp=_Text,
    labels=_model(**{marks.CLUSTER_NAME: _Name, marks.WATCH_FILTER: _Text}),
    annotations=_model(),
    ownerReferences=list[_Reference],
)
# Only sets read every label, so this is checked only where there is one.
LABELS = _model(metadata=_model(labels=dict[str, _Text]))
AZURE_CLUSTER_SPEC = _model(
    location=_Text,
    subscriptionID=_IdSegment,
    resourceGroup=_IdSegment,
    additionalTags=dict[str, _Text],
    controlPlaneEnabled=StrictBool,
    networkSpec=_model(
        vnet=_model(name=_AzureName, resourceGroup=_IdSegment, cidrBlocks=list[_Cidr]),
        subnets=list[_Subnet],
        apiServerLB=_model(name=_AzureName, type=_Text),
    ),
    # BastionConfig validates the rest. This range is also read to plan a separate Bastion.
    bastionSpec=_model("allow", azureBastion=_model("allow", subnet=_Ranges)),
)
BY_KIND: dict[str, type[BaseModel]] = {
    "AzureCluster": _model(spec=AZURE_CLUSTER_SPEC, status=_model(failureDomains=_model())),
    "AzureClusterTemplate": _model(spec=_model(template=_model(spec=AZURE_CLUSTER_SPEC))),
    "AzureMachine": _model(spec=_Vm),
    "AzureMachineTemplate": _model(spec=_model(template=_model(spec=_Vm))),
    "Cluster": _model(
        spec=_model(
            clusterNetwork=_model(pods=_Ranges, services=_Ranges),
            controlPlaneRef=_Reference,
            infrastructureRef=_Reference,
            topology=_model(classRef=_Reference, classNamespace=_Name, **{"class": _Name}),
        )
    ),
    "ClusterClass": _model(
        spec=_model(
            infrastructure=_TemplateReference,
            controlPlane=_model(machineInfrastructure=_TemplateReference),
            patches=list[_Patch],
        )
    ),
    "KubeadmControlPlane": _model(spec=_model(machineTemplate=_MachineTemplate)),
    "Secret": _model(data=_SecretData, stringData=_SecretData),
}
