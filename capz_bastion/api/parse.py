"""From a user's JSON to a model, or to every mistake in it. No message repeats a value."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from capz_bastion.api import values
from capz_bastion.api.base import Model
from capz_bastion.errors import Finding, SpecError
from capz_bastion.reasons import Reason

M = TypeVar("M", bound=Model)
F = TypeVar("F", bound=Finding)

MOST_ERRORS = 100

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)[^}]{0,200}\}")
# In these fields `${NAME}` is the shell's own syntax.
_SCRIPT = re.compile(r"\.cloudInit\.(commands\[\d+\]|files\[\d+\]\.content)$")
# For each pattern: what a text that doesn't match fails to be, and the fix.
_PATTERNS = {
    values.AZURE_NAME: (
        "a valid name",
        "use letters, digits, _ . and -; start with a letter or digit, end in neither . nor -",
    ),
    values.OBJECT_NAME: (
        "a valid name",
        "use lower-case letters, digits, . and -; start and end with a letter or digit",
    ),
    values.DURATION: ("a duration", "write it like 30m, 4h or 1h30m"),
    values.DAYS_OR_DURATION: ("a duration", "write it like 30m, 1h30m or 30d"),
    values.FILE_PATH: ("a plain absolute path", "start with /, and use no space, //, . or .."),
    values.FILE_MODE: ("a file mode", 'write it like "0644"'),
    values.FILE_OWNER: ("a file's owner", "write it like capi or root:adm"),
    values.PACKAGE: ("a package's name", "write one for each item, like tcpdump or jq=1.7.1-3"),
    values.SECRET_KEY: ("a key of a Secret", "use letters, digits, _ . and -"),
    values.COUNT_OR_SHARE: ("a number or a percentage above zero", "write it like 3 or 10%"),
}


def parse(model: type[M], raw: Any, at: str) -> M:
    """Parse `raw`, which stands at the field path `at`. Raises SpecError."""
    raw = without_nulls(raw)
    findings = capped(unresolved_variables(raw, at))
    unresolved = {finding.field for finding in findings}
    findings += capped(_check_fields(model, raw, at))
    try:
        parsed = model.model_validate(raw, by_name=False, by_alias=True)
    except ValidationError as error:
        invalid = (_explain(detail, at) for detail in error.errors(include_input=False))
        findings += capped(found for found in invalid if found and found.field not in unresolved)
    SpecError.check(capped(findings))
    return parsed


def capped(findings: Iterable[F]) -> list[F]:
    """The first `MOST_ERRORS`, and if there are more, one that says so. It reads no further."""
    kept = list(islice(findings, MOST_ERRORS + 1))
    if len(kept) > MOST_ERRORS:
        cause = f"there are more than {MOST_ERRORS} errors, and the rest are not listed"
        kept[-1] = replace(kept[-1], cause=cause, fix="correct the others first")
    return kept


def indexed(field: str, texts: Iterable[str]) -> dict[str, str]:
    """The items of a list, each under its own field path, for use in errors."""
    return {f"{field}[{index}]": text for index, text in enumerate(texts)}


def unresolved_variables(value: Any, at: str) -> Iterator[Finding]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from unresolved_variables(item, f"{at}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from unresolved_variables(item, f"{at}[{index}]")
    elif isinstance(value, str) and (match := _VARIABLE.search(value)) and not _SCRIPT.search(at):
        yield Finding(
            Reason.UNRESOLVED_VARIABLE,
            f"the variable {match[1]} was never filled in",
            "render the template with `clusterctl generate cluster` or `clusterctl generate yaml`",
            at,
        )


def without_nulls(value: Any) -> Any:
    """A copy as the API server would store it."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def model_in(annotation: Any) -> type[Model] | None:
    """The model inside a field's type, through any list, union or annotation."""
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def _check_fields(model: type[Model], raw: Any, at: str) -> Iterator[Finding]:
    if isinstance(raw, list):
        for index, item in enumerate(raw):
            yield from _check_fields(model, item, f"{at}[{index}]")
    if not isinstance(raw, dict):
        return
    for constraint in model.constraints:
        if found := constraint.check(raw):
            yield Finding(found.reason, found.cause, found.fix, at)
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for key, value in raw.items():
        if key not in fields:
            fix = _suggest(str(key), list(fields))
            yield Finding(Reason.UNKNOWN_FIELD, "there is no such field", fix, f"{at}.{key}")
        elif nested := model_in(fields[key].annotation):
            yield from _check_fields(nested, value, f"{at}.{key}")


def _suggest(key: str, known: list[str]) -> str:
    by_case = {name.lower(): name for name in known}
    if close := get_close_matches(key.lower(), by_case, n=1):
        return f"write {by_case[close[0]]}"
    return f"remove it; the fields here are {', '.join(known)}"


def _explain(detail: ErrorDetails, at: str) -> Finding | None:
    field = at + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"])
    match detail["type"]:
        case "extra_forbidden" | "invalid_key":
            return None  # `_check_fields` reports these, with a suggestion.
        case "missing":
            return Finding(Reason.MISSING_FIELD, "the field is required", "add it", field)
        case "string_pattern_mismatch":
            what, fix = _PATTERNS[detail["ctx"]["pattern"]]
            return Finding(Reason.INVALID_VALUE, f"this is not {what}", fix, field)
        case "model_type":
            cause = "this is not a mapping"
            return Finding(Reason.INVALID_VALUE, cause, "write its fields, or {} for none", field)
        case "string_type":
            return Finding(Reason.INVALID_VALUE, "this is not a string", "put it in quotes", field)
    cause = detail["msg"].replace("Input", "the value", 1)
    return Finding(Reason.INVALID_VALUE, cause[0].lower() + cause[1:], "correct the value", field)
