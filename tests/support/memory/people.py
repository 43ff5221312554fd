"""Named grants in a MemoryCluster, and reading what became of them."""

from datetime import UTC, datetime

from cryptography.hazmat.primitives.serialization import load_ssh_public_identity

from capz_bastion.api import marks
from capz_bastion.api.grant_record import BastionGrantRecord
from capz_bastion.install import manifests
from capz_bastion.model.cluster_key import ClusterKey
from tests.support.keys import OTHER_KEY
from tests.support.memory.cluster import jump_vm
from tests.support.objects import condition_of, name_of
from tests.support.site import HOME


def with_access(spec=None, **access):
    return (spec or jump_vm()) | {"access": access}


def install_policy(cluster):
    for obj in manifests.admission()[:2]:
        cluster.api.create(obj)
    cluster.loop.advance(10)
    return cluster


def restart(cluster):
    """A new controller, which takes up the open records as the real one does."""
    cluster.restart_controller()
    for record in map(BastionGrantRecord, cluster.api.list("BastionGrantRecord")):
        if marks.RECORD_OPEN in record.labels:
            cluster._reconciler.resume(ClusterKey("default", "demo"), record)


def policy_object(cluster, kind="ValidatingAdmissionPolicy"):
    (found,) = cluster.api.list(kind)
    return found


def ask(cluster, name="g", *, minutes=60, metadata=None, **fields):
    spec = {
        "clusterName": "demo",
        "cidrs": [HOME],
        "expiresAt": cluster._in(minutes=minutes),
        "user": "alice",
        "publicKey": OTHER_KEY,
        "reason": "kubelet is down",
    }
    spec = {key: value for key, value in (spec | fields).items() if value is not None}
    cluster.create("BastionGrant", name, metadata, spec=spec)


def status_of(cluster, name="g"):
    return cluster.get("BastionGrant", name).get("status", {})


def message_of(cluster, name="g"):
    return condition_of(cluster.get("BastionGrant", name), "Ready")["message"]


def certificate_of(cluster, name="g"):
    text = status_of(cluster, name).get("certificate")
    return load_ssh_public_identity(text.encode()) if text else None


def principals_of(cluster, name="g"):
    return {principal.decode() for principal in certificate_of(cluster, name).valid_principals}


def end_of(certificate):
    return datetime.fromtimestamp(certificate.valid_before, UTC)


def records(cluster):
    return [record["spec"] for record in cluster.api.list("BastionGrantRecord")]


def record_of(cluster, name="g"):
    (found,) = (record for record in records(cluster) if record["grant"] == name)
    return found


def worker(cluster):
    return next(name for name in map(name_of, cluster.api.list("Machine")) if "-md-" in name)


def vm_of(cluster, machine):
    return cluster.get("Machine", machine)["spec"]["infrastructureRef"]["name"]
