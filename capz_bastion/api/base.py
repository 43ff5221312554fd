"""What every model shares: JSON field names, and constraints between fields.

A constraint gives both the CEL rule that the API server enforces and the check that `plan`
runs without a server, so the two can't drift apart.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding
from capz_bastion.reasons import Reason

_ACRONYMS = {"ca": "CA", "cas": "CAs", "cidrs": "CIDRs", "id": "ID", "ip": "IP", "ssh": "SSH"}


def wire_name(attribute: str) -> str:
    first, *rest = attribute.split("_")
    return first + "".join(_ACRONYMS.get(word, word.capitalize()) for word in rest)


@dataclass(frozen=True)
class OneOf:
    fields: tuple[str, ...]
    required: bool = True
    reason: Reason = Reason.CONFLICTING_FIELDS

    @property
    def message(self) -> str:
        return f"set {'exactly' if self.required else 'at most'} one of {', '.join(self.fields)}"

    @property
    def cel(self) -> str:
        count = " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in self.fields)
        return f"{count} {'==' if self.required else '<='} 1"

    def check(self, present: Collection[str]) -> Finding | None:
        found = [field for field in self.fields if field in present]
        if len(found) > 1:
            return Finding(self.reason, f"{' and '.join(found)} are set together", self.message)
        if self.required and not found:
            return Finding(Reason.MISSING_FIELD, "nothing is chosen", self.message)
        return None


@dataclass(frozen=True)
class Excludes:
    field: str
    others: tuple[str, ...]
    why: str

    @property
    def message(self) -> str:
        return f"{self.field} {self.why}, so it excludes {', '.join(self.others)}"

    @property
    def cel(self) -> str:
        others = " || ".join(f"has(self.{other})" for other in self.others)
        return f"!has(self.{self.field}) || !({others})"

    def check(self, present: Collection[str]) -> Finding | None:
        found = ", ".join(other for other in self.others if other in present)
        if self.field not in present or not found:
            return None
        cause = f"{self.field} {self.why}, so {found} would have no effect"
        return Finding(Reason.CONFLICTING_FIELDS, cause, f"remove either {self.field} or {found}")


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=wire_name,
        populate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    constraints: ClassVar[tuple[OneOf | Excludes, ...]] = ()

    def wire(self) -> Json:
        """The model as JSON, without the fields that are at their default."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
