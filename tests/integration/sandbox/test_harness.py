"""The sandbox as a whole: its Kubernetes, its files, and its end."""

import asyncio
import json
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from capz_bastion.errors import BastionError
from capz_bastion.sandbox.harness import Sandbox
from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER, SECRET, Kind
from capz_bastion.sandbox.standin.objects import add_owner, dig
from tests.integration.sandbox.support import Tenant, eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.asyncio(loop_scope="session")]


async def kubectl(program, kubeconfig, *arguments):
    process = await asyncio.create_subprocess_exec(
        *(program, f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig}.cache", *arguments),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    return (await process.communicate())[0].decode()


async def test_a_service_account_has_only_the_rights_it_was_given(sandbox, tenant):
    account = Kind("v1", "ServiceAccount").manifest({"namespace": tenant.namespace, "name": "app"})
    await tenant.create([account])

    kubeconfig = await sandbox.kubeconfig_for(tenant.namespace, "app")

    answer = await kubectl(sandbox.kubectl, kubeconfig, "get", "secrets")
    assert f'"system:serviceaccount:{tenant.namespace}:app" cannot list' in answer


async def test_a_person_has_the_name_and_groups_of_their_own_token(sandbox):
    async def seen_as(kubeconfig):
        answer = await kubectl(sandbox.kubectl, kubeconfig, "auth", "whoami", "-ojson")
        user = json.loads(answer)["status"]["userInfo"]
        return user["username"], user["groups"]

    name = 'oidc:Zoë "Z", ../x'
    member = await sandbox.kubeconfig_for_user(name, ["on-call"])
    leaver = await sandbox.kubeconfig_for_user(name)

    assert await seen_as(member) == (name, ["on-call", "system:authenticated"])
    assert await seen_as(leaver) == (name, ["system:authenticated"])
    assert "Forbidden" in await kubectl(sandbox.kubectl, member, "get", "secrets")
    unknown = await kubectl(sandbox.kubectl, member, "--token=unknown", "get", "--raw=/api")
    assert "Unauthorized" in unknown


async def test_garbage_is_collected(tenant):
    owner = await tenant.kube.create(tenant.manifests()[2])
    secret = SECRET.manifest({"namespace": tenant.namespace, "name": "owned"})
    add_owner(secret, owner)
    await tenant.create([secret])

    await tenant.kube.delete(owner)

    await tenant.gone(SECRET, "owned")
    assert await tenant.all(SECRET) == []


async def test_a_second_sandbox_is_refused_the_same_directory(sandbox):
    with pytest.raises(BastionError, match="already running"):
        await Sandbox(sandbox.directory, controller=False).__aenter__()

    assert (sandbox.directory / "sandbox.json").exists()


async def test_v1beta1_on_the_small_crds_through_a_restart_and_an_upgrade(sandbox, tmp_path):
    old = Sandbox(tmp_path, capi_version="v1beta1", controller=False, azure=sandbox.azure)
    async with old, Tenant(old) as tenant:
        await tenant.converge(tenant.manifests(bastion={"azureMachine": {"replicas": 2}}))
        assert (await tenant.get(tenant.kinds.cluster))["status"]["infrastructureReady"]
        defaulted = await tenant.get(AZURE_CLUSTER)
        assert defaulted["spec"]["bastionSpec"]["azureMachine"]["replicas"] == 2

        await old.restart_api_server()
        await tenant.add_jump_host()
        await tenant.jump_host()

        await old.install_stock_crds()

        async def pruned():
            return dig(await tenant.get(AZURE_CLUSTER), "spec", "bastionSpec") == {}

        await eventually(pruned)

    assert await tenant.fake("resources"), "the shared Azure must still be running"


async def test_up_says_where_everything_is_and_stops_on_sigterm(tmp_path):
    up = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from capz_bastion.cli.sandbox import app; app()"),
        *("up", "--no-controller", "--dir", tmp_path),
    )

    async def announced():
        assert up.returncode is None
        return (tmp_path / "sandbox.json").exists()

    try:
        await eventually(announced, seconds=120)
        facts = json.loads((tmp_path / "sandbox.json").read_text())
        identities = await kubectl(
            facts["kubectl"], facts["kubeconfig"], "get", "azureclusteridentities,bastions"
        )
    finally:
        up.send_signal(signal.SIGTERM)
        status = await up.wait()

    assert status == 0
    assert "sandbox" in identities
    assert set(facts) >= {"armEndpoint", "caFile", "token", "subscriptionID"}
    assert f"export KUBECONFIG={facts['kubeconfig']}\n" in (tmp_path / "env").read_text()
    assert not (tmp_path / "sandbox.json").exists()
    server = yaml.safe_load((tmp_path / "kubeconfig").read_text())["clusters"][0]["cluster"][
        "server"
    ]
    socket.create_server(("127.0.0.1", urlsplit(server).port)).close()  # The port is free again.
