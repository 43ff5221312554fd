"""The HTTP endpoints that the kubelet probes."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web

from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

Page = Callable[[], web.Response]


def probe(problem: Callable[[], str]) -> Page:
    """A page that answers 200 while `problem` returns no text, and 503 with the text otherwise."""

    def page() -> web.Response:
        found = problem()
        return web.Response(status=503 if found else 200, text=f"{found or 'ok'}\n")

    return page


@asynccontextmanager
async def serving(address: str | None, pages: Mapping[str, Page], flag: str) -> AsyncIterator[None]:
    """Serve the pages at `[HOST]:PORT`. Without an address, do nothing."""

    async def answer(request: web.BaseRequest) -> web.Response:
        return pages[request.path]() if request.path in pages else web.Response(status=404)

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        if address:
            host, _, port = address.rpartition(":")
            try:
                await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
            except (ValueError, OverflowError, OSError) as error:
                cause, fix = f"can't listen on {address}: {error}", "give a free [HOST]:PORT"
                raise BastionError(Reason.INVALID_VALUE, cause, fix, flag) from None
        yield
    finally:
        await runner.cleanup()
