"""A route that answers, written down for OpenSSH: the commands that log in at its end."""

import re
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from capz_bastion.connect.processes import running
from capz_bastion.connect.ssh_config import SshHost
from capz_bastion.model.certificates import JUMP_USER

Renew = Callable[[], Awaitable[None]]

# Without these, a user's `Host *` could run something else, or take a local port for each login.
ONLY_OUR_COMMAND = ("-oRemoteCommand=none", "-oClearAllForwardings=yes")
# A probe offers no key and saves no host key, so it never prompts or uses a hardware token.
_PROBE_OPTIONS = (
    "-oBatchMode=yes",
    "-oPreferredAuthentications=none",
    "-oStrictHostKeyChecking=yes",
    "-oLogLevel=ERROR",
    *ONLY_OUR_COMMAND,
)
_SSHD_ANSWERED = re.compile(r"Permission denied \(|Host key verification failed")


async def nothing_to_renew() -> None:
    pass


@dataclass(frozen=True)
class Link:
    config: Path
    host: SshHost
    # Whether the user has named the account.
    has_user: bool = False
    # Await this before each login but the first, since a certificate lives only for minutes.
    renew: Renew = nothing_to_renew

    def ssh(self, options: Sequence[str], command: Sequence[str] = ()) -> list[str]:
        host, only_forwards = self.host, "-N" in options
        if only_forwards and host.login and host.has_jump_account and not self.has_user:
            options = [*options, "-l", JUMP_USER]
        return ["ssh", "-F", str(self.config), *options, "--", host.alias, *command]

    async def silence(self) -> str | None:
        """What ssh says if the host doesn't answer.

        A wrong host key counts as an answer, so that the login fails on it and the user sees that.
        """
        probe = self.ssh(_PROBE_OPTIONS, ["exit"])
        async with running(probe, detached=True, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as ssh:
            stderr = (await ssh.communicate())[1].decode(errors="replace").strip()
        return None if ssh.returncode == 0 or _SSHD_ANSWERED.search(stderr) else stderr
