"""Running a node's script so that it can change one folder and nothing else.

The script sees a root of its own: the system's programs, read-only, and that folder as the home
of `capi`, with `/etc/ssh` and `/etc/localtime` inside it. It has no network and no capability, and
sees no other process. Its namespace has a single user ID, so `capi` is another name for root.
"""

import asyncio
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_UNSHARE = ("unshare", "--map-root-user", "--mount")
_STARTED = b"confined\n"
_SECONDS = 60

# Nothing here follows a path inside the folder, where an earlier script may have left links.
_ENTER = """\
set -eu
root=$1 folder=$2 name=$3 python=$4
"$python" -ISc 'import socket, sys; socket.sethostname(sys.argv[1])' "$name"
mount -t tmpfs -o size=16m,mode=755 tmpfs "$root"
cd "$root"
mkdir -p dev etc home/capi tmp
read_only() { mount --bind "$1" "$root$1"; mount -o remount,bind,ro "$root$1"; }
for path in /usr /bin /sbin /lib /lib64 /etc/alternatives; do
  if [ -L $path ]; then cp -P $path ".$path"
  elif [ -d $path ]; then mkdir ".$path"; read_only $path
  fi
done
touch dev/null
read_only /dev/null
mount --bind "$folder" "$root/home/capi"
ln -s /home/capi/etc/ssh /home/capi/etc/localtime etc
printf '%s\\n' root:*:0:0::/:/bin/sh capi:*:0:0::/home/capi:/bin/sh > etc/passwd
echo 'root:*:0:' > etc/group
cat > script
exec chroot . setpriv --bounding-set=-all --inh-caps=-all --no-new-privs \\
  env -i PATH="$PATH" /bin/sh -c 'echo confined; exec /bin/sh /script'
"""


@cache
def has_namespaces() -> bool:
    """Whether this user may mount in a namespace of their own."""
    probe = [*_UNSHARE, "mount", "--bind", "/etc/passwd", "/etc/passwd"]
    try:
        return subprocess.run(probe, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def no_namespaces(purpose: str, said: str = "") -> BastionError:
    cause = f"{purpose} needs user and mount namespaces{f': {said}' if said else ''}"
    return BastionError(Reason.SANDBOX_FAILED, cause, "allow them, and install util-linux")


async def run_confined(folder: Path, hostname: str, script: str) -> str:
    """What the script printed, on both streams, whether or not it succeeded."""
    if not has_namespaces():
        raise no_namespaces("a node's script")
    with tempfile.TemporaryDirectory(prefix="capz-bastion-root-") as root:
        process = await asyncio.create_subprocess_exec(
            *(*_UNSHARE, "--net", "--ipc", "--uts", "--pid", "--fork", "--kill-child"),
            *("/bin/sh", "-c", _ENTER, "sh", root, folder, hostname, sys.executable),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": _PATH},
            start_new_session=True,
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(script.encode()), _SECONDS)
        except TimeoutError:
            cause = f"a script on {hostname} ran for over {_SECONDS} s"
            raise BastionError(Reason.SANDBOX_FAILED, cause) from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    said, started, printed = output.partition(_STARTED)
    if not started:
        raise no_namespaces("a node's script", said.decode(errors="replace").strip())
    return printed.decode(errors="replace")
