"""Manifests to plan, and running the command on them."""

import base64
import json
from dataclasses import dataclass

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from typer.testing import CliRunner

from capz_bastion.cli.commands import build_app
from capz_bastion.model.keys import encode_host_key

CAPZ = "infrastructure.cluster.x-k8s.io/v1beta1"
CAPI = "cluster.x-k8s.io/v1beta1"
OURS = "bastion.cluster.x-k8s.io/v1alpha1"
SUBSCRIPTION = "11111111-1111-1111-1111-111111111111"
OFFICE = "203.0.113.0/24"
JUMP = "spec.bastionSpec.azureMachine"
INTERNET, VNET, OTHER_PRIVATE = "the internet", "the vnet", "other private networks"


def public_line(private_key):
    return private_key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


KEY = public_line(Ed25519PrivateKey.from_private_bytes(b"k" * 32))
PRIVATE_KEY = encode_host_key(b"k" * 32)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def manifest(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def azure_cluster(config=None, name="prod", **spec):
    spec = {"location": "eastus", "subscriptionID": SUBSCRIPTION, "bastionSpec": config} | spec
    spec.setdefault("identityRef", {"name": "azure"})
    return manifest(CAPZ, "AzureCluster", name, **{k: v for k, v in spec.items() if v is not None})


def cluster(name="prod", infrastructure="prod", **spec):
    reference = {"kind": "AzureCluster", "name": infrastructure}
    return manifest(CAPI, "Cluster", name, **({"infrastructureRef": reference} | spec))


def bastion(name="prod", **config):
    return manifest(OURS, "Bastion", name, **({"clusterName": "prod"} | config))


def jump(**fields):
    strategy = {"allowedCIDRs": [OFFICE], "sshPublicKeys": [KEY]} | fields
    return {"azureMachine": {key: value for key, value in strategy.items() if value is not None}}


def dump(*objects):
    return yaml.safe_dump_all(objects, sort_keys=False)


@dataclass
class Result:
    status: int
    output: str

    @property
    def json(self):
        return json.loads(self.output)

    @property
    def bastion(self):
        (only,) = self.json["bastions"]
        return only

    @property
    def errors(self):
        report = self.json
        parts = [report, *report["sets"], *report["bastions"]]
        return [error for one in parts for error in one["errors"]]

    @property
    def error(self):
        """The only error of a plan that was refused."""
        (only,) = self.errors
        assert self.status == 1
        assert not any(one["steps"] for one in self.json["bastions"] if one["errors"])
        return only

    @property
    def set(self):
        (only,) = self.json["sets"]
        return only

    def actions(self, set_name=None):
        """What a set does to each cluster, by the cluster's name."""
        (found,) = (one for one in self.json["sets"] if set_name in (None, one["name"]))
        return {row["cluster"]: row["action"] for row in found["clusters"]}

    def steps(self, kind=None):
        assert (self.status, self.errors) == (0, [])
        return [step for step in self.bastion["steps"] if kind in (None, step["kind"])]

    @property
    def warned(self):
        return [found["reason"] for found in self.bastion["warnings"]]

    def warnings(self, reason):
        return [found for found in self.bastion["warnings"] if found["reason"] == reason]

    def access(self, target, when):
        """Whether the target is open to the world, and the sources that it admits."""
        (port,) = (port for port in self.bastion["exposure"] if port["target"] == target)
        access = port[when]
        return access and (access["world"], {s for a in access["admitted"] for s in a["sources"]})

    @property
    def rules(self):
        """The properties of the rules in the NSG that the plan creates."""
        (group,) = self.steps("SecurityGroup")
        return [rule["properties"] for rule in group["body"]["properties"]["securityRules"]]


def run(*arguments, stdin=None, output="json"):
    words = ["plan", *map(str, arguments), "-o", output]
    result = CliRunner().invoke(build_app("plan"), words, input=stdin, catch_exceptions=False)
    return Result(result.exit_code, result.output)


def plan(*objects, output="json"):
    return run("-", stdin=dump(*objects), output=output)


def bastion_set(template=None, name="fleet", **spec):
    selectors = {"namespaceSelector": {}, "clusterSelector": {"matchLabels": {"env": "prod"}}}
    template = {"template": {"spec": jump() if template is None else template}}
    return manifest(OURS, "BastionSet", name, **(selectors | template | spec))


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}
