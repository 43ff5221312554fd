"""The Azure role is enough for every strategy, and a missing action is named."""

from capz_bastion.install.azure_role import ACTIONS, RUN_COMMAND_ACTIONS
from capz_bastion.install.manifests import ON_CALL
from capz_bastion.sandbox.sshd import Sshd
from tests.support.lab import eventually
from tests.support.people import Person, wait_for_reason
from tests.support.site import IN_OFFICE, STRANGER, spec_for


def start_with_own_identity(site):
    """Returns its client ID, and a function that sets the actions of its role."""
    client = f"client-{site.namespace}"

    def allow(actions):
        role = {"actions": actions, "scopes": [f"/subscriptions/{site.subscription}"]}
        site.lab.fake("PUT", f"principals/{client}", role)

    login = {"type": "ServicePrincipal", "tenantID": "t", "clientID": client}
    secret = {"clientSecret": {"name": "login", "namespace": site.namespace}}
    site.create("Secret", "login", stringData={"clientSecret": "secret"})
    site.create("AzureClusterIdentity", "own", spec=login | secret | {"allowedNamespaces": {}})
    site.start(spec={"identityRef": {"name": "own"}})
    return client, allow


def test_run_command_needs_the_rights_that_are_given_on_request(site, tmp_path):
    lab, (_, allow) = site.lab, start_with_own_identity(site)
    allow(ACTIONS)
    site.converge(spec_for("controlPlaneNode") | {"access": {"nodeLogin": "RunCommand"}})
    (machine,) = site.all("Machine")
    server = Sshd.node(lab.sandbox.binaries, tmp_path, [])
    node = lab.run(server.__aenter__())
    try:
        vm = site.vm(machine["spec"]["infrastructureRef"]["name"])
        lab.sandbox.azure.attach_machine(vm, node.run_script)
        Person(site, "alice", ON_CALL).ask("g", targets=[machine["metadata"]["name"]])
        (ready,) = wait_for_reason(site, "g", "RunCommandFailed")["conditions"]
        assert "--run-command" in ready["message"]

        allow([*ACTIONS, *RUN_COMMAND_ACTIONS])
        wait_for_reason(site, "g", "InForce")
        assert "cert-authority" in node.authorized_keys.read_text()
        site.delete("BastionGrant", "g")
        eventually(lambda: "cert-authority" not in node.authorized_keys.read_text())
    finally:
        lab.run(server.__aexit__(None, None, None))


def test_every_strategy_and_removal_works_under_the_role(site):
    client, allow = start_with_own_identity(site)
    table = site.network("routeTables/egress")
    site.put(table, {"location": "eastus"})
    before = site.snapshot()

    # Either would do for writing rules, so the condition may name either.
    nsgs = "Microsoft.Network/networkSecurityGroups"
    dropped = {f"{nsgs}/write", f"{nsgs}/securityRules/write"}
    allow(sorted({*ACTIONS} - dropped))
    site.write(spec_for("controlPlaneNode"))
    message = site.condition(reason="AuthorizationFailed")["message"]
    assert any(action in message for action in dropped), message
    assert site.admits(STRANGER)

    allow(ACTIONS)
    site.quiet()
    earlier = len(site.requests())
    site.write(spec_for("controlPlaneNode", allowedCIDRs=[f"{IN_OFFICE}/32"]))
    site.ready()
    assert site.admits(IN_OFFICE) and not site.admits(STRANGER)
    for spec in (
        spec_for("azureMachine", subnet={"routeTable": {"name": "egress"}}),
        spec_for("azureBastion"),
    ):
        assert [site.converge(spec)["strategy"]] == list(spec)
    site.remove()

    assert site.snapshot() == before
    assert {request["caller"] for request in site.requests()} == {client}
    # Some reads may fail without stopping anything, so readiness alone doesn't show them.
    assert [request for request in site.requests()[earlier:] if request["status"] == 403] == []
