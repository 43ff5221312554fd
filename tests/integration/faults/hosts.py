"""What Azure holds of a bastion's hosts, read with no product code."""

from tests.integration.faults.write_checker import is_tagged

_HOST_TYPES = ("virtualMachines", "disks", "networkInterfaces", "bastionHosts")


def host_parts(resources):
    """The types of all that an idle bastion must not have."""
    ours = (r for r in resources if is_tagged(r) or r["name"].startswith("demo-bastion"))
    return sorted(_type(r) for r in ours if _type(r) in _HOST_TYPES)


def addresses(resources):
    ours = (r for r in resources if is_tagged(r) and _type(r) == "publicIPAddresses")
    return sorted(r["properties"].get("ipAddress", "") for r in ours)


def reachable_sizes(resources):
    """The size of each jump VM that runs and has a public address, by the VM's name."""
    public = {
        r["id"].lower()
        for r in resources
        if _type(r) == "networkInterfaces"
        and r["properties"]["ipConfigurations"][0]["properties"].get("publicIPAddress")
    }
    machines = {r["name"]: r["properties"] for r in resources if _type(r) == "virtualMachines"}
    return {
        name: has["hardwareProfile"]["vmSize"]
        for name, has in machines.items()
        if has["provisioningState"] == "Succeeded"
        and has["networkProfile"]["networkInterfaces"][0]["id"].lower() in public
    }


def _type(resource):
    return resource["type"].rpartition("/")[2]
