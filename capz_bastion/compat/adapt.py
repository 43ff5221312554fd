"""Letting today's functions and classes take old keywords, old member names and plain dicts."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial, wraps
from importlib import import_module
from operator import attrgetter
from types import FunctionType, ModuleType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import yaml
from pydantic import BaseModel

from capz_bastion.api.inventory import Component
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.raw import View
from capz_bastion.compat.imports import CLASSES, ROOT, Entry
from capz_bastion.compat.table import KEYWORDS
from capz_bastion.model import capi
from capz_bastion.reasons import Reason

# PyYAML writes only exact dicts and strings, which these were.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_multi_representer(View, lambda dumper, view: dumper.represent_dict(view))
    for _enum in (Reason, Component):
        _dumper.add_representer(_enum, lambda dumper, member: dumper.represent_str(member.value))

_RENAMES = {tuple(pair.split("=")) for pair in KEYWORDS.split()}
_RENAMES.update(pair for entry in CLASSES.values() for pair in entry.names.items())


class Current:
    """What an entry's modules define or import today. The table's lambdas get it as `new`."""

    def __init__(self, modules: Iterable[str]) -> None:
        self._modules = modules

    def __getattr__(self, name: str) -> Any:
        for module in map(import_module, self._modules):
            if name in vars(module):
                return adapted(vars(module)[name])
        raise AttributeError(f"{name} is in none of {self._modules}")


def resolve(entry: Entry, name: str) -> Any:
    new, target = Current(entry.modules), entry.names.get(name, name)
    if not isinstance(target, str):
        return partial(target, new) if isinstance(target, FunctionType) else target
    owner, _, member = target.partition(".")
    found = getattr(new, owner)

    def read(*args: Any, **kwargs: Any) -> Any:
        """A function of a dict has become an attribute or a method of a view."""
        # By keyword, the dict may come after the function's other argument.
        raw, *rest = *args, *sorted(kwargs.values(), key=lambda value: isinstance(value, str))
        value = getattr(_converted(raw, found), member)
        return value(*rest) if callable(value) else value

    return read if member else found


def adapt_classes(module: ModuleType) -> None:
    if module.__name__.startswith((f"{ROOT}sandbox.azure", f"{ROOT}sandbox.standin")):
        return  # These have not changed, and reuse some of the product's class names.
    for name, cls in list(vars(module).items()):
        if not (isinstance(cls, type) and cls.__module__ == module.__name__):
            continue
        for member, value in list(vars(cls).items()):
            if isinstance(value, classmethod) and member[0] != "_":
                setattr(cls, member, classmethod(adapted(value.__func__)))
            elif isinstance(value, FunctionType) and (member[0] != "_" or member == "__init__"):
                setattr(cls, member, adapted(value))
        entry = CLASSES.get(name, Entry())
        new = Current([module.__name__, *entry.modules])
        for old, target in entry.names.items():
            setattr(cls, old, _old_member(cls, target, new, vars(cls).get(old)))
        if entry.names and issubclass(cls, BaseModel):
            cls.model_copy = _model_copy  # type: ignore[method-assign]


def _model_copy(self: Any, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Any:
    update = renamed(update or {}, list(type(self).model_fields))
    return BaseModel.model_copy(self, update=update, deep=deep)


def _old_member(cls: type, target: Any, new: Current, replaced: Any) -> Any:
    if isinstance(target, str):
        if isinstance(method := vars(cls).get(target), FunctionType | classmethod):
            return method
        return property(attrgetter(target), lambda self, value: setattr(self, target, value))
    if isinstance(target, property):
        return target
    parameters = list(inspect.signature(target).parameters.values())[1:]

    def member(*args: Any, **kwargs: Any) -> Any:
        return target(replaced or new, *args, **kwargs)

    vars(member)["__signature__"] = inspect.Signature(parameters)
    return member if parameters and parameters[0].name == "self" else staticmethod(member)


def adapted(value: Any) -> Any:
    is_ours = isinstance(value, FunctionType) and (value.__module__ or "").startswith(ROOT)
    return _adapted(value) if is_ours else value


@cache
def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    names = list(inspect.signature(function).parameters)
    hints = cache(partial(get_type_hints, inspect.unwrap(function)))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        positional = [_converted(v, hints().get(n)) for n, v in zip(names, args, strict=False)]
        keywords = {n: _converted(v, hints().get(n)) for n, v in renamed(kwargs, names).items()}
        return function(*positional, *args[len(names) :], **keywords)

    return call


def renamed(keywords: Mapping[str, Any], parameters: list[str]) -> dict[str, Any]:
    """An old keyword wins over its new name, because `dataclasses.replace` passes both."""
    result = dict(keywords)
    for old in keywords.keys() - set(parameters):
        if new := next((name for name in parameters if (old, name) in _RENAMES), None):
            result[new] = result.pop(old)
    return result


def _converted(value: Any, hint: Any) -> Any:
    """The value with each dict wrapped in the view that the annotation asks for."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is type and isinstance(value, str):
        return getattr(capi, value, None) or type(value, (KubeObject,), {})
    if origin in (Union, UnionType):
        return value if value is None else _converted(value, inner[0])
    if inner and _has_view(hint) and origin is not Callable:
        if isinstance(value, Mapping):
            return {key: _converted(item, inner[-1]) for key, item in value.items()}
        return (tuple if origin is tuple else list)(_converted(item, inner[0]) for item in value)
    return hint.wrap(value or {}) if not inner and _has_view(hint) else value


def _has_view(hint: Any) -> bool:
    if get_origin(hint) in (list, tuple, dict) or "collections.abc" in str(get_origin(hint)):
        return any(map(_has_view, get_args(hint)))
    return isinstance(hint, type) and issubclass(hint, View)
