"""What `Arm` sends and how it reads the answers, against a scripted HTTPS server."""

import asyncio
import gc
import json
import time
import weakref
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from azure.core.credentials import AccessToken
from azure.core.rest import HttpRequest

from capz_bastion.clients.azure import operations
from capz_bastion.clients.azure.budget import Budget
from capz_bastion.clients.azure.client import Arm
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.errors import NotAttempted, translate_login_error
from capz_bastion.clients.azure.polling import PollTimer
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.errors import BastionError, Stale, Transient
from capz_bastion.model.capi import PUBLIC_CLOUD
from capz_bastion.sandbox.azure.tls import server_context

GROUP = "/subscriptions/one/resourceGroups/prod"
NETWORK = f"{GROUP}/providers/Microsoft.Network"
COMPUTE = f"{GROUP}/providers/Microsoft.Compute"
NSG = f"{NETWORK}/networkSecurityGroups/nsg"
VM = f"{COMPUTE}/virtualMachines/vm"
SCALE_SET = f"{COMPUTE}/virtualMachineScaleSets/pool"
NETWORK_API, COMPUTE_API = "api-version=2025-05-01", "api-version=2024-07-01"
WRITTEN = [
    NSG,
    f"{NSG}/securityRules/ssh",
    f"{NETWORK}/virtualNetworks/vnet/subnets/bastion",
    f"{NETWORK}/publicIPAddresses/ip",
    f"{NETWORK}/bastionHosts/host",
    f"{NETWORK}/networkInterfaces/nic",
]
ONLY_READ = ["virtualNetworks", "loadBalancers", "routeTables"]
LISTED = ["networkSecurityGroups", "publicIPAddresses", "bastionHosts"]
# A read-only field, a null, a timestamp and fields that no model has.
BODY = {"etag": "1", "new": None, "properties": {"since": "2026-01-01T00:00:00.1234567Z"}}


def error(status, code, **headers):
    return web.json_response({"error": {"code": code}}, status=status, headers=headers)


@asynccontextmanager
async def scripted_server(tls):
    """Answers with `answers` in order, and then with BODY."""
    server = SimpleNamespace(answers=[], requests=[])

    async def handle(request):
        seen = {"line": f"{request.method} {request.raw_path}", "headers": request.headers}
        server.requests.append(SimpleNamespace(**seen, body=await request.read()))
        answer = server.answers.pop(0) if server.answers else web.json_response(BODY)
        return await answer(request) if callable(answer) else answer

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    server.lines = lambda: [request.line for request in server.requests]
    yield server
    await runner.cleanup()


class Credential:
    logins = 0

    async def get_token(self, *scopes, **options):
        self.logins += 1
        return AccessToken("token", int(time.time()) + 3600)


@pytest.fixture
def tls(tmp_path):
    return server_context(tmp_path / "ca.pem")


@pytest.fixture
async def azure(tls, tmp_path):
    async with scripted_server(tls) as azure:
        endpoints, azure.counted = CloudUrls(azure.url, azure.url, tmp_path / "ca.pem"), []
        async with ArmPool(endpoints, count=lambda *call: azure.counted.append(call)) as azure.pool:
            azure.arm = Arm(Credential(), endpoints.cloud(PUBLIC_CLOUD), azure.pool, "the test")
            yield azure


@pytest.fixture(autouse=True)
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr("capz_bastion.clients.azure.client._backoff", lambda state: 0)


@pytest.fixture
def no_raw_requests(monkeypatch):
    monkeypatch.delattr(operations, "HttpRequest")


@pytest.mark.parametrize(
    ("resource_id", "query"),
    [
        *((resource_id, NETWORK_API) for resource_id in WRITTEN),
        *((f"{NETWORK}/{collection}/name", NETWORK_API) for collection in ONLY_READ),
        (f"{COMPUTE}/virtualMachines/vm", f"$expand=instanceView&{COMPUTE_API}"),
        (f"{SCALE_SET}/virtualMachines/0", COMPUTE_API),
    ],
)
async def test_a_known_type_is_read_through_the_sdk(azure, no_raw_requests, resource_id, query):
    assert await azure.arm.get(resource_id) == BODY
    assert azure.lines() == [f"GET {resource_id}?{query}"]


@pytest.mark.parametrize("resource_id", WRITTEN)
async def test_writes_go_through_the_sdk_unchanged(azure, no_raw_requests, resource_id):
    await azure.arm.put(resource_id, BODY, {"If-Match": "1"})
    await azure.arm.delete(resource_id)

    assert azure.lines() == [f"{verb} {resource_id}?{NETWORK_API}" for verb in ("PUT", "DELETE")]
    put = azure.requests[0]
    assert (put.body, put.headers["If-Match"]) == (json.dumps(BODY).encode(), "1")


@pytest.mark.parametrize(
    ("path", "extra", "query"),
    [
        *((f"{NETWORK}/{name}", "", NETWORK_API) for name in (*LISTED, *ONLY_READ)),
        *((f"/subscriptions/one/providers/Microsoft.Network/{n}", "", NETWORK_API) for n in LISTED),
        (f"{NETWORK}/networkInterfaces", "", NETWORK_API),
        (f"{COMPUTE}/virtualMachines", "", COMPUTE_API),
        (f"{SCALE_SET}/virtualMachines", "&$expand=all", f"$expand=all&{COMPUTE_API}"),
        (f"{SCALE_SET}/networkInterfaces", "", "api-version=2018-10-01"),
    ],
)
async def test_a_known_collection_is_paged_by_the_sdk(azure, no_raw_requests, path, extra, query):
    azure.answers += [
        web.json_response({"value": [BODY], "nextLink": f"{azure.url}/next"}),
        web.json_response({"value": [{"name": "last"}]}),
    ]
    assert await azure.arm.list(path, extra) == [BODY, {"name": "last"}]
    # The SDK spells one provider in lower case.
    assert [line.lower() for line in azure.lines()] == [f"get {path}?{query}".lower(), "get /next"]


@pytest.mark.parametrize(
    ("resource_id", "version"),
    [
        (GROUP, "2021-04-01"),
        (f"{NETWORK}/applicationGateways/gateway", "2025-05-01"),
        (f"{NETWORK}/networkInterfaces/nic/ipConfigurations/first", "2025-05-01"),
        (f"{COMPUTE}/disks/disk", "2024-07-01"),
        (f"{SCALE_SET}/virtualMachines/0/networkInterfaces/nic", "2018-10-01"),
    ],
)
async def test_any_other_type_is_sent_as_a_raw_request(azure, resource_id, version):
    assert await azure.arm.get(resource_id) == BODY
    await azure.arm.put(resource_id, BODY, {})
    await azure.arm.delete(resource_id)
    target = f"{resource_id}?api-version={version}"
    assert azure.lines() == [f"GET {target}", f"PUT {target}", f"DELETE {target}"]


@pytest.mark.parametrize(
    "path", [f"{NETWORK}/virtualNetworks", f"{GROUP}/providers/Microsoft.Authorization/permissions"]
)
async def test_a_throttled_page_is_retried_without_starting_over(azure, path):
    azure.answers += [
        web.json_response({"value": [{"name": "a"}], "nextLink": f"{azure.url}/next"}),
        error(429, "TooManyRequests"),
        web.json_response({"value": [{"name": "b"}]}),
    ]
    assert await azure.arm.list(path) == [{"name": "a"}, {"name": "b"}]
    assert azure.lines()[1:] == ["GET /next", "GET /next"]
    assert azure.counted == [("GET", 200, False), ("GET", 429, True), ("GET", 200, False)]


async def test_all_subscriptions_share_one_token(azure):
    for subscription in ("one", "two"):
        await azure.arm.get(NSG.replace("one", subscription))
    assert [line.split("/")[2] for line in azure.lines()] == ["one", "two"]
    assert azure.arm.credential.logins == 1


async def test_only_a_404_about_the_resource_means_that_it_is_absent(azure):
    azure.answers += [error(404, "NotFound"), error(404, "NotFound")]
    assert await azure.arm.get(NSG) is None
    await azure.arm.delete(NSG)
    azure.answers += [error(404, "SubscriptionNotFound"), error(404, "NotFound")]
    with pytest.raises(BastionError, match="SubscriptionNotFound"):
        await azure.arm.get(NSG)
    with pytest.raises(Stale, match="its parent is gone"):
        await azure.arm.put(NSG, BODY, {})


async def test_a_write_is_resent_only_if_azure_did_not_act_on_it(azure):
    azure.answers += [error(409, "AnotherOperationInProgress"), error(500, "InternalServerError")]
    with pytest.raises(Transient, match="InternalServerError"):
        await azure.arm.put(NSG, BODY, {})
    first, second = (request.headers["x-ms-client-request-id"] for request in azure.requests)
    assert first != second


@pytest.mark.parametrize(("status", "retry_after"), [(201, "0"), (201, "0.01"), (202, "0")])
async def test_a_write_waits_for_its_operation_despite_a_throttled_poll(azure, status, retry_after):
    headers = {"Azure-AsyncOperation": f"{azure.url}/status", "Retry-After": retry_after}
    azure.answers += [
        web.json_response({}, status=status, headers=headers),
        error(429, "TooManyRequests"),
        web.json_response({"status": "InProgress"}),
        web.json_response({"status": "Failed", "error": {"code": "DnsRecordInUse"}}),
    ]
    with pytest.raises(BastionError) as failed:
        await azure.arm.put(NSG, BODY, {})
    assert failed.value.reason == "DnsRecordInUse"
    assert azure.lines()[1:] == ["GET /status"] * 3


async def test_a_delete_without_a_status_url_polls_its_location(azure):
    accepted = {"status": 202, "headers": {"Location": f"{azure.url}/result"}}
    azure.answers += [web.Response(**accepted), web.Response(**accepted), web.Response(status=204)]
    await azure.arm.delete(NSG)
    assert azure.lines()[1:] == ["GET /result"] * 2


async def test_a_page_that_is_not_json_is_a_transient_error(azure):
    azure.answers += [web.Response(text="<html>", content_type="text/html") for _ in range(5)]
    for read in (azure.arm.get(NSG), azure.arm.list(f"{NETWORK}/virtualNetworks")):
        with pytest.raises(Transient) as failed:
            await read
        assert failed.value.reason == "AzureUnavailable"


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize(("verb", "arguments"), [("get", ()), ("put", (BODY, {})), ("delete", ())])
async def test_broken_json_is_a_transient_error(azure, status, verb, arguments):
    azure.answers += [web.json_response(text='{"cut', status=status) for _ in range(4)]
    with pytest.raises(Transient) as failed:
        await getattr(azure.arm, verb)(NSG, *arguments)
    assert failed.value.reason == "AzureUnavailable"


async def cut_short(request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    await response.write(b"{")
    request.transport.close()
    return response


@pytest.mark.parametrize(("verb", "arguments"), [("get", ()), ("put", (BODY, {})), ("delete", ())])
async def test_an_answer_that_is_cut_short_is_a_transient_error(azure, verb, arguments):
    azure.answers += [cut_short] * 4
    with pytest.raises(Transient, match="not completed") as failed:
        await getattr(azure.arm, verb)(NSG, *arguments)
    assert failed.value.reason == "AzureUnavailable"


async def test_a_page_whose_value_is_null_is_empty(azure):
    azure.answers += [
        web.json_response({"value": None, "nextLink": f"{azure.url}/next"}),
        web.json_response({"value": [{"name": "last"}], "nextLink": None}),
    ]
    assert await azure.arm.list(f"{NETWORK}/virtualNetworks") == [{"name": "last"}]


async def test_a_link_to_another_host_is_not_followed(azure, tls):
    async with scripted_server(tls) as other:
        azure.answers += [
            web.json_response({"value": [], "nextLink": other.url}),
            web.json_response({}, headers={"Azure-AsyncOperation": other.url}),
        ]
        for call in (azure.arm.list(f"{NETWORK}/virtualNetworks"), azure.arm.put(NSG, BODY, {})):
            with pytest.raises(BastionError, match="Azure pointed us to"):
                await call
        assert other.requests == []


async def test_losing_the_lease_stops_writes_but_not_reads(azure):
    def fence():
        raise Transient("LeaseLost", "another controller leads")

    azure.pool.fence = fence
    for write in (
        azure.arm.put(NSG, BODY, {}),
        azure.arm.delete(NSG),
        azure.arm.run_command(VM, "id"),
    ):
        with pytest.raises(Transient, match="another controller leads"):
            await write
    await azure.arm.get(NSG)
    assert azure.lines() == [f"GET {NSG}?{NETWORK_API}"]


async def test_a_command_goes_through_the_sdk_and_gives_its_output(
    azure, no_raw_requests, monkeypatch
):
    links = {"Azure-AsyncOperation": f"{azure.url}/status", "Location": f"{azure.url}/result"}

    async def accept(_):
        monkeypatch.setattr(operations, "HttpRequest", HttpRequest, raising=False)  # For polls.
        return web.Response(status=202, headers=links)

    azure.answers = [
        accept,
        web.json_response({"status": "InProgress"}),
        web.json_response({"status": "Succeeded"}),
        error(503, "ServiceUnavailable"),
        web.json_response({"value": [{"message": "out"}, {"message": "err"}]}),
    ]

    assert await azure.arm.run_command(VM, "id\n\nw") == "out\nerr"

    post = f"POST {VM}/runCommand?{COMPUTE_API}"
    assert azure.lines() == [post, *["GET /status"] * 2, *["GET /result"] * 2]
    sent = json.loads(azure.requests[0].body)
    assert sent == {"commandId": "RunShellScript", "script": ["id", "", "w"]}


@pytest.mark.parametrize(
    ("status", "code", "reason", "transient"),
    [
        (409, "Conflict", "AzureBusy", True),
        (500, "InternalError", "AzureUnavailable", True),
        (409, "OperationNotAllowed", "AzureRefused", False),
        (404, "ResourceNotFound", "AzureRefused", False),
    ],
)
async def test_a_refused_command_is_not_sent_again(azure, status, code, reason, transient):
    azure.answers = [error(status, code)]

    with pytest.raises(BastionError) as raised:
        await azure.arm.run_command(VM, "id")

    assert (raised.value.reason, isinstance(raised.value, Transient)) == (reason, transient)
    assert len(azure.requests) == 1


async def test_a_throttled_command_holds_back_other_writes(azure):
    azure.answers = [error(429, "TooManyRequests", **{"Retry-After": "60"})]

    for write in (azure.arm.run_command(VM, "id"), azure.arm.put(NSG, BODY, {})):
        with pytest.raises(Transient):
            await write

    assert len(azure.requests) == 1


async def scan(arm, query=""):
    return [page async for page in arm.scan(f"{COMPUTE}/virtualMachines", query)]


async def test_a_scan_yields_each_page_and_retries_only_the_one_that_failed(azure):
    azure.answers += [
        web.json_response({"value": [BODY], "nextLink": f"{azure.url}/next"}),
        error(429, "TooManyRequests"),
        web.json_response(text='{"cut'),
        web.json_response({"value": None, "nextLink": None}),
    ]
    assert await scan(azure.arm, "&statusOnly=true") == [[BODY], []]
    first = f"GET {COMPUTE}/virtualMachines?{COMPUTE_API}&statusOnly=true"
    assert azure.lines() == [first, *["GET /next"] * 3]
    assert azure.counted[1] == ("GET", 429, True)


async def test_a_response_is_freed_without_the_garbage_collector(azure, monkeypatch):
    responses, send = [], operations.SdkRequest.send

    async def remember(request):
        response = await send(request)
        responses.append(weakref.ref(response))
        return response

    monkeypatch.setattr(operations.SdkRequest, "send", remember)
    azure.answers.append(error(404, "NotFound"))
    gc.disable()
    try:
        assert (await azure.arm.get(NSG), await azure.arm.get(NSG)) == (None, BODY)
        await scan(azure.arm)
        await azure.arm.put(NSG, {}, {})
        assert [response() for response in responses] == [None] * 4
    finally:
        gc.enable()


async def test_a_scan_reports_a_refusal_and_follows_no_link_to_another_host(azure, tls):
    azure.answers.append(error(403, "AuthorizationFailed"))
    with pytest.raises(BastionError) as refused:
        await scan(azure.arm)
    assert refused.value.reason == "AuthorizationFailed"
    async with scripted_server(tls) as other:
        azure.answers.append(web.json_response({"value": [], "nextLink": other.url}))
        with pytest.raises(BastionError, match="Azure pointed us to"):
            await scan(azure.arm)
        assert other.requests == []


async def test_a_scan_reads_a_page_of_several_megabytes(azure):
    items = [{"name": f"{number:0100}"} for number in range(20_000)]
    azure.answers += [web.json_response(text="{" * (2 << 20)), web.json_response({"value": items})]
    assert await scan(azure.arm) == [items]


async def test_hanging_urgent_reads_do_not_hold_up_a_closing_one(azure):
    release = asyncio.Event()

    async def hang(request):
        await release.wait()
        return web.json_response(BODY)

    azure.answers += [hang] * 6
    urgent = azure.arm.with_priority(urgent=True)
    hanging = [asyncio.create_task(urgent.get(NSG)) for _ in range(8)]
    async with asyncio.timeout(20):
        while azure.answers:
            await asyncio.sleep(0.01)
        assert await azure.arm.with_priority(urgent=True, closing=True).get(NSG) == BODY
    assert not any(task.done() for task in hanging)
    release.set()
    await asyncio.gather(*hanging)


def accepted(azure, **headers):
    return web.json_response({}, headers={"Azure-AsyncOperation": f"{azure.url}/status", **headers})


class SpyTimer(PollTimer):
    """Notes what each first poll was timed by, and doesn't sleep."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def delay(self, kind, elapsed, hint, **options):
        self.asked.append((super().delay(kind, elapsed, hint, **options), options["prompt"]))
        return 0


@pytest.mark.parametrize(
    ("resource_id", "closing", "prompt"),
    [
        (WRITTEN[0], False, True),
        (WRITTEN[1], False, True),
        (WRITTEN[3], True, True),
        (WRITTEN[3], False, False),
    ],
)
async def test_closing_and_every_nsg_write_are_polled_promptly(azure, resource_id, closing, prompt):
    azure.pool.poll_timer = timer = SpyTimer()
    azure.answers += [
        accepted(azure, **{"Retry-After": "10"}),
        web.json_response({"status": "Succeeded"}),
    ]
    await azure.arm.with_priority(urgent=False, closing=closing).delete(resource_id)
    assert timer.asked == [(1, prompt)]


async def test_a_slow_subscription_teaches_nothing_about_another(azure):
    class SlowAzure(SpyTimer):
        def finished(self, kind, running, asked, seen):
            super().finished(kind, 100, 100, 100)

    azure.pool.poll_timer = timer = SlowAzure()
    for subscription in ("one", "ONE", "two"):
        azure.answers += [
            accepted(azure, **{"Retry-After": "10"}),
            web.json_response({"status": "Succeeded"}),
        ]
        await azure.arm.put(WRITTEN[3].replace("/one/", f"/{subscription}/"), BODY, {})
    assert [delay for delay, _ in timer.asked] == [1, 10, 1]


async def test_a_429_stops_closing_requests_too_even_those_waiting_for_a_connection(azure):
    everyone = asyncio.Barrier(6)

    async def throttle(request):
        await everyone.wait()
        return error(429, "TooManyRequests", **{"Retry-After": "60"})

    azure.answers += [throttle] * 6
    closing = azure.arm.with_priority(urgent=True, closing=True)
    results = await asyncio.gather(*(closing.get(NSG) for _ in range(9)), return_exceptions=True)
    assert [type(result) for result in results] == [NotAttempted] * 9
    assert len(azure.requests) == 6


@pytest.mark.parametrize(
    ("environment", "hourly"), [("AzureChinaCloud", True), (PUBLIC_CLOUD, False)]
)
async def test_only_azure_china_has_an_hourly_budget(azure, monkeypatch, environment, hourly):
    made = []

    def budget(allowance, **options):
        made.append(options)
        return Budget(allowance, **options)

    monkeypatch.setattr("capz_bastion.clients.azure.pool.Budget", budget)
    await Arm(Credential(), azure.pool.endpoints.cloud(environment), azure.pool, "test").get(NSG)
    assert made == [{"hourly": hourly}]


def test_a_managed_identity_that_is_not_on_the_node_is_not_retried():
    prefix = "ManagedIdentityCredential authentication unavailable"
    absent = f"{prefix}. The requested identity has not been assigned to this resource."
    refused = translate_login_error(absent, "identity a/b")
    assert refused.reason == "LoginFailed"
    assert not isinstance(refused, Transient)
    assert isinstance(translate_login_error(f"{prefix}, no response.", "identity a/b"), Transient)
