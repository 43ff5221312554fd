"""Filling the archive: objects first, then logs over SSH, then boot logs where those failed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager

from capz_bastion.collect import node
from capz_bastion.collect.archive import MOST_BYTES, Archive
from capz_bastion.collect.objects import add_objects
from capz_bastion.connect.boot_log import read_boot_log
from capz_bastion.connect.entry import Entry
from capz_bastion.connect.fan_out import on_each
from capz_bastion.connect.link import Link
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reader import LiveReader

Enter = Callable[[Sequence[Target]], AbstractAsyncContextManager[Entry]]

_BOOT_LOG_FILE = "boot.log"


async def gather(
    archive: Archive,
    reader: LiveReader,
    owner: ClusterKey,
    targets: Sequence[Target],
    enter: Enter,
    seconds: float,
    parallel: int | None,
) -> BastionError | None:
    """Returns the error, if the way in couldn't be closed again. The archive is good even so."""
    for target in targets:
        await add_objects(archive, reader.kube, owner.namespace, target)
        if target.os == "windows":
            node.note_unreachable(archive, target, "it runs Windows, which has no such log")
    linux = [target for target in targets if target.os != "windows"]
    answered, unclosed = await _add_logs(archive, linux, enter, seconds, parallel)
    for target in targets:
        if target not in answered:
            await _add_boot_log(archive, reader, owner, target)
    return unclosed


async def _add_logs(
    archive: Archive, targets: Sequence[Target], enter: Enter, seconds: float, parallel: int | None
) -> tuple[set[Target], BastionError | None]:
    answered, has_entered = set[Target](), False

    async def add(target: Target, link: Link) -> None:
        if await node.add_logs(archive, target, link, seconds):
            answered.add(target)

    def fail(target: Target, error: BastionError) -> None:
        node.note_unreachable(archive, target, str(error))

    try:
        if targets:
            async with enter(targets) as entry:
                has_entered = True
                await on_each(entry, targets, add, fail, parallel)
    except BastionError as error:
        if has_entered:
            return answered, error
        for target in targets:
            fail(target, error)
    return answered, None


async def _add_boot_log(
    archive: Archive, reader: LiveReader, owner: ClusterKey, target: Target
) -> None:
    try:
        log = await read_boot_log(reader, owner, target, most_bytes=MOST_BYTES)
    except BastionError as error:
        archive.note_missing(target, _BOOT_LOG_FILE, str(error))
    else:
        await archive.add(target, _BOOT_LOG_FILE, log.decode(errors="replace"))
