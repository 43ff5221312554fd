"""The kinds of text that several of our resources' fields share, and their patterns."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

AZURE_NAME = r"^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$"
OBJECT_NAME = r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"
DURATION = r"^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$"
DAYS_OR_DURATION = r"^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$"
# Absolute, and without an empty part, `.` or `..`, so that one file has one spelling.
FILE_PATH = r"^(/(\.?[A-Za-z0-9_@:+=,~-][A-Za-z0-9_@:+=,~.-]*))+$"
FILE_MODE = r"^0?[0-7]{3}$"
FILE_OWNER = r"^[a-z_][a-z0-9_-]*(:[a-z_][a-z0-9_-]*)?$"
# With a version or an architecture. A final `-` would make apt remove the package.
PACKAGE = r"^[A-Za-z0-9]([A-Za-z0-9_.+:~=-]*[A-Za-z0-9+])?$"
SECRET_KEY = r"^[A-Za-z0-9_.-]+$"
COUNT_OR_SHARE = r"^([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$"


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


AzureName = Annotated[str, Field(max_length=80, pattern=AZURE_NAME)]
ObjectName = Annotated[str, Field(max_length=253, pattern=OBJECT_NAME)]
Text = Annotated[str, Field(min_length=1, max_length=1024)]
Source = Annotated[str, Field(max_length=100)]
LongDuration = Annotated[str, Field(min_length=2, max_length=21, pattern=DAYS_OR_DURATION)]
_OR_NUMBER = BeforeValidator(_as_text), WithJsonSchema({"x-kubernetes-int-or-string": True})
TextOrNumber = Annotated[str, *_OR_NUMBER]
CountOrShare = Annotated[str, Field(pattern=COUNT_OR_SHARE), *_OR_NUMBER]
