"""Prints each released name that is missing, or that no longer takes its old arguments.

It runs in a process of its own, because using an old name changes our classes in place.
"""

import inspect
import sys
from importlib import import_module
from pathlib import Path

from capz_bastion.compat.adapt import renamed


def problems(lines):
    for line in lines:
        if not line.startswith(" "):
            module = import_module(f"capz_bastion.{line}")
            continue
        first, *members = line.split()
        yield from check(module, first, module.__name__)
        owner = getattr(module, first.partition("(")[0], None)
        for member in members if owner else ():
            yield from check(owner, member, f"{module.__name__}.{owner.__name__}")


def check(owner, entry, where):
    name, _, parameters = entry.rstrip(")").partition("(")
    if not hasattr(owner, name):
        if not (isinstance(owner, type) and is_set_on_instances(owner, name)):
            yield f"{where}.{name} is missing"
    elif "(" in entry and (why := refusal(owner, name, list(filter(None, parameters.split(","))))):
        yield f"{where}.{entry}: {why}"


def is_set_on_instances(cls, name):
    declared = any(name in getattr(base, "__annotations__", ()) for base in cls.__mro__)
    sources = (inspect.getsource(base) for base in cls.__mro__ if "capz_" in base.__module__)
    return declared or any(f"self.{name}" in source for source in sources)


def refusal(owner, name, parameters):
    """Try the old arguments by position, by keyword, and without those that had a default."""
    target = getattr(owner, name)
    if isinstance(target, property):
        return None  # It stands for a method of another object, which old_program.py calls.
    signature = inspect.signature(target)
    first = [None] if next(iter(signature.parameters), "") == "self" else []
    split = parameters.index("*") if "*" in parameters else len(parameters)
    named = [parameter for parameter in parameters if parameter != "*"]
    calls = ([None] * split, named[split:]), ([], named), ([], [n for n in named if "=" not in n])
    for positional, keywords in calls:
        given = renamed({name.rstrip("="): None for name in keywords}, list(signature.parameters))
        try:
            signature.bind(*first, *positional, **given)
        except TypeError as error:
            return error
    return None


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text()
    for problem in problems(line for line in text.splitlines() if not line.startswith("#")):
        print(problem)
