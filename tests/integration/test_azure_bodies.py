"""Makes the controller create and update every kind of resource, so that each body is checked."""

from tests.support.site import HOME, union

CREATED, UPDATED = 201, 200
OWNED = ["bastionHosts", "networkSecurityGroups", "publicIPAddresses", "securityRules", "subnets"]


def test_creates_and_updates_of_every_kind_match_the_sdks_models(lab, site):
    site.start()
    site.put(site.network("routeTables/egress"), {"location": "eastus"})
    site.converge(union("controlPlaneNode"))
    site.converge(union("controlPlaneNode", allowedCIDRs=[HOME]))
    site.converge(union("azureMachine"))
    edits = {"subnet": {"routeTable": {"name": "egress"}}, "publicIP": {"dnsName": site.namespace}}
    site.converge(union("azureMachine", **edits))
    site.converge(union("azureBastion"))
    site.patch("AzureCluster", "demo", {"spec": {"additionalTags": {"team": "platform"}}})
    site.converge(union("azureBastion", allowedCIDRs=[HOME]))

    puts = {(w["path"].split("/")[-2], w["status"]) for w in site.writes() if w["method"] == "PUT"}
    # CAPZ creates the NIC, and we only update it.
    assert puts >= {("networkInterfaces", UPDATED)} | {
        (collection, status) for collection in OWNED for status in (CREATED, UPDATED)
    }
    lab.sent_bodies.check()
