"""Each test causes faults, and checks that the doctor names each and that its command fixes it."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from capz_bastion.api import crds, marks
from capz_bastion.install import manifests
from capz_bastion.install.azure_role import ACTIONS
from capz_bastion.sandbox.examples import IDENTITY_REF, TENANT_ID
from capz_bastion.sandbox.standin.kinds import AZURE_CLUSTER_IDENTITY, Kind
from tests.integration.doctor.support import DoctorRunner
from tests.support.keys import KEY
from tests.support.site import HOME, IN_OFFICE, STRANGER, spec_for

WORKER = "demo-md-0"


@pytest.fixture
def doctor(site, tmp_path):
    return DoctorRunner(site, tmp_path)


def change(site, resource_id, edit):
    resource = site.azure(resource_id)
    edit(resource["properties"])
    site.put(resource["id"], resource)


def test_key_host_nsg_and_route_faults_of_a_jump_vm_are_found_and_fixed(site, doctor):
    site.start(workers=1, ssh_public_key=KEY)
    site.write_bastion_spec(spec_for("azureMachine"))
    (endpoint,) = site.ready()["endpoints"]
    site.condition("PublicSSHClosed", status="True")
    site.condition("UpToDate", status="True")
    site.quiet(0.3)
    nic = site.network(f"networkInterfaces/{endpoint['machine']}-nic")
    config = site.azure(nic)["properties"]["ipConfigurations"][0]["properties"]
    subnet = config["subnet"]["id"]
    nsg = site.azure(subnet)["properties"]["networkSecurityGroup"]["id"].rpartition("/")[2]
    (worker,) = (vm for vm in site.resources("virtualMachines") if WORKER in vm["name"])

    with doctor.agent():
        key = doctor.private_key(1, "it's mine")
        key.with_suffix(".pub").write_text(KEY)
        doctor.assert_fixes("key", "KeyNotLoaded", mentions="it's mine")

        before = len(site.writes()), site.versions()
        report = doctor.diagnose(WORKER)
        assert {check.mark for check in report.checks} == {"ok"}, report
        assert " ".join(dict.fromkeys(check.hop for check in report.checks)) == (
            "install controller identity conditions host public-ip nsg route "
            "target target-nsg target-route key"
        )
        assert (len(site.writes()), site.versions()) == before

        key.unlink()
        doctor.shell("ssh-add -D")
        doctor.private_key(2, "other")
        doctor.shell("ssh-add .ssh/other")
        doctor.assert_fixes("key", "KeyNotTrusted", mentions=endpoint["keyFingerprints"][0])
        doctor.assert_fails("key", "KeyNotTrusted", WORKER, mentions=worker["name"])
    (endpoint,) = site.ready()["endpoints"]
    site.condition("UpToDate", status="True")
    site.quiet(0.3)
    nic = site.network(f"networkInterfaces/{endpoint['machine']}-nic")

    site.post(f"{site.vm(endpoint['machine'])}/deallocate")
    doctor.assert_fixes("host", "VMStopped", mentions="deallocated")

    site.post(f"{worker['id']}/powerOff")
    doctor.assert_fixes("target", "VMStopped", WORKER, mentions=worker["name"])

    site.add_rule("lockdown", 100, nsg, access="Deny")
    doctor.assert_fixes("nsg", "DeniedByRule", mentions="lockdown")

    site.add_rule("no-egress", 200, nsg, access="Deny", direction="Outbound")
    doctor.assert_fixes("target-nsg", "DeniedByRule", WORKER, mentions="no-egress")

    site.add_rule("no-ssh", 300, "demo-node-nsg", access="Deny")
    doctor.assert_fixes("target-nsg", "DeniedByRule", WORKER, mentions="no-ssh")

    extra = site.put(site.network("networkSecurityGroups/on-nic"), {"location": "eastus"})
    change(site, nic, lambda p: p.update(networkSecurityGroup={"id": extra["id"]}))
    doctor.assert_fixes("nsg", "DeniedByRule", mentions="on-nic")
    change(site, nic, lambda p: p.pop("networkSecurityGroup"))

    table = site.put(site.network("routeTables/forced"), {"location": "eastus"})["id"]
    change(site, subnet, lambda p: p.update(routeTable={"id": table}))
    firewall = {"nextHopType": "VirtualAppliance", "nextHopIpAddress": "10.9.9.9"}
    site.put(f"{table}/routes/all", {"properties": {"addressPrefix": "0.0.0.0/0", **firewall}})
    doctor.assert_fixes("route", "ReturnPathBroken", WORKER, mentions="route all of forced")

    nowhere = {"addressPrefix": "10.1.0.0/16", "nextHopType": "None"}
    site.put(f"{table}/routes/hole", {"properties": nowhere})
    doctor.assert_fixes("target-route", "RouteDrops", WORKER, mentions="hole")
    change(site, subnet, lambda p: p.pop("routeTable"))

    site.destroy(site.rule_id(site.our_rules(nsg)["jump_allow"]["name"], nsg))
    doctor.assert_fixes("nsg", "RuleMissing")
    site.quiet(0.3)

    change(site, nic, lambda p: p["ipConfigurations"][0]["properties"].pop("publicIPAddress"))
    doctor.assert_fixes("public-ip", "AddressDetached", mentions=endpoint["address"])

    doctor.assert_fixes("nsg", "SourceNotAllowed", source=HOME, mentions=HOME)
    assert site.admits(HOME, nsg, to=config["privateIPAddress"])
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    doctor.assert_fails("controller", "ControllerDown", now=tomorrow, mentions="still in force")

    site.patch("Bastion", "demo", {"metadata": {"annotations": {marks.SUSPENDED: "true"}}})
    site.condition(reason="Suspended")
    doctor.assert_fixes("conditions", "Suspended")

    # The template's CRD, because resetting the other would strip every test's AzureCluster.
    kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    path = f"/apis/{kind.api_version}/customresourcedefinitions/{crds.AZURE_CLUSTER_TEMPLATE_CRD}"
    crd = site.lab.run(site.lab.kube.request("GET", path))
    for schema in crds.config_schemas(crd):
        del schema["properties"]["azureMachine"], schema["x-kubernetes-validations"]
    site.lab.run(site.lab.kube.request("PATCH", path, {"spec": crd["spec"]}))
    doctor.assert_fixes("install", "NotExtended", mentions=crds.AZURE_CLUSTER_TEMPLATE_CRD)


def test_identity_spec_and_sku_faults_are_found_and_fixed(site, doctor):
    lab, client = site.lab, str(uuid.uuid4())
    own = {"namespace": site.namespace, "name": "own"}
    site.create("Secret", "own", stringData={"clientSecret": "old"})
    spec = {"type": "ServicePrincipal", "tenantID": TENANT_ID, "clientID": client}
    spec |= {"clientSecret": own, "allowedNamespaces": {}}
    lab.run(lab.kube.create(AZURE_CLUSTER_IDENTITY.manifest(own, spec=spec)))
    site.start(spec={"identityRef": IDENTITY_REF | own})

    doctor.assert_fixes("conditions", "NoBastion")
    (endpoint,) = site.ready()["endpoints"]
    site.quiet(0.3)

    nic = site.network(f"networkInterfaces/{endpoint['machine']}-nic")
    change(
        site,
        nic,
        lambda p: p["ipConfigurations"][0]["properties"].pop("loadBalancerInboundNatRules"),
    )
    doctor.assert_fixes("public-ip", "AddressDetached")

    changes = {"spec": {"allowedNamespaces": {"list": ["elsewhere"]}}}
    lab.run(lab.kube.request("PATCH", AZURE_CLUSTER_IDENTITY.path(site.namespace, "own"), changes))
    doctor.assert_fixes("identity", "IdentityNotAllowed", mentions=site.namespace)

    (doctor.home / "clientSecret").write_text("new")
    lab.fake("PUT", f"principals/{client}", {"secret": "new"})
    doctor.assert_fixes("identity", "LoginFailed", mentions="AADSTS7000215")

    lacking = "Microsoft.Network/publicIPAddresses/join/action"
    lab.fake("PUT", f"principals/{client}", {"actions": sorted(set(ACTIONS) - {lacking})})
    doctor.assert_fixes("identity", "MissingAction", cluster=None, mentions=f"demo: {lacking}")
    lab.fake("PUT", f"principals/{client}", {})

    site.write(spec_for("controlPlaneNode", allowedCIDRs=["203.0.113.7/24"]))
    site.condition(reason="InvalidCIDR")
    doctor.env["KUBE_EDITOR"] = "perl -pi -e s/113.7/113.0/"
    doctor.assert_fixes("conditions", "InvalidCIDR", mentions="203.0.113.0/24")

    (host,) = site.converge(spec_for("azureBastion", sku="Basic", enableTunneling=False))[
        "endpoints"
    ]
    doctor.assert_fixes("sku", "PortalOnly", "demo-control-plane", mentions="Basic")
    site.ready()
    doctor.assert_fails("nsg", "SourceNotAllowed", source=STRANGER, mentions="port 443")
    site.quiet(0.3)

    # Once a host isn't ours, the fix goes to Azure and not to the spec.
    live = site.azure(host["resourceID"]) | {"tags": {}}
    live["properties"]["enableTunneling"] = False
    site.put(live["id"], live)
    doctor.assert_fixes("sku", "PortalOnly", mentions="tunneling off")


def test_rbac_and_controller_faults_of_a_namespaced_install_are_found_and_fixed(site, doctor):
    lab, at = site.lab, {"cluster": None}
    install = manifests.Install(namespace=site.namespace, watch_namespace=site.namespace)
    for manifest in manifests.permissions(install):
        if (manifest["kind"], manifest["metadata"]["name"]) == ("Role", manifests.NAME):
            manifest["rules"] = [r for r in manifest["rules"] if r["resources"] != ["events"]]
        lab.run(lab.kube.create(manifest))
    doctor.assert_fixes("install", "MissingPermission", mentions="may not: create events", **at)

    deployment = manifests.deployment(install)
    deployment["spec"]["replicas"] = 0
    lab.run(lab.kube.create(deployment))
    doctor.run_fix(
        doctor.assert_fails("controller", "ControllerDown", mentions="scaled to 0", **at)
    )
    # The sandbox starts no Pods.
    doctor.assert_fails("controller", "ControllerDown", mentions="no Pod that runs", **at)

    now = datetime.now(UTC)
    held = {"holderIdentity": "pod-1", "leaseDurationSeconds": 15}
    held["renewTime"] = now.isoformat(timespec="microseconds")
    named = {"namespace": site.namespace, "name": "capz-bastion-0a1b2c"}
    lab.run(lab.kube.create(Kind("coordination.k8s.io/v1", "Lease").manifest(named, spec=held)))
    assert "pod-1 holds the Lease" in [check.message for check in doctor.diagnose(**at).checks]
    later = now + timedelta(minutes=5)
    doctor.run_fix(
        doctor.assert_fails("controller", "ControllerDown", mentions="Lease", now=later, **at)
    )
    restarted = lab.kubectl("get", "deployment", "-n", site.namespace, "-o", "json").stdout
    assert "restartedAt" in restarted


def test_the_command_works_with_only_the_on_call_role(site, doctor):
    lab = site.lab
    site.start().converge(spec_for("controlPlaneNode"))
    site.condition("PublicSSHClosed", status="True")
    site.create("ServiceAccount", "staff")
    role = f"--clusterrole={manifests.ON_CALL}", f"--serviceaccount={site.namespace}:staff"
    lab.kubectl("create", "rolebinding", "staff", "-n", site.namespace, *role)
    kubeconfig = lab.env_of(site.namespace, "staff")["KUBECONFIG"]
    login = {"AZURE_TENANT_ID": TENANT_ID, "AZURE_CLIENT_ID": "me", "AZURE_CLIENT_SECRET": "x"}

    def run_cli(*arguments):
        where = "-n", site.namespace, "--kubeconfig", kubeconfig
        return lab.cli("doctor", "demo", *where, *arguments, env=doctor.env | login)

    admitted = run_cli("--from", IN_OFFICE)
    assert admitted.returncode == 0, admitted.stdout + admitted.stderr
    assert "you may not create SubjectAccessReviews" in admitted.stdout
    assert "checks couldn't be made" in admitted.stdout

    denied = run_cli("--from", STRANGER, "-o", "json")
    failure = json.loads(denied.stdout)["failure"]
    assert (denied.returncode, failure["hop"]) == (1, "nsg")
    assert failure["commands"] == [
        f"capz-bastion grant demo -n {site.namespace} --from {STRANGER} --kubeconfig={kubeconfig}"
    ]

    lift = site.fault("virtualNetworks", status=403, code="AuthorizationFailed")
    doctor.assert_fails("identity", "AuthorizationFailed", mentions="Azure is unreadable")
    lift()
