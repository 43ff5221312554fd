"""People with tokens and roles of their own, who use kubectl on a Site's grants."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from capz_bastion.sandbox.standin.kinds import Kind
from capz_bastion.text import timestamp
from tests.support.keys import OTHER_KEY
from tests.support.lab import eventually
from tests.support.objects import condition_of
from tests.support.site import HOME

RBAC = "rbac.authorization.k8s.io"


def in_minutes(minutes):
    return timestamp(datetime.now(UTC) + timedelta(minutes=minutes))


class Person:
    def __init__(self, site, name, *roles, namespaced=False):
        self.site, self.name, lab = site, name, site.lab
        for role in roles:
            binding = Kind(f"{RBAC}/v1", "RoleBinding").manifest(
                {"name": uuid.uuid4().hex, "namespace": site.namespace},
                roleRef={"kind": "Role" if namespaced else "ClusterRole", "name": role},
                subjects=[{"apiGroup": RBAC, "kind": "User", "name": name}],
            )
            lab.run(lab.kube.create(binding))
        kubeconfig = lab.run(lab.sandbox.kubeconfig_for_user(name, (), site.namespace))
        self.env = lab.env | {"KUBECONFIG": str(kubeconfig)}

    def kubectl(self, *arguments, stdin=None):
        return self.site.lab.kubectl(*arguments, stdin=stdin, env=self.env)

    def ask(self, name, metadata=None, **fields):
        spec = {
            "clusterName": self.site.name,
            "cidrs": [HOME],
            "expiresAt": in_minutes(60),
            "user": self.name,
            "publicKey": OTHER_KEY,
            "reason": "a test",
        }
        metadata = {"name": name, **(metadata or {})}
        grant = self.site.kind("BastionGrant").manifest(metadata, spec=spec | fields)
        return self.kubectl("create", "-f", "-", stdin=json.dumps(grant))

    def edit(self, name, metadata=None, **spec):
        changes = json.dumps({"metadata": metadata or {}, "spec": spec})
        return self.kubectl("patch", "bastiongrant", name, "--type=merge", "-p", changes)


def wait_for_reason(site, name, reason):
    """Returns the grant's status, once it is for the current generation and has that reason."""

    def look():
        grant = site.get("BastionGrant", name)
        ready = condition_of(grant, "Ready")
        assert ready.get("reason") == reason, ready
        assert ready["observedGeneration"] == grant["metadata"]["generation"]
        return grant["status"]

    return eventually(look)


def record_of(site, grant):
    specs = (record["spec"] for record in site.all("BastionGrantRecord"))
    return next((spec for spec in specs if spec["grant"] == grant), {})
