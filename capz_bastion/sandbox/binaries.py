"""Find the programs that a sandbox runs, fetching them from conda-forge on first use."""

import asyncio
import os
import platform
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

CHANNEL = "conda-forge"
PACKAGES = (
    "etcd ==3.4.16",
    "kubernetes-server ==1.34.3",
    "kubernetes-client ==1.34.3",
    "openssh ==10.5p1",
)
ASSETS = "KUBEBUILDER_ASSETS"
KUBERNETES = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
_BRING_YOUR_OWN = f"set {ASSETS} to a folder that holds {', '.join(KUBERNETES)}"


@dataclass(frozen=True)
class Binaries:
    directory: Path

    def path(self, program: str) -> Path:
        """Look in our folder and then on the PATH, since a user's own folder may lack some."""
        if found := shutil.which(program, path=self.directory) or shutil.which(program):
            return Path(found)
        raise BastionError(
            reason=Reason.BINARY_MISSING,
            cause=f"{program} is neither in {self.directory} nor on the PATH",
            fix=f"put {program} in one of them, or unset {ASSETS} to have it fetched",
        )


async def ensure_binaries() -> Binaries:
    """Return etcd, the Kubernetes programs and OpenSSH. Safe to call from many processes."""
    if assets := os.environ.get(ASSETS):
        binaries = Binaries(Path(assets).absolute())
        for program in KUBERNETES:
            binaries.path(program)
        return binaries

    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BastionError(
            reason=Reason.UNSUPPORTED_PLATFORM,
            cause=f"{CHANNEL} has no API server for {platform.system()} {platform.machine()}",
            fix=_BRING_YOUR_OWN,
        )

    return Binaries(await ensure_packages(_prefix(), PACKAGES))


async def ensure_packages(prefix: Path, packages: Sequence[str]) -> Path:
    """Make the prefix hold these packages, and return the folder of their programs."""
    receipt, wanted = prefix / "installed.txt", "\n".join(packages)

    def installed() -> bool:
        return receipt.exists() and receipt.read_text() == wanted

    if not installed():
        async with _locked(prefix):
            if not installed():
                await _fetch(prefix, packages)
                receipt.write_text(wanted)
    return prefix / "bin"


def _prefix() -> Path:
    if sys.prefix != sys.base_prefix:
        return Path(sys.prefix, "sandbox")
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "capz-bastion", "sandbox")


@asynccontextmanager
async def _locked(prefix: Path) -> AsyncIterator[None]:
    import fcntl  # Windows lacks it. Imported late, so that it gets UnsupportedPlatform.

    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "install.lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        yield


async def _fetch(prefix: Path, packages: Sequence[str]) -> None:
    try:
        import rattler
    except ImportError:
        raise BastionError(
            reason=Reason.SANDBOX_EXTRA_MISSING,
            cause="fetching the sandbox's programs needs py-rattler",
            fix=f"run `pip install 'capz-bastion[sandbox]'`, or {_BRING_YOUR_OWN}",
        ) from None

    print(f"Fetching {', '.join(packages)} from {CHANNEL} into {prefix}", file=sys.stderr)
    try:
        records = await rattler.solve(
            [CHANNEL], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        megabytes = sum(record.size or 0 for record in records) // 2**20
        print(f"Installing {len(records)} packages, {megabytes} MiB", file=sys.stderr)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no narrower base.
        raise BastionError(
            reason=Reason.DOWNLOAD_FAILED,
            cause=f"can't install the sandbox's programs from {CHANNEL}: {error}",
            fix=f"check the network and try again, or {_BRING_YOUR_OWN}",
        ) from error
