"""An on-demand bastion has hosts only while it is needed, and keeps all else meanwhile."""

import pytest

from capz_bastion.api import marks
from capz_bastion.api.grant import BastionGrant
from tests.support.keys import KEY, OTHER_KEY
from tests.support.memory.cluster import JUMP_NSG, azure_bastion, jump_vm, network_id
from tests.support.memory.people import ask, install_policy, message_of, status_of, with_access
from tests.support.objects import condition_of
from tests.support.site import HOME, IN_OFFICE, STRANGER

ON_DEMAND = {"onDemand": {"idleAfter": "30m"}}
each_kind = pytest.mark.parametrize(
    "spec",
    [
        pytest.param(jump_vm(**ON_DEMAND), id="jump VM"),
        pytest.param(jump_vm(replicas=2, **ON_DEMAND), id="two jump VMs"),
        pytest.param(jump_vm(publicIP={"enabled": False}, **ON_DEMAND), id="private"),
        pytest.param(jump_vm(subnet={"name": "node-subnet"}, **ON_DEMAND), id="borrowed subnet"),
        pytest.param(azure_bastion(**ON_DEMAND), id="Azure Bastion"),
    ],
)


def billed(cluster):
    """The bastion's VMs, disks, NICs and hosts."""
    kinds = ("virtualMachines", "disks", "networkInterfaces", "bastionHosts")
    return {name for kind in kinds for name in cluster.names(kind) if "bastion" in name}


def idle(cluster, spec):
    cluster.start(spec).wait(minutes=31)
    assert cluster.reason() == "Idle"
    return cluster


@each_kind
def test_a_new_one_starts_closes_public_ssh_and_sleeps(cluster, spec):
    cluster.start(spec)
    addresses, host_keys = cluster.names("publicIPAddresses"), cluster.endpoints("hostKey")
    assert billed(cluster) and cluster.reason() == "Ready"

    cluster.wait(minutes=31)

    assert not billed(cluster) and not cluster.our_names("Machine")
    assert (cluster.condition()["status"], cluster.reason()) == ("True", "Idle")
    assert cluster.names("publicIPAddresses") == addresses
    assert cluster.endpoints("hostKey") == host_keys
    assert cluster.admitted() == set() and cluster.reason("PublicSSHClosed") == "Closed"


@each_kind
def test_an_idle_one_writes_nothing(cluster, spec):
    idle(cluster, spec)
    before = len(cluster.writes()), len(cluster.kube.writes)

    cluster.restart_controller()
    result = cluster.wait(days=3)

    assert (len(cluster.writes()), len(cluster.kube.writes)) == before
    assert result.error is None


@each_kind
def test_a_grant_wakes_it_until_idle_after_its_end(cluster, spec):
    idle(cluster, spec).grant("g", HOME, hours=1)

    cluster.converge()
    assert cluster.grant_reason("g") == "InForce" and all(cluster.endpoints("ready"))
    cluster.wait(minutes=85)
    assert cluster.grant_reason("g") == "Expired" and billed(cluster)
    cluster.wait(minutes=6)
    assert not billed(cluster)


def test_it_wakes_with_the_same_address_and_host_key_on_a_new_vm(cluster):
    (before,) = cluster.start(jump_vm(**ON_DEMAND)).endpoints()
    cluster.wait(minutes=31)

    cluster.grant("g", HOME, hours=1)
    (after,) = cluster.converge().endpoints()

    assert after["machine"] != before["machine"]
    assert after | {"machine": ""} == before | {"machine": ""}
    assert cluster.admitted(JUMP_NSG) == {HOME, IN_OFFICE}


def test_the_deny_waits_for_a_host_that_works_and_for_no_allowed_source(cluster):
    release = cluster.start().hold_new_vms()
    cluster.apply(jump_vm(allowedCIDRs=None, onDemand={"idleAfter": "1s"})).settle()
    cluster.wait(minutes=1)
    assert cluster.reason() == "WaitingForHosts" and cluster.admitted()

    release()
    cluster.wait(minutes=5)

    assert cluster.admitted() == set()


def test_a_revoked_grant_counts_from_its_revocation(cluster):
    idle(cluster, jump_vm(**ON_DEMAND)).grant("g", HOME, hours=20)
    cluster.converge().delete("BastionGrant", "g")
    cluster.converge()

    cluster.wait(minutes=29)
    assert billed(cluster)
    cluster.wait(minutes=1)
    assert not billed(cluster)


@pytest.mark.parametrize(("minutes", "has_vm"), [(85, True), (91, False)])
def test_the_idle_time_runs_on_while_no_controller_does(cluster, minutes, has_vm):
    idle(cluster, jump_vm(**ON_DEMAND)).grant("g", HOME, hours=1)
    cluster.converge().restart_controller()

    cluster.wait(minutes=minutes)

    assert bool(billed(cluster)) == has_vm


@each_kind
@pytest.mark.parametrize("seconds", [0, 2, 12, 25])
def test_a_grant_that_comes_while_it_goes_to_sleep_is_in_force_only_on_a_host_that_stays(
    controller, spec, seconds
):
    cluster = controller.start(spec)
    controller.seconds_until(lambda: cluster.reason() == "GoingIdle")
    assert cluster.condition()["status"] == "True"
    cluster.loop.advance(seconds)

    cluster.grant("g", HOME, hours=1)
    controller.seconds_until(lambda: cluster.grant_reason("g") == "InForce")

    serving, deletions = billed(cluster), len(cluster.azure.writes)
    cluster.loop.advance(600)
    assert serving <= billed(cluster) and all(cluster.endpoints("ready"))
    later = cluster.azure.writes[deletions:]
    assert [w.name for w in later if w.method == "DELETE" and w.name in serving] == []


@each_kind
def test_the_controller_puts_it_to_sleep_without_an_event(controller, spec):
    cluster = controller.start(spec, sweep=None)
    assert 1700 < controller.seconds_until(lambda: cluster.reason() == "Idle") < 1900
    assert not billed(cluster)


@pytest.mark.parametrize("annotation", [None, "damaged"])
def test_losing_the_idle_time_only_wakes_it_once(cluster, annotation):
    idle(cluster, jump_vm(**ON_DEMAND)).annotate("Bastion", {marks.USAGE: annotation})

    assert billed(cluster.converge())
    cluster.wait(minutes=31)
    assert cluster.reason() == "Idle"


def test_an_edit_is_tried_on_a_vm_and_one_that_never_boots_is_not_called_idle(cluster):
    release = idle(cluster, jump_vm(**ON_DEMAND)).hold_new_vms()

    cluster.apply(jump_vm(vmSize="Standard_D2s_v5", **ON_DEMAND)).settle()
    cluster.wait(minutes=1)
    assert cluster.reason() == "WaitingForHosts"

    release()
    cluster.wait(minutes=5)
    assert cluster.reason() == "Idle" and not billed(cluster)


def test_an_edit_of_the_sources_wakes_nothing(cluster):
    idle(cluster, jump_vm(**ON_DEMAND)).azure.writes.clear()

    cluster.converge(jump_vm(allowedCIDRs=[HOME], **ON_DEMAND))

    assert {write.id.split("/")[7] for write in cluster.azure.writes} == {"networkSecurityGroups"}


def test_a_key_that_is_dropped_while_it_sleeps_is_not_on_the_vm_that_wakes(cluster):
    (both,) = idle(cluster, jump_vm(sshPublicKeys=[KEY, OTHER_KEY], **ON_DEMAND)).endpoints()
    cluster.apply(jump_vm(**ON_DEMAND)).grant("g", HOME, hours=1)

    (one,) = cluster.converge().endpoints()

    assert (len(both["keyFingerprints"]), len(one["keyFingerprints"])) == (2, 1)


def test_turning_it_on_and_off_replaces_no_vm(cluster):
    before = cluster.start(jump_vm()).endpoints()

    assert cluster.converge(jump_vm(**ON_DEMAND)).endpoints() == before
    cluster.converge(jump_vm()).wait(hours=1)

    assert cluster.endpoints() == before
    assert marks.USAGE not in cluster.get("Bastion")["metadata"]["annotations"]


def test_a_grant_wakes_it_even_if_its_spec_can_no_longer_be_built(cluster):
    files = [{"path": "/etc/motd", "contentFrom": {"secret": {"name": "motd", "key": "text"}}}]
    cluster.start().create("Secret", "motd", stringData={"text": "hello"})
    cluster.converge(jump_vm(cloudInit={"files": files}, **ON_DEMAND)).wait(minutes=31)
    cluster.delete("Secret", "motd")

    cluster.grant("g", HOME, minutes=10)
    cluster.settle()
    assert (cluster.reason(), cluster.grant_reason("g")) == ("NotFound", "InForce")
    cluster.wait(hours=1)
    assert not billed(cluster)


@pytest.mark.parametrize("fields", [{"approvedBy": None}, {"reason": None, "approvedBy": "bob"}])
def test_a_grant_that_is_refused_wakes_nothing(cluster, fields):
    spec = with_access(jump_vm(**ON_DEMAND), requireApproval=True, requireReason=True)
    ask(install_policy(idle(cluster, spec)), **fields)

    cluster.settle()

    assert cluster.grant_reason("g") in ("AwaitingApproval", "DeniedByPolicy")
    assert not billed(cluster)


def test_a_suspended_one_stays_down_for_a_grant(cluster):
    idle(cluster, jump_vm(**ON_DEMAND)).annotate("Bastion", {marks.SUSPENDED: "true"})
    cluster.grant("g", HOME, hours=1)

    cluster.settle()

    assert not billed(cluster)
    assert (cluster.reason(), cluster.grant_reason("g")) == ("Suspended", "NoReadyEndpoint")


def test_a_grant_without_source_or_key_only_wakes_it(cluster):
    ask(idle(cluster, jump_vm(**ON_DEMAND)), cidrs=None, publicKey=None, wakeOnly=True)

    assert cluster.converge().grant_reason("g") == "InForce"
    assert cluster.admitted(JUMP_NSG) == {IN_OFFICE}
    assert cluster.converge(jump_vm()).grant_reason("g") == "DeniedByPolicy"


def test_a_waking_grant_says_what_keeps_failing(cluster):
    idle(cluster, azure_bastion(**ON_DEMAND))
    cluster.azure.fault("bastionHosts", method="PUT", status=403, code="RequestDisallowedByPolicy")

    cluster.grant("g", HOME, hours=1)
    cluster.settle()

    assert cluster.grant_reason("g") == "Waking" and "olicy" in message_of(cluster)


@pytest.mark.parametrize(("wait", "longest"), [(10, 30), (45, 50)])
def test_max_duration_counts_from_the_end_of_a_wait_of_up_to_half_an_hour(cluster, wait, longest):
    idle(cluster, with_access(jump_vm(**ON_DEMAND), maxDuration="20m"))
    began = cluster.loop.time()
    cluster.api.refuses = "PUT .*/machinedeployments/"
    cluster.grant("g", HOME, minutes=20)
    cluster.settle()
    assert cluster.grant_reason("g") == "Waking" and status_of(cluster)["startsAt"]

    def end_after(minutes):
        cluster.extend("g", seconds=minutes * 60 - (cluster.loop.time() - began))
        cluster.settle()
        return cluster.grant_reason("g")

    assert end_after(longest) == "Waking"
    cluster.loop.advance(wait * 60)
    cluster.api.refuses = None
    cluster.settle()
    assert end_after(longest) == "InForce"
    assert end_after(longest + 4) == "DeniedByPolicy"


def test_a_grant_on_a_bastion_that_is_awake_gets_no_more_than_max_duration(cluster):
    cluster.start(with_access(jump_vm(**ON_DEMAND), maxDuration="20m")).grant("g", HOME, minutes=20)
    cluster.converge().extend("g", minutes=25)

    assert cluster.converge().grant_reason("g") == "DeniedByPolicy"


def test_a_grant_in_use_gains_no_time_from_the_replacement_of_its_vm(cluster):
    cluster.start(with_access(jump_vm(**ON_DEMAND), maxDuration="20m")).grant("g", HOME, minutes=20)
    cluster.converge().hold_new_vms()
    cluster.annotate("Bastion", {marks.RESTART: cluster.our_names("Machine")[0]})
    cluster.settle()
    assert cluster.grant_reason("g") == "Waking"

    cluster.extend("g", minutes=25)
    cluster.settle()

    assert cluster.grant_reason("g") == "DeniedByPolicy"


def test_the_wait_ends_with_a_ready_host_also_for_a_grant_that_is_partly_blocked(cluster):
    idle(cluster, with_access(jump_vm(**ON_DEMAND), maxDuration="10m"))
    cluster.add_rule("theirs", 100, JUMP_NSG, access="Deny", sourceAddressPrefix=STRANGER)
    ask(cluster, minutes=10, cidrs=[HOME, STRANGER], publicKey=None)
    assert cluster.converge().grant_reason("g") == "Blocked"

    cluster.extend("g", minutes=15)

    assert cluster.converge().grant_reason("g") == "DeniedByPolicy"


@pytest.mark.parametrize(("path", "status"), [("virtualNetworks", 503), ("publicIPAddresses", 429)])
@pytest.mark.parametrize("passes_before", [0, 2])
def test_a_read_that_fails_leaves_a_grant_worth_waiting_for(cluster, path, status, passes_before):
    release = idle(cluster, jump_vm(**ON_DEMAND)).hold_new_vms()
    cluster.grant("g", HOME, hours=1)
    for _ in range(passes_before):
        cluster.settle()
    lift = cluster.azure.fault(path, method="GET", status=status)

    cluster.reconcile()
    grant = BastionGrant(cluster.get("BastionGrant", "g"))
    assert grant.status.starts_at > grant.created_at
    assert cluster.grant_reason("g") == ("Waking" if passes_before else "Opening")

    lift()
    release()
    assert cluster.converge().grant_reason("g") == "InForce"


def test_a_new_sku_is_tried_while_it_is_idle(cluster):
    idle(cluster, azure_bastion(sku="Basic", **ON_DEMAND)).azure.writes.clear()

    cluster.converge(azure_bastion(sku="Standard", **ON_DEMAND))

    assert [w.method for w in cluster.writes() if "bastionHosts" in w.id] == ["PUT", "DELETE"]


def test_a_host_that_someone_else_built_is_never_put_to_sleep(cluster):
    host_id = network_id("bastionHosts/demo-azure-bastion")
    cluster.start(azure_bastion()).azure.put(host_id, cluster.azure.get(host_id) | {"tags": {}})

    cluster.apply(azure_bastion(name="demo-azure-bastion", **ON_DEMAND)).wait(hours=2)

    assert cluster.reason() == "NotOwned" and "onDemand" in cluster.condition()["message"]
    assert cluster.azure.get(host_id)


@each_kind
def test_removing_an_idle_one_leaves_nothing(cluster, spec):
    before = cluster.start().azure.snapshot()
    cluster.converge(spec).wait(minutes=31)

    cluster.remove()

    assert cluster.azure.snapshot() == before and cluster.our_objects() == []


def test_sleeping_and_waking_are_normal_events(cluster):
    idle(cluster, jump_vm(**ON_DEMAND)).grant("g", HOME, hours=1)
    cluster.converge()

    types = {event["reason"]: event["type"] for event in cluster.api.list("Event")}
    assert (types["Idle"], types["Waking"]) == ("Normal", "Normal")
    assert condition_of(cluster.get("Bastion", "demo"), "UpToDate")["status"] == "True"
