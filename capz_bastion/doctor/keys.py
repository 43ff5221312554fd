"""Whether the user has a key that each host trusts. Only public keys are read."""

import asyncio
import os
import shlex
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from capz_bastion.doctor.commands import az
from capz_bastion.doctor.inputs import PathInput
from capz_bastion.doctor.report import Check, Hop
from capz_bastion.errors import SpecError
from capz_bastion.model.azure import VirtualMachine
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.keys import PublicKey, parse_keys
from capz_bastion.reasons import Reason

# The keys that ssh tries without -i.
_DEFAULT_FILES = ("id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk")


@dataclass(frozen=True)
class Keyring:
    """The user's own keys."""

    # The keys in ssh-agent, or None if no agent answers.
    agent: list[PublicKey] | None = None
    # The private keys in ~/.ssh, by the fingerprint of the .pub file beside each.
    files: dict[str, Path] = field(default_factory=dict)

    def has_any(self, fingerprints: Iterable[str]) -> bool:
        own = {*self.files, *(key.fingerprint for key in self.agent or ())}
        return not own.isdisjoint(fingerprints)

    @classmethod
    async def read(cls, env: Mapping[str, str] = os.environ) -> Self:
        files: dict[str, Path] = {}
        for public in sorted(Path(env.get("HOME") or Path.home(), ".ssh").glob("*.pub")):
            with suppress(OSError, UnicodeError):
                if (private := public.with_suffix("")).is_file():
                    files |= {key.fingerprint: private for key in _keys_in(public.read_text())}
        return cls(await _ask_agent(env) if env.get("SSH_AUTH_SOCK") else None, files)


async def _ask_agent(env: Mapping[str, str]) -> list[PublicKey] | None:
    try:
        # -L prints whole keys instead of fingerprints, and a fix may need the whole key.
        process = await asyncio.create_subprocess_exec(
            "ssh-add", "-L", env=env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
    except OSError:
        return None
    try:
        listed, _ = await asyncio.wait_for(process.communicate(), 10)
    except TimeoutError:
        process.kill()
        await process.wait()
        return None
    # ssh-add exits 1 if the agent has no keys.
    return _keys_in(listed.decode(errors="replace")) if process.returncode in (0, 1) else None


def _keys_in(text: str) -> list[PublicKey]:
    keys = []
    for line in text.splitlines():
        with suppress(SpecError):
            keys += parse_keys({"": line})
    return keys


def check_jump_key(inputs: PathInput, keyring: Keyring, name: str, trusted: list[str]) -> Check:
    if check := _find_key(keyring, name, trusted):
        return check
    if not keyring.agent:
        return _untrusted(name, trusted, "add one of those keys to your agent with ssh-add")
    if not (listed := inputs.spec.ssh_public_keys):
        # Suggest no command: listing only this key would lock out users of the default key.
        return _untrusted(name, trusted, "set sshPublicKeys to the keys in use now, and yours")
    changes = {"azureMachine": {"sshPublicKeys": [*listed, keyring.agent[0].bare]}}
    command = inputs.fixes.edit_spec(inputs.objects, inputs.bastion, changes)
    fix = "ssh-add one of those, or add your key to the bastion, which replaces its VMs"
    return _untrusted(name, trusted, fix, command)


def check_vm_key(keyring: Keyring, vm: VirtualMachine) -> Check:
    name, texts = vm.name, vm.ssh_keys
    trusted = [key.fingerprint for text in texts for key in _keys_in(text)]
    if check := _find_key(keyring, name, trusted):
        return check
    if any("vmaccess" in extension.id.lower() for extension in vm.extensions):
        return Hop.KEY.unknown(f"keys were added to {name} later, and Azure doesn't list those")
    if not (key := next((key for key in keyring.agent or [] if key.azure_accepts), None)):
        return _untrusted(name, trusted, "add one of those keys to your agent with ssh-add")
    command = az("vm user update", vm.id, name=name, username=ADMIN_USER, ssh_key_value=key.bare)
    fix = "unless its cloud-init adds your key, ssh-add one of those or push yours to the VM"
    return _untrusted(name, trusted, fix, command)


def _find_key(keyring: Keyring, name: str, trusted: list[str]) -> Check | None:
    """None if the user has none of the trusted keys. The fix then depends on the kind of host."""
    if not trusted:
        return Hop.KEY.unknown(f"there is no record of which keys {name} trusts")
    for key in keyring.agent or []:
        if key.fingerprint in trusted:
            return Hop.KEY.ok(f"{name} trusts {key.fingerprint}, which your agent holds")
    paths = [keyring.files[fingerprint] for fingerprint in trusted if fingerprint in keyring.files]
    for path in paths:
        if path.name in _DEFAULT_FILES:
            return Hop.KEY.ok(f"{name} trusts {path}, which ssh offers by default")
    if keyring.agent is None:
        usable = f"pass -i {paths[0]}" if paths else f"it trusts {', '.join(trusted)}"
        return Hop.KEY.unknown(f"no ssh-agent answers, so {name} is unchecked; {usable}")
    if paths:
        cause = f"{name} trusts {paths[0]}, which your agent doesn't hold"
        command = shlex.join(["ssh-add", str(paths[0])])
        return Hop.KEY.failed(Reason.KEY_NOT_LOADED, cause, "add it", command)
    return None


def _untrusted(name: str, trusted: list[str], fix: str, *commands: str) -> Check:
    cause = f"your agent holds none of the keys that {name} was given: {', '.join(trusted)}"
    return Hop.KEY.failed(Reason.KEY_NOT_TRUSTED, cause, fix, *commands)
