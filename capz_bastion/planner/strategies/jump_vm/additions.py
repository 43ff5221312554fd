"""The packages, files, certificates and commands that users add to a jump VM's cloud-init.

None of them runs before sshd starts, so none can keep it from starting. Users' text is encoded,
because one character that YAML forbids would make cloud-init drop the whole file, keys included.
"""

import json
from collections.abc import Iterator, Mapping

from cryptography.hazmat.primitives.serialization import Encoding

from capz_bastion.api import marks
from capz_bastion.api.cloud_init import (
    MOST_BYTES,
    RESERVED_FILES,
    RESERVED_PREFIXES,
    CloudInit,
    SecretKeyRef,
)
from capz_bastion.api.parse import indexed
from capz_bastion.api.raw import Json
from capz_bastion.errors import Finding, SpecError
from capz_bastion.model.capi import Secret
from capz_bastion.model.keys import is_private
from capz_bastion.planner.observed import Observed
from capz_bastion.reasons import Reason
from capz_bastion.text import encode_base64

FOLDER = "/usr/local/lib/capz-bastion"
UNIT = "capz-bastion-additions.service"

# cloud-init's own `packages` tries once. A VM gets its route out later, when we attach its address.
_SCRIPT = """\
#!/bin/sh
cd "$(dirname "$0")" || exit 1
failed=0
if [ -s packages ]; then
  if command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    refresh="apt-get -o APT::Update::Error-Mode=any update"
    install="apt-get -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold install -y"
  elif tool=$(command -v dnf || command -v tdnf); then
    refresh="$tool makecache"
    install="$tool install -y"
  else
    echo "this image has neither apt-get, dnf nor tdnf"
    refresh=true
    install=false
  fi
  while true; do
    $refresh </dev/null && refreshed=1 || refreshed=0
    # One repository that is broken must not keep the others' packages away.
    failed=0
    while read -r name; do
      $install "$name" </dev/null || { echo "package $name failed"; failed=1; }
    done <packages
    [ $failed = 0 ] || [ $refreshed = 1 ] && break
    echo "a package repository can't be reached; is there a route out?"
    sleep 10
  done
fi
while read -r owner path; do
  chown "$owner" "$path" || failed=1
done <owners
# Emptied, so that the boot after a command that reboots repeats neither.
: >packages >owners
for file in "$PWD"/command-*; do
  # Marked first, or a command that reboots would run again after each boot.
  [ -f "$file" ] && [ ! -e "started-${file##*/}" ] || continue
  touch "started-${file##*/}"
  (cd / && sh "$file" </dev/null) || { echo "$file failed"; failed=1; }
done
touch finished
exit $failed
"""
_UNIT = f"""\
[Unit]
Description=The packages and commands of the bastion's cloudInit
ConditionPathExists=!{FOLDER}/finished

[Service]
# Without it, commands get no HOME.
User=root
ExecStart=/bin/sh {FOLDER}/run
RemainAfterExit=yes

[Install]
WantedBy=multi-user.target
"""
_OUR_FILES = {f"{FOLDER}/run": _SCRIPT, f"/etc/systemd/system/{UNIT}": _UNIT}


def addition_errors(added: CloudInit, at: str) -> Iterator[Finding]:
    """The mistakes that show in the spec alone. `at` is the field `cloudInit`."""
    errors, seen = [], set[str]()
    for field, path in indexed(f"{at}.files", (file.path for file in added.files)).items():
        if path in RESERVED_FILES or path.startswith(RESERVED_PREFIXES):
            cause = f"{path} decides who may log in, or is ours"
            fix = "choose another path, or bring a whole cloud-init in bootstrapDataSecretName"
            errors.append(Finding(Reason.INVALID_VALUE, cause, fix, f"{field}.path"))
        elif path in seen:
            cause = f"an earlier file is also at {path}"
            errors.append(Finding(Reason.INVALID_VALUE, cause, "keep one", f"{field}.path"))
        seen.add(path)
    for field, text in indexed(f"{at}.caCerts", added.ca_certs).items():
        try:
            _certificates(text)
        except ValueError as error:
            fix = "paste the lines from BEGIN CERTIFICATE to END CERTIFICATE"
            errors.append(Finding(Reason.INVALID_VALUE, str(error), fix, field))
    if not errors and (size := len(json.dumps(_config(added, {})))) > MOST_BYTES:
        errors.append(too_large(size, at))
    yield from errors


def too_large(size: int, at: str) -> Finding:
    cause = f"encoded, the cloud-init has at least {size:,} bytes, and Azure takes {MOST_BYTES:,}"
    fix = "have a command download the large files, or build them into an image"
    return Finding(Reason.SPEC_TOO_LARGE, cause, fix, at)


def read_additions(added: CloudInit, observed: Observed, at: str, namespace: str = "") -> Json:
    """The keys to add to our cloud-config, with the Secrets' content. Empty if there are none."""
    contents = {
        file.path: _read(
            file.content_from.secret, observed, f"{at}.files[{index}].contentFrom", namespace
        )
        for index, file in enumerate(added.files)
        if file.content_from
    }
    return _config(added, contents)


def identity_of(added: Json) -> Json:
    """The additions without our own script and unit, so that a new release replaces no VM."""
    files = [file for file in added.get("write_files", ()) if file["path"] not in _OUR_FILES]
    return {"files": files, "certificates": added.get("ca_certs")}


def _read(source: SecretKeyRef, observed: Observed, at: str, namespace: str) -> str:
    """The value in base64, as the Secret has it."""
    name, key = source.name, source.key
    if (secret := observed.object(Secret, name)) is None:
        where = f" -n {namespace}" if namespace else ""
        fix = f"run `kubectl create secret generic {name} --from-file={key}=FILE{where}`"
        raise SpecError(Reason.NOT_FOUND, f"there is no Secret {name}", fix, f"{at}.secret.name")
    if secret.labels.keys() & {marks.OWNER_LABEL, marks.CA_OF}:
        cause = f"{name} holds a key of ours, which must not be copied to a VM"
        raise SpecError(Reason.CONFLICT, cause, "name a Secret of your own", f"{at}.secret.name")
    if key not in secret.data:
        cause, fix = f"Secret {name} has no key {key}", "add the key, or name another"
        raise SpecError(Reason.NOT_FOUND, cause, fix, f"{at}.secret.key")
    return secret.data[key] or ""


def _config(added: CloudInit, from_secrets: Mapping[str, str]) -> Json:
    has_service = added.packages or added.commands or any(file.owner for file in added.files)
    files = [*_service_files(added)] if has_service else []
    for file in added.files:
        content = from_secrets.get(file.path) or encode_base64(file.content or "")
        mode = (file.permissions or ("0600" if file.content_from else "0644")).zfill(4)
        # Deferred files are written apart from ours, so one that fails costs no hardening.
        files.append(_file(file.path, content, mode) | {"defer": True})
    trusted = [pem for text in added.ca_certs for pem in _certificates(text)]
    config = {
        "write_files": files,
        "ca_certs": {"trusted": list(dict.fromkeys(trusted))} if trusted else None,
        "runcmd": [["systemctl", "enable", "--now", "--no-block", UNIT]] if has_service else None,
    }
    return {key: value for key, value in config.items() if value}


def _service_files(added: CloudInit) -> Iterator[Json]:
    texts = {
        "packages": "".join(f"{name}\n" for name in dict.fromkeys(added.packages)),
        # cloud-init skips all later files if an owner is unknown, and a package may add that user.
        "owners": "".join(f"{file.owner} {file.path}\n" for file in added.files if file.owner),
        **{f"command-{index:02}": text for index, text in enumerate(added.commands)},
    }
    yield from (_file(path, encode_base64(text), "0644") for path, text in _OUR_FILES.items())
    yield from (_file(f"{FOLDER}/{name}", encode_base64(t), "0600") for name, t in texts.items())


def _file(path: str, encoded: str, mode: str) -> Json:
    return {"path": path, "permissions": mode, "encoding": "b64", "content": encoded}


def _certificates(text: str) -> list[str]:
    """Each certificate in the text, without whatever surrounds it."""
    from cryptography import x509  # Few specs need it, and it slows the start of `plan`.

    if is_private(text):
        raise ValueError("this holds a private key, which should now be replaced")
    try:
        found = x509.load_pem_x509_certificates(text.encode())
    except (ValueError, x509.InvalidVersion):
        raise ValueError("this is not a whole certificate in PEM") from None
    return [certificate.public_bytes(Encoding.PEM).decode() for certificate in found]
