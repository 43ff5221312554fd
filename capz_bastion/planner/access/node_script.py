"""The scripts that Run Command runs as root, to let one grant in to a node and to end that.

Only a UID, CA keys and a number go into them, and each is checked here first.
"""

import re
from collections.abc import Sequence
from datetime import datetime

from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.certificates import grant_principal
from capz_bastion.model.keys import PublicKey

_UID = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]{0,63}")
_KEY = re.compile(r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(256|384|521)) [A-Za-z0-9+/]+={0,2}")
_DONE, _FAILED = "capz-bastion: done", "capz-bastion: failed: "
_LONGEST_CAUSE = 200

_OURS = f'cert-authority,principals="{grant_principal("")}'

_PRELUDE = f"""\
set -eu
export LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin
unset TZ
fail() {{ echo "{_FAILED}$1"; exit 1; }}
"""

# The account can put links in its own home, so root never touches a path there. Of the programs
# that change user, chroot is the one that every image has and that PAM can't refuse.
_AS_THE_ACCOUNT = f"""\
entry=$(getent passwd {ADMIN_USER}) || fail "the node has no account {ADMIN_USER}"
home=$(printf '%s\\n' "$entry" | cut -d: -f6)
set -- /bin/sh -s "$home"
if [ "$(id -u)" != "$(id -u {ADMIN_USER})" ]; then
  set -- chroot --userspec="$(id -u {ADMIN_USER}):$(id -g {ADMIN_USER})" / "$@"
fi
"$@" <<'SCRIPT'
"""

# OpenSSH before 9.1 knows only local time, and reads it as standard time even in summer. The
# zone's smallest offset in a year gives a time that no reading makes late.
_LOCAL_TIME = """\
stamp=$(
  for month in 0 1 2 3 4 5 6 7 8 9 10 11; do
    date -d "@$((ends + month * 2629800))" +%z
  done | awk -v ends="$ends" '
    { offset = (substr($0, 2, 2) * 60 + substr($0, 4, 2)) * (/^-/ ? -60 : 60) }
    NR == 1 || offset < least { least = offset }
    END { if (NR == 12) printf "@%.0f", ends + least }'
)
[ -n "$stamp" ] || fail "date can't tell the node's time zone"
stamp=$(date -u -d "$stamp" +%Y%m%d%H%M%S)
"""

_EDIT = f"""\
umask 077
file=$1/.ssh/authorized_keys
if [ ! -e "$file" ]; then
  [ -n "$add" ] || {{ echo "{_DONE}"; exit; }}
  {{ mkdir -p "$1/.ssh" && touch "$file"; }} || fail "{ADMIN_USER} can't create $file"
fi
file=$(readlink -f "$file")
[ -f "$file" ] || fail "{ADMIN_USER}'s authorized_keys is not a plain file"
[ "$(stat -c %u "$file")" = "$(id -u)" ] || fail "{ADMIN_USER} doesn't own its authorized_keys"
draft=$(mktemp "$file.XXXXXX") || fail "{ADMIN_USER} can't write beside its authorized_keys"
trap 'rm -f "$draft"' EXIT
awk -v ours='{_OURS}' -v uid="$uid" -v now="$(date +%s)" '
  index($0, ours uid "\\"") == 1 {{ next }}
  index($0, ours) == 1 && $NF ~ /^ends=[0-9]+$/ && substr($NF, 6) + 0 <= now + 0 {{ next }}
  {{ print }}' < "$file" > "$draft"
[ -z "$add" ] || printf '%s\\n' "$add" >> "$draft"
if [ "$(cksum < "$draft")" != "$(cksum < "$file")" ]; then
  [ "$(stat -c %g "$draft")" = "$(stat -c %g "$file")" ] || chgrp "$(stat -c %g "$file")" "$draft"
  chmod "$(stat -c %a "$file")" "$draft"
  sync "$draft"
  mv -f "$draft" "$file"
fi
echo "{_DONE}"
"""


def install_script(uid: str, cas: Sequence[PublicKey], expires_at: datetime) -> str:
    """Trusts the CAs for this grant's certificates only, in place of the grant's earlier lines."""
    if not cas or not all(_KEY.fullmatch(ca.bare) for ca in cas):
        raise ValueError("a node needs one or more well-formed CA keys")
    if expires_at.utcoffset() is None:
        raise ValueError("the expiry needs a time zone")
    options = f'{_OURS}$uid",expiry-time="$stamp"'.replace('"', '\\"')
    lines = "\n".join(f"{options} {ca.bare} ends=$ends" for ca in cas)
    return _script(uid, f'ends={int(expires_at.timestamp())}\n{_LOCAL_TIME}add="{lines}"\n')


def removal_script(uid: str) -> str:
    return _script(uid, "add=\n")


def failure_in(output: str) -> str | None:
    """Why a script failed, or None. Azure reports success either way, so we read its output."""
    lines = [line.strip() for line in output.splitlines()]
    if _DONE in lines:
        return None
    ours = [line.removeprefix(_FAILED) for line in lines if line.startswith(_FAILED)]
    framing = ("", "[stdout]", "[stderr]", "Enable succeeded:")
    said = ours or [line for line in lines if line not in framing]
    cause = said[-1] if said else "the script ended without a word"
    return "".join(c if c.isprintable() else " " for c in cause[:_LONGEST_CAUSE])


def _script(uid: str, settings: str) -> str:
    if not _UID.fullmatch(uid):
        raise ValueError("a grant's UID has only letters, digits and hyphens")
    return f"#!/bin/sh\n{_PRELUDE}{_AS_THE_ACCOUNT}{_PRELUDE}uid={uid}\n{settings}{_EDIT}SCRIPT\n"
