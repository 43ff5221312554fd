"""Making a command that a message suggests go where the user's own command went.

The library and the controller write such commands in backticks, and know nothing of the flags.
"""

import re
import shlex
from contextvars import ContextVar
from dataclasses import dataclass

_SUGGESTION = re.compile(r"(?<=`)(?:capz-bastion|kubectl) [^`]+(?=`)")
# These talk to no cluster, and have none of the flags.
_OFFLINE = ("manifests", "demo", "sandbox")
_HAS_NAMESPACE = re.compile(r"^\S+ \S+ [\w.-]+/| (-n |-A\b|--namespace\b|--set\b)")


@dataclass(frozen=True)
class Destination:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    controller_namespace: str | None = None


destination: ContextVar[Destination] = ContextVar("destination")


def runnable(text: str) -> str:
    return _SUGGESTION.sub(lambda found: " | ".join(map(_complete, found[0].split(" | "))), text)


def _complete(command: str) -> str:
    given = destination.get(Destination())
    head, dashes, remote = command.partition(" -- ")
    program, name, *_ = [*head.split(), "", ""]
    if program not in ("capz-bastion", "kubectl") or name in _OFFLINE:
        return command
    flags = {"kubeconfig": given.kubeconfig, "context": given.context}
    if program == "capz-bastion" and name != "extend-crd" and not _HAS_NAMESPACE.search(head):
        flags["namespace"] = given.namespace
    if name in ("doctor", "status"):
        flags["controller-namespace"] = given.controller_namespace
    added = [f"--{flag}={to}" for flag, to in flags.items() if to and f" --{flag}" not in head]
    return " ".join([head, *map(shlex.quote, added)]) + dashes + remote
