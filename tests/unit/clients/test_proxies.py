"""Every client's requests take the same way to a proxy, and no error quotes its password."""

import aiohttp
import pytest

from capz_bastion.clients.proxies import ProxyRouter
from tests.support.proxy import Proxy, address_of

pytestmark = pytest.mark.asyncio

# The proxy has no route there, so it refuses with 403 once the login is right.
TARGET = "127.0.0.2:1"


@pytest.fixture
def failure_with(monkeypatch):
    async def failure(setting):
        monkeypatch.setenv("https_proxy", setting)
        monkeypatch.setenv("no_proxy", "")
        async with aiohttp.ClientSession(middlewares=[ProxyRouter()]) as session:
            with pytest.raises(aiohttp.ClientError) as raised:
                await session.get(f"https://{TARGET}/")
        return str(raised.value)

    return failure


@pytest.mark.parametrize(
    ("written", "login"),
    [
        ("http://", None),
        ("", None),
        ("me:hunter2@", "me:hunter2"),
        ("http://me:hunter2%40%2F@", "me:hunter2@/"),
        *((f"http://me:hunter2{odd}x@", f"me:hunter2{odd}x") for odd in (*"/#?@[", "://")),
    ],
)
async def test_a_login_reaches_the_proxy_and_no_error(failure_with, written, login):
    proxy = await Proxy({}, login).start()
    async with proxy.server:
        error = await failure_with(written + address_of(proxy.server))

    assert proxy.asked == {TARGET}
    assert error.startswith("403") and "hunter2" not in error


@pytest.mark.parametrize(
    "setting", ["http://me:hunter2", "http://me:hunter2@", "socks5://me:hunter2@127.0.0.1:1"]
)
async def test_a_setting_that_is_no_proxy_is_named_and_not_quoted(failure_with, setting):
    assert await failure_with(setting) == "HTTPS_PROXY is not a URL such as http://proxy:3128"
