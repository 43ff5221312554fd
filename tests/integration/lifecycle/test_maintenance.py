"""`restart`, `rotate`, and Secrets that change under a running controller."""

import base64

import pytest

from tests.support.lab import eventually
from tests.support.site import spec_for

FILES = [{"path": "/etc/agent.conf", "contentFrom": {"secret": {"name": "mine", "key": "value"}}}]


def run(site, *words, status=0):
    result = site.lab.cli(words[0], "demo", "-n", site.namespace, *words[1:])
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def each(site, field):
    return [endpoint.get(field) for endpoint in site.get("Bastion")["status"]["endpoints"]]


def test_restart_and_rotate_return_once_every_vm_is_new(site):
    access = {"certificates": True, "nodeLogin": "RunCommand"}
    site.start().converge(spec_for("azureMachine", replicas=2) | {"access": access})

    def changed_by(*command):
        fields = ("machine", "address", "hostKey", "userCAs")
        before = {field: each(site, field) for field in fields}
        assert "done" in run(site, *command, "--wait")
        assert all(each(site, "ready"))
        kept = {f: [value in before[f] for value in each(site, f)] for f in fields}
        assert all(all(found) or not any(found) for found in kept.values()), kept
        return {field for field, found in kept.items() if not any(found)}

    assert changed_by("restart") == {"machine"}
    assert changed_by("rotate", "--host-keys") == {"machine", "hostKey"}
    assert changed_by("rotate", "--ca") == {"machine", "userCAs"}
    assert len(site.ready()["userCA"].splitlines()) == 1


def test_they_refuse_what_the_bastion_does_not_have(site):
    site.start().converge(spec_for("controlPlaneNode"))
    before = site.get("Bastion")["metadata"]["annotations"]

    assert "builds no jump VMs" in run(site, "restart", status=1)
    assert "builds no jump VMs" in run(site, "rotate", "--host-keys", status=1)
    assert "access.certificates" in run(site, "rotate", "--ca", status=1)
    assert "--host-keys, --ca" in run(site, "rotate", status=2)
    assert site.get("Bastion")["metadata"]["annotations"] == before


@pytest.mark.parametrize(
    "fields",
    [{"cloudInit": {"files": FILES}}, {"bootstrapDataSecretName": "mine", "sshPublicKeys": None}],
    ids=["a file", "the whole cloud-init"],
)
def test_a_change_to_a_users_secret_replaces_the_vm_without_a_nudge_or_a_sweep(site, fields):
    site.start().create("Secret", "mine", stringData={"value": "#cloud-config\n"})
    site.converge(spec_for("azureMachine", **fields))

    for text in (b"#cloud-config\n# one\n", b"#cloud-config\n# two\n"):
        site.quiet()
        before = each(site, "machine")
        site.patch("Secret", "mine", {"data": {"value": base64.b64encode(text).decode()}})
        eventually(lambda old=before: each(site, "machine") != old and all(each(site, "ready")))

    site.quiet()
    site.delete("Secret", "mine")
    site.condition(reason="NotFound")
