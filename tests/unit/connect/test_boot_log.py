"""Reading a serial log through the real SDK, from the fake Azure."""

import logging
import traceback
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from capz_bastion.clients.azure import operations, page_blob
from capz_bastion.clients.azure.boot_diagnostics import serial_log_link
from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.clients.azure.pool import ArmPool
from capz_bastion.connect.boot_log import read_boot_log
from capz_bastion.connect.console_text import console_lines
from capz_bastion.connect.targets import Target
from capz_bastion.errors import BastionError
from capz_bastion.model.capi import AzureCluster, Cluster
from capz_bastion.model.cluster_key import ClusterKey
from capz_bastion.reconcile.reader import LiveReader
from tests.unit.sandbox.azure import support
from tests.unit.sandbox.azure.support import GROUP, NIC, SUBNET, SUBSCRIPTION, VM, VNET

OWNER = ClusterKey("team", "prod")
ENABLED = {"diagnosticsProfile": {"bootDiagnostics": {"enabled": True}}}
SCALE_SET = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/pool"
NODE = Target("node", "", machine="vm", resource_id=VM)
INSTANCE = Target("pool-0", "", role="pool", resource_id=f"{SCALE_SET}/virtualMachines/0")
NUMBERED = b"".join(b"line %07d\r\n" % number for number in range(50_000))


class OneCluster:
    async def get(self, kind, namespace, name):
        if kind.name == "Cluster":
            return Cluster({"spec": {"infrastructureRef": {"kind": "AzureCluster", "name": name}}})
        spec = {"subscriptionID": SUBSCRIPTION, "resourceGroup": "prod", "location": "eastus"}
        return AzureCluster({"metadata": {"name": "prod"}, "spec": spec})


async def create_vm(arm, vm_id=VM, profile=ENABLED):
    nic = f"{NIC}-{vm_id.rpartition('/')[2]}"
    await arm.create(nic, support.nic())
    network = {"networkProfile": {"networkInterfaces": [support.ref(nic)]}}
    await arm.create(vm_id, support.located(**support.machine()["properties"] | network | profile))


async def create_scale_set(arm, profile=ENABLED):
    body = support.located(virtualMachineProfile=profile) | {"sku": {"capacity": 1}}
    await arm.create(SCALE_SET, body)


@pytest.fixture
async def azure(tmp_path, monkeypatch):
    for name, value in {"TENANT_ID": "tenant", "CLIENT_ID": "me", "CLIENT_SECRET": "x"}.items():
        monkeypatch.setenv(f"AZURE_{name}", value)
    monkeypatch.setattr(page_blob, "_backoff", lambda state: 0)
    async with support.running_fake(tmp_path) as fake, support.admin_client(fake) as arm:
        await arm.create(VNET, support.vnet())
        await arm.create(SUBNET, support.subnet())
        await create_vm(arm)
        async with ArmPool(CloudUrls(fake.endpoint, fake.endpoint, fake.ca_file)) as pool:
            reader = LiveReader(OneCluster(), pool, use_cluster_identity=False)

            def read(target=NODE, most_bytes=1 << 20):
                return read_boot_log(reader, OWNER, target, most_bytes=most_bytes)

            yield SimpleNamespace(fake=fake, arm=arm, read=read, reader=reader)


async def refused(reading):
    with pytest.raises(BastionError) as raised:
        await reading
    assert "sig=" not in "".join(traceback.format_exception(raised.value))
    return raised.value


async def signed_link(azure):
    arm = await azure.reader.login(SimpleNamespace(azure_cluster=None))()
    return await serial_log_link(arm, VM)


async def test_vms_and_uniform_instances_are_read_through_the_sdk(azure, monkeypatch, caplog):
    monkeypatch.delattr(operations, "HttpRequest")
    caplog.set_level(logging.DEBUG)
    await create_scale_set(azure.arm)
    for target in (NODE, INSTANCE):
        azure.fake.set_boot_log(target.resource_id, log := f"\0I am {target.name}\r\n".encode())
        assert await azure.read(target) == log
    assert "boot log of vm" in caplog.text and "sig=" not in caplog.text


@pytest.mark.parametrize("blob_size", [0, len(NUMBERED) + 65536, 1 << 30])
@pytest.mark.parametrize(("most_bytes", "lines"), [(14, 1), (27, 1), (28, 2), (700_000, 50_000)])
async def test_the_end_comes_in_whole_lines_whatever_pads_it(azure, blob_size, most_bytes, lines):
    azure.fake.set_boot_log(VM, NUMBERED, blob_size=blob_size)
    assert await azure.read(most_bytes=most_bytes) == NUMBERED[-14 * lines :]
    reads = [r for r in await azure.arm.get("/_fake/requests") if "serialconsole" in r["path"]]
    assert {read["status"] for read in reads if read["method"] == "GET"} == {206}
    assert len(reads) < 20


async def test_the_limit_leaves_no_half_of_a_token(azure):
    azure.fake.set_boot_log(VM, b"kubeadm join --token abcdef.0123456789abcdef --v=5")
    assert await azure.read(most_bytes=24) == b"--v=5"


@pytest.mark.parametrize(
    ("machine", "system", "vm_name"),
    [
        ("prod-md-0-abcde-fghij", "linux", ""),
        ("prod-win-0-abcde-fghij", "windows", "prod-win-fghij"),
    ],
)
async def test_a_machine_without_a_provider_id_is_found_by_name(azure, machine, system, vm_name):
    target = Target("node", "", os=system, machine=machine)
    error = await refused(azure.read(target))
    assert error.reason == "NoBootLog"
    assert f"`kubectl describe azuremachine {machine} -n team`" in str(error)

    await create_vm(azure.arm, VM.removesuffix("vm") + (vm_name or machine))
    assert f"{vm_name or machine} login:".encode() in await azure.read(target)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (Target("ip-10-0-0-9", "10.0.0.9"), "`capz-bastion targets team/prod`"),
        (replace(NODE, resource_id=NIC), "is not that of a VM"),
    ],
)
async def test_a_target_that_is_no_vm_is_refused(azure, target, expected):
    error = await refused(azure.read(target))
    assert error.reason == "NoBootLog" and expected in str(error)


async def test_diagnostics_that_are_off_are_named_with_their_field(azure):
    await create_vm(azure.arm, profile={})
    await create_scale_set(azure.arm, profile={})
    of_vm, of_instance = await refused(azure.read()), await refused(azure.read(INSTANCE))
    assert (of_vm.reason, of_instance.reason) == ("NoBootLog", "NoBootLog")
    assert str(of_vm).startswith("spec.diagnostics.boot.storageAccountType: ")
    assert f"`az vm boot-diagnostics enable --ids {VM}`" in str(of_vm)
    assert str(of_instance).startswith("spec.template.diagnostics.boot.storageAccountType: ")


@pytest.mark.parametrize("blob_size", [0, 1 << 20])
async def test_a_missing_or_blank_blob_is_no_log_yet(azure, blob_size):
    azure.fake.set_boot_log(VM, b"", blob_size=blob_size)
    error = await refused(azure.read())
    assert error.reason == "NoBootLog" and "no serial log of node yet" in str(error)


@pytest.mark.parametrize(
    ("target", "kind"),
    [(NODE, "virtualMachines"), (INSTANCE, "virtualMachineScaleSets/virtualMachines")],
)
async def test_the_action_that_a_refusal_names_is_enough(azure, target, kind):
    action = f"Microsoft.Compute/{kind}/retrieveBootDiagnosticsData/action"
    await create_scale_set(azure.arm)
    await azure.arm.create("/_fake/principals/me", {"actions": ["*/read"]})
    error = await refused(azure.read(target))
    assert error.reason == "AuthorizationFailed" and action in str(error)

    await azure.arm.create("/_fake/principals/me", {"actions": [action]})
    assert b"login:" in await azure.read(target)


@pytest.mark.parametrize(("status", "reason"), [(403, "AzureRefused"), (503, "AzureUnavailable")])
async def test_storage_that_refuses_is_reported_without_the_link(azure, status, reason):
    await azure.arm.fault(path="serialconsole", status=status, times=None)
    error = await refused(azure.read())
    assert error.reason == reason and f"127.0.0.1 answered HTTP {status}" in str(error)


async def test_a_passing_fault_of_storage_is_retried(azure):
    await azure.arm.fault(path="serialconsole", method="GET", status=503, times=2)
    assert b"login:" in await azure.read()


async def test_the_link_must_be_https_with_a_trusted_certificate(azure):
    link, ca_file = await signed_link(azure), azure.fake.ca_file
    plain = await refused(page_blob.read_tail(link.replace("https", "http"), 100, ca_file))
    assert "not an https URL" in str(plain)
    assert "--azure-ca-file" in str(await refused(page_blob.read_tail(link, 100, None)))


async def test_the_blob_is_asked_for_through_the_proxy(azure, monkeypatch):
    link, asked = await signed_link(azure), []

    async def refuse(request):
        asked.append(request.method)
        return web.Response(status=407)

    proxy = web.ServerRunner(web.Server(refuse))
    await proxy.setup()
    await web.TCPSite(proxy, "127.0.0.1", 0).start()
    url = f"http://me:hunter2@127.0.0.1:{proxy.addresses[0][1]}"
    monkeypatch.setattr("capz_bastion.clients.proxies.proxy_for", lambda _: url)
    error = await refused(page_blob.read_tail(link, 100, azure.fake.ca_file))
    await proxy.cleanup()
    assert set(asked) == {"CONNECT"}
    assert "HTTPS_PROXY" in str(error) and "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"[\x1b[0;32m  OK  \x1b[0m] Up\r\r\n\r\n\tnext\r\n", ["[  OK  ] Up", "", "\tnext"]),
        (b"\x1b]0;title\x07a\x1b]52;c;AAAA\x1b\\b\x1bPunended\nc", ["ab", "c"]),
        (b"\x1bc\x1b(Ba\x08\x07\0b\xc2\x9b2J\xe2\x80\xaec\x1b", ["abc"]),
        (b"\r10%\r\x1b[K20%\n", ["10%", "20%"]),
        (b"caf\xc3\xa9 \x9b", ["caf\xe9 \ufffd"]),
    ],
)
def test_a_console_log_becomes_plain_lines(written, shown):
    assert console_lines(written) == shown
