"""Keep the spec's rules in the subnets' NSGs, and leave everyone else's rules alone."""

import json

from capz_bastion.sandbox.standin.arm import Arm
from capz_bastion.sandbox.standin.capz.site import Site
from capz_bastion.sandbox.standin.objects import Json, annotations, dig

_LAST_APPLIED = "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules"


def add_control_plane_rules(site: Site, api_port: int) -> None:
    """Open SSH and the API server to the world, unless a rule names exactly that port."""
    rules = site.subnets_for("control-plane")[0]["securityGroup"].setdefault("securityRules", [])
    for name, description, priority, port in (
        ("allow_ssh", "Allow SSH", 2200, "22"),
        ("allow_apiserver", "Allow K8s API Server", 2201, str(api_port)),
    ):
        if all(rule.get("destinationPorts") != port for rule in rules):
            rules.append(
                {
                    "name": name,
                    "description": description,
                    "priority": priority,
                    "protocol": "Tcp",
                    "direction": "Inbound",
                    "action": "Allow",
                    "source": "*",
                    "sourcePorts": "*",
                    "destination": "*",
                    "destinationPorts": port,
                }
            )


def wanted(site: Site) -> dict[str, list[Json]]:
    """Each NSG's rules. The NSG that an azureBastion's subnet names is not among them."""
    groups: dict[str, list[Json]] = {}
    for subnet in site.network["subnets"]:
        if name := dig(subnet, "securityGroup", "name"):
            rules = groups.setdefault(name, [])
            rules += [r for r in subnet["securityGroup"].get("securityRules", []) if r not in rules]
    return groups


async def ensure(arm: Arm, site: Site, azure_cluster: Json) -> None:
    last_applied = json.loads(annotations(azure_cluster).get(_LAST_APPLIED, "{}"))
    applied = {}
    for name, rules in wanted(site).items():
        applied[name] = {rule["name"]: rule.get("description", "") for rule in rules}
        withdrawn = last_applied.get(name, {}).keys() - applied[name].keys()
        group_id = site.id("networkSecurityGroups", name)
        live = await arm.get(group_id)
        present = dig(live, "properties", "securityRules") or []
        missing = [
            rule
            for rule in map(_to_arm, rules)
            if not any(_passes_for(other, rule) for other in present)
        ]
        dropped = withdrawn | {rule["name"] for rule in missing}
        kept = [rule for rule in present if rule["name"] not in dropped]
        if live is None or missing or kept != present:
            body = site.body({"securityRules": missing + kept}, name=name)
            await arm.put(group_id, body, etag=dig(live, "etag"))
    recorded = json.dumps(applied, sort_keys=True)
    azure_cluster["metadata"].setdefault("annotations", {})[_LAST_APPLIED] = recorded


def _passes_for(live: Json, rule: Json) -> bool:
    """Whether CAPZ takes the rules as equal. It compares so loosely that it misses a new source."""
    has = live["properties"]
    wildcards = ("sourceAddressPrefix", "sourcePortRange", "destinationAddressPrefix")
    return (
        live["name"].lower() == rule["name"].lower()
        and has.get("destinationPortRange") == rule["properties"]["destinationPortRange"]
        and any(has.get(field) == "*" for field in wildcards)
    )


def _to_arm(rule: Json) -> Json:
    source = (
        {"sourceAddressPrefixes": rule["sources"]}
        if rule.get("sources")
        else {"sourceAddressPrefix": rule.get("source", "*")}
    )
    properties = {
        "description": rule.get("description", ""),
        "priority": rule.get("priority"),
        "protocol": rule.get("protocol", "Tcp"),
        "direction": rule.get("direction", "Inbound"),
        "access": rule.get("action", "Allow"),
        "sourcePortRange": rule.get("sourcePorts", "*"),
        "destinationAddressPrefix": rule.get("destination", "*"),
        "destinationPortRange": rule.get("destinationPorts", "*"),
    }
    return {"name": rule["name"], "properties": properties | source}
