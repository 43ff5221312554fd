"""The program that plain ssh runs before a login, to fetch the certificate of the user's grant.

It fails if there is none, or if the management cluster doesn't answer. ssh then uses static keys.
It never prompts: ssh may be running for an editor or a script, where nobody would see that.
"""

import argparse
import asyncio
import os
import signal
import sys
from pathlib import Path

from capz_bastion.clients.kube.client import Kube
from capz_bastion.clients.kube.plugin import LOG_IN_AGAIN
from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.local_grants import LocalGrant, login_link, state_home
from capz_bastion.connect.needs import Need
from capz_bastion.connect.processes import run_until_signalled
from capz_bastion.connect.reuse import own_grants, usable_for
from capz_bastion.connect.routes import Logins
from capz_bastion.connect.ssh_config import CertificateLogin
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reasons import Reason
from capz_bastion.text import printable

TIMEOUT_SECONDS = 8
# In place of a machine's name, for a host that only forwards.
_ANY_HOP = "_hop"


def refreshing_logins(access: ClusterAccess, kube: Kube, kubeconfig: Path | None) -> Logins:
    """Logins that keep to today's kubeconfig and context, whatever the user switches to later."""
    owner = access.owner
    listed = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    usual = filter(Path.exists, [Path.home() / ".kube/config"])
    paths = [kubeconfig] if kubeconfig else [*map(Path, listed)] or [*usual]
    command = [
        *(sys.executable, "-P", "-m", "capz_bastion.connect.refresh"),
        f"--kubeconfig={os.pathsep.join(str(path.expanduser().absolute()) for path in paths)}",
        f"--context={kube.config.context_name}",
        f"--state={state_home()}",
        *(owner.namespace, owner.cluster),
    ]

    def login(machine: str | None, is_hop: bool) -> CertificateLogin:
        name = machine or _ANY_HOP
        refresh = [*command, name, *(["--hop"] if machine and is_hop else [])]
        return CertificateLogin(login_link(owner, name), refresh)

    return login


async def refresh(kube: Kube, owner: ClusterKey, name: str, *, is_hop: bool) -> bool:
    """Point the machine's link at the best grant, with its newest certificate."""
    machines = () if name == _ANY_HOP else (name,)
    # A grant that names the machine comes first, since only that opens a node without a key.
    need = Need(() if is_hop else machines, machines, uses_ca=True, run_command=True)
    for found in usable_for(await own_grants(kube, owner), need):
        found.local.save_certificate(found.grant.status.certificate)
        found.local.link_from(login_link(owner, name))
        return True
    return False


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--kubeconfig", "--context", "--state", "namespace", "cluster", "machine"):
        parser.add_argument(name)
    parser.add_argument("--hop", action="store_true")
    given = parser.parse_args(words)
    os.environ.update(KUBECONFIG=given.kubeconfig, XDG_STATE_HOME=given.state)
    owner = ClusterKey(given.namespace, given.cluster)

    async def run() -> int:
        async with Kube.connect(None, given.context, interactive=False) as kube:
            await _log_in(kube)
            signal.alarm(TIMEOUT_SECONDS)
            return 0 if await refresh(kube, owner, given.machine, is_hop=given.hop) else 1

    def give_up(*_: object) -> None:
        _say(f"the management cluster didn't answer within {TIMEOUT_SECONDS} seconds")
        os._exit(1)  # A plain exit would wait for a name lookup that hangs.

    if not LocalGrant.all_of(owner):
        return 1
    signal.signal(signal.SIGALRM, give_up)
    try:
        return run_until_signalled(run())
    except (BastionError, OSError) as error:
        _say(str(error))
        return 1
    finally:
        signal.alarm(0)


async def _log_in(kube: Kube) -> None:
    try:
        await asyncio.wait_for(kube.log_in(), TIMEOUT_SECONDS)
    except TimeoutError:
        cause = "the kubeconfig's login plugin didn't answer, and may be waiting for you"
        raise BastionError(Reason.KUBERNETES_LOGIN_FAILED, cause, LOG_IN_AGAIN) from None


def _say(why: str) -> None:
    print(printable(f"capz-bastion: no certificate, so trying static keys: {why}"), file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
