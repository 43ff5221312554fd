"""The habits of the action Run Command."""

import asyncio

import pytest

from tests.unit.sandbox.azure import support as a

RUN = f"{a.VM}/runCommand"
BODY = {"commandId": "RunShellScript", "script": ["one", "two"]}


async def echo(script):
    return script


@pytest.fixture(autouse=True)
async def vm(arm):
    await arm.create(a.VNET, a.vnet(subnets=[a.subnet() | {"name": "nodes"}]))
    await arm.create(a.NIC, a.nic())
    await arm.create(a.VM, a.machine())


async def test_the_sdk_gets_the_last_4_kb_of_the_output(fake, compute):
    fake.attach_machine(a.VM.upper(), echo)
    body = BODY | {"script": ["lost", "x" * 4092, "end"]}

    result = await (await compute.virtual_machines.begin_run_command("prod", "vm", body)).result()

    (status,) = result.value
    assert status.message == f"Enable succeeded: \n[stdout]\n{'x' * 4092}\nend\n[stderr]\n"


async def test_a_vm_runs_one_command_at_a_time(fake, arm):
    released = asyncio.Event()

    async def slow(_):
        await released.wait()
        return ""

    fake.attach_machine(a.VM, slow)
    first = await arm.send("POST", RUN, BODY)

    assert (await arm.send("POST", RUN, BODY)).refusal == (409, "Conflict")
    assert (await arm.send("GET", first.headers["Location"])).status == 202
    released.set()
    assert (await arm.outcome(first))["status"] == "Succeeded"
    assert (await arm.send("POST", RUN, BODY)).status == 202


async def test_without_a_machine_the_agent_never_answers(arm):
    report = await arm.outcome(await arm.send("POST", RUN, BODY))

    assert report["status"] == "Failed"
    assert report["error"]["code"] == "VMAgentStatusCommunicationError"


async def test_a_machine_that_breaks_fails_the_operation(fake, arm):
    async def broken(_):
        raise OSError("no namespaces")

    fake.attach_machine(a.VM, broken)

    report = await arm.outcome(await arm.send("POST", RUN, BODY))

    assert "no namespaces" in report["error"]["message"]


async def test_it_needs_a_running_vm_that_allows_extensions(fake, arm):
    fake.attach_machine(a.VM, echo)
    await arm.configure(operationSeconds={"runCommand": 1})
    accepted = await arm.send("POST", RUN, BODY)

    await arm.ok("POST", f"{a.VM}/deallocate")
    assert (await arm.outcome(accepted))["error"]["code"] == "OperationPreempted"
    assert (await arm.send("POST", RUN, BODY)).refusal == (409, "OperationNotAllowed")

    await arm.ok("POST", f"{a.VM}/start")
    await arm.create(a.VM, a.machine(allowExtensionOperations=False))
    assert (await arm.send("POST", RUN, BODY)).refusal == (409, "OperationNotAllowed")


async def test_it_needs_its_own_right(arm):
    vms = "Microsoft.Compute/virtualMachines"
    writer = await arm.sign_in("writer", actions=[f"{vms}/read", f"{vms}/write"])
    runner = await arm.sign_in("runner", actions=[f"{vms}/runCommand/action"])

    assert (await arm.send("POST", RUN, BODY, token=writer)).refusal == (403, "AuthorizationFailed")
    assert (await arm.send("POST", RUN, BODY, token=runner)).status == 202
