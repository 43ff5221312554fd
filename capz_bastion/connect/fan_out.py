"""Logging in to many machines at once, through one connection to the bastion.

sshd drops logins beyond the tenth that is under way, and a hardware key wants a touch for each.
"""

import asyncio
import os
from asyncio.subprocess import DEVNULL
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from capz_bastion.connect.endpoints import ClusterAccess
from capz_bastion.connect.entry import Entry
from capz_bastion.connect.grant_states import Notify
from capz_bastion.connect.link import ONLY_OUR_COMMAND, Link
from capz_bastion.connect.needs import Need
from capz_bastion.connect.processes import cancel, running
from capz_bastion.connect.session import Session, SharedHop
from capz_bastion.connect.ssh_config import Preferences
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason
from capz_bastion.text import some_of

PARALLEL = 20
# Each login through Azure Bastion takes an az process of its own.
PARALLEL_WITH_AZ = 5
# A socket's path holds 104 bytes on macOS. Our folder and file, and ssh's suffix, take 35.
_LONGEST_FOLDER = 64


async def check_many(
    access: ClusterAccess, targets: Sequence[Target], preferences: Preferences, notify: Notify
) -> Need:
    """What the grant has to open. Raises, before there is one, if no target has a route."""
    routable, errors = [], []
    for target in targets:
        try:
            session = Session(access, target, preferences, notify)
            session.check_shell()
            await session.check_connection()
            routable.append(target)
        except BastionError as error:
            errors.append(error)
    if not routable:
        raise errors[0]
    need = Need.to_log_in_to_many(access, routable)
    left_out = [t.query for t in routable if t.role != "bastion" and t.name not in need.machines]
    if need.uses_ca and not need.targets:
        notify("A grant can't name these machines, so it would cover all nodes that trust the CA.")
    elif need.uses_ca and left_out:
        notify(f"The grant can't name {some_of(left_out)}, so only your own keys are tried there.")
    return need


async def on_each(
    entry: Entry,
    targets: Sequence[Target],
    work: Callable[[Target, Link], Awaitable[None]],
    failed: Callable[[Target, BastionError], None],
    parallel: int | None = None,
) -> None:
    """`failed` hears of each target that has no route."""
    usual = PARALLEL_WITH_AZ if entry.access.azure_bastion else PARALLEL
    slots, stack = asyncio.Semaphore(parallel or usual), AsyncExitStack()
    hop: asyncio.Future[SharedHop] | None = None

    async def visit(target: Target) -> None:
        nonlocal hop
        async with slots:
            try:
                session = entry.session(target)
                if session.needs_hop and hop is None:
                    hop = asyncio.ensure_future(stack.enter_async_context(_shared_hop(entry)))
                session.run_unattended(await hop if session.needs_hop and hop else None)
                async with session.link() as link:
                    await work(target, link)
            except BastionError as error:
                failed(target, error)

    async with stack:
        visits = [asyncio.ensure_future(visit(target)) for target in targets]
        try:
            await asyncio.gather(*visits)
        finally:
            await cancel([*visits, *([hop] if hop else [])])


@asynccontextmanager
async def _shared_hop(entry: Entry) -> AsyncIterator[SharedHop]:
    # The account that the user has named is the targets'.
    preferences = replace(entry.preferences, user=None)
    session = entry.prepare(Session(entry.access, None, preferences, entry.notify))
    parent = gettempdir() if len(os.fsencode(gettempdir())) <= _LONGEST_FOLDER else "/tmp"
    with TemporaryDirectory(prefix="capz-", dir=parent) as folder:
        socket = Path(folder, "hop")
        options = ("-N", "-S", str(socket), "-oControlMaster=yes", "-oControlPersist=no")
        async with (
            session.link() as link,
            running(link.ssh([*options, *ONLY_OUR_COMMAND]), stdin=DEVNULL) as ssh,
        ):
            # There is no timeout: it may be asking for a passphrase.
            while not socket.exists():
                if ssh.returncode is not None:
                    cause = f"ssh couldn't log in to {link.host.alias}"
                    fix = f"see above, or run {entry.access.doctor_hint()}"
                    raise BastionError(Reason.TUNNEL_FAILED, cause, fix)
                await asyncio.sleep(0.02)
            yield SharedHop(link.host.alias, socket)
