"""Resolving old import paths, and old names in modules that still exist."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

from capz_bastion.compat import table

ROOT = "capz_bastion."


class Entry:
    """One row of the table, with its adapters."""

    def __init__(self, *words: str) -> None:
        self.modules = [ROOT + word for word in words if "=" not in word]
        self.names: dict[str, Any] = dict(word.split("=") for word in words if "=" in word)


def _rows(text: str) -> dict[str, Entry]:
    rows = (row.split() for row in text.strip().replace("\n ", " ").splitlines())
    return {name: Entry(*words) for name, *words in rows}


MODULES, CLASSES = _rows(table.MODULES), _rows(table.CLASSES)
for _key, _adapter in table.ADAPTERS.items():
    _row, _name = _key.split(":")
    (MODULES.get(_row) or CLASSES.setdefault(_row, Entry())).names[_name] = _adapter

# Whether the program has used an old path or name.
active = False


def install() -> None:
    sys.meta_path.insert(0, _Finder())


def entry_for(module: str) -> Entry | None:
    """A module without an entry of its own moved along with its package."""
    package, _, last = module.rpartition(".")
    parent = MODULES.get(package) if module not in MODULES else None
    if parent and parent.modules and hasattr(import_module(parent.modules[0]), "__path__"):
        moved = f"{parent.modules[0]}.{last}".removeprefix(ROOT)
        return Entry(moved) if moved != module and find_spec(ROOT + moved) else None
    return MODULES.get(module)


@cache
def _adapting() -> Any:
    """The `adapt` module. The first call gives the classes loaded so far their old members."""
    global active
    adapt, active = import_module(f"{ROOT}compat.adapt"), True
    for name, module in list(sys.modules.items()):
        if name.startswith(ROOT) and not isinstance(module, _OldModule):
            adapt.adapt_classes(module)
    return adapt


def _look_up(module: ModuleType, name: str) -> Any:
    path = module.__name__.removeprefix(ROOT)
    entry = entry_for(path) or Entry()
    if name == "__all__":
        others = entry.modules if isinstance(module, _OldModule) else ()
        found = (module, *map(import_module, others))
        return [n for n in {*entry.names, *(n for m in found for n in vars(m))} if n[0] != "_"]
    may_have_moved = isinstance(module, _OldModule) and not name.startswith("__")
    if may_have_moved and entry_for(f"{path}.{name}"):
        return import_module(f"{module.__name__}.{name}")
    if may_have_moved or name in entry.names:
        return _adapting().resolve(entry, name)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


class _OldModule(ModuleType):
    """Passes reads on to the new modules, and also writes, so that monkeypatching still works."""

    __getattr__ = _look_up

    def __setattr__(self, name: str, value: Any) -> None:
        for variables, key, _ in self._places(name):
            variables[key] = value

    def __delattr__(self, name: str) -> None:
        """mock and pytest undo a patch this way, because the name isn't in our `__dict__`."""
        for variables, key, original in self._places(name):
            variables[key] = original

    @cache  # noqa: B019 (modules are never freed)
    def _places(self, name: str) -> list[tuple[dict[str, Any], str, Any]]:
        """Where a write goes, and what was there: each new module with the name, or this one."""
        path = self.__name__.removeprefix(ROOT)
        is_own = name.startswith("__") or entry_for(f"{path}.{name}")
        entry = Entry() if is_own else entry_for(path) or Entry()
        key, modules = entry.names.get(name, name), map(import_module, entry.modules)
        found = [(vars(m), key, vars(m)[key]) for m in modules if key in vars(m)]
        return found or [(vars(self), name, None if is_own else getattr(self, name, None))]


class _OldModuleLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _adapting()

    def get_code(self, name: str) -> CodeType:
        """For `python -m`, which saved ssh configs use."""
        new = (entry_for(name.removeprefix(ROOT)) or Entry()).modules[0]
        return compile(f"import runpy; runpy.run_module({new!r}, None, '__main__')", name, "exec")


class _CurrentModuleLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name = module.__name__.removeprefix(ROOT)
        if name in MODULES:
            vars(module)["__getattr__"] = partial(_look_up, module)
        if _has_children(name):
            vars(module).setdefault("__path__", [])
        if active:
            _adapting().adapt_classes(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (name := fullname.removeprefix(ROOT)) == fullname:
            return None
        spec = PathFinder.find_spec(fullname, path)
        # A folder that an upgrade left with only its __pycache__ has no origin.
        if spec and spec.origin:
            if (active or name in MODULES) and type(spec.loader) is SourceFileLoader:
                spec.loader = _CurrentModuleLoader(fullname, spec.origin)
            return spec
        if (entry := entry_for(name)) is None:
            return None
        new = find_spec(entry.modules[0]) if entry.modules else None
        is_package = _has_children(name) or bool(new and new.submodule_search_locations)
        return ModuleSpec(fullname, _OldModuleLoader(), is_package=is_package)


def _has_children(module: str) -> bool:
    return any(other.startswith(f"{module}.") for other in MODULES)
