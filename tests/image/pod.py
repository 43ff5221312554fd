"""One Pod of the real Deployment: admitted by the API server, and run by crun."""

import json
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from capz_bastion.install import manifests
from capz_bastion.sandbox.processes import Child
from capz_bastion.sandbox.standin.kinds import Kind
from tests.image.cgroup import MemoryCgroup
from tests.image.network import PodNetwork
from tests.image.runtime_spec import container_of, memory_of, runtime_spec
from tests.image.volumes import project
from tests.support.lab import PATIENCE, eventually

POD, LEASE = Kind("v1", "Pod"), Kind("coordination.k8s.io/v1", "Lease")
_AZURE_CA = "fake-azure-ca"
# Joins the cgroup, and hides a hybrid mount's version 2 half from crun, which refuses it.
# No exec: crun waits for all of its children, and would inherit the one that `Child` adds.
_LAUNCH = """
    echo $$ > "$1/cgroup.procs"; shift
    if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
    "$@" || exit
"""


def publish_authorities(lab):
    """The sandbox doesn't run the controller that gives each namespace the cluster's CA."""
    files = {"kube-root-ca.crt": _cluster(lab)["certificate-authority"]}
    files[_AZURE_CA] = lab.sandbox.azure.ca_file
    for name, file in files.items():
        metadata = {"namespace": manifests.NAMESPACE, "name": name}
        data = {"ca.crt": Path(file).read_text()}
        lab.run(lab.kube.create(Kind("v1", "ConfigMap").manifest(metadata, data=data)))


def _cluster(lab):
    return yaml.safe_load(lab.sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]


def _manifest(lab, name, changes):
    """The Deployment's template, with only what someone adds for a private Azure cloud."""
    template = manifests.deployment(manifests.Install())["spec"]["template"]
    container, azure = container_of(template), lab.sandbox.azure.endpoint
    env = {"ARM_ENDPOINT": azure, "AUTHORITY_HOST": azure, "AZURE_CA_FILE": "/etc/azure/ca.crt"}
    added = [{"name": f"CAPZ_BASTION_{key}", "value": value} for key, value in env.items()]
    container["env"] = [*container.get("env", ()), *added]
    container["volumeMounts"].append({"name": _AZURE_CA, "mountPath": "/etc/azure"})
    source = {"configMap": {"name": _AZURE_CA, "items": [{"key": "ca.crt", "path": "ca.crt"}]}}
    template["spec"]["volumes"].append({"name": _AZURE_CA, "projected": {"sources": [source]}})
    container |= changes
    metadata = template["metadata"] | {"namespace": manifests.NAMESPACE, "name": name}
    return POD.manifest(metadata, spec=template["spec"])


class Pod:
    """`changes` replace fields of the container, such as its command."""

    def __init__(self, lab, image, directory, **changes):
        self.name = f"capz-bastion-{uuid.uuid4().hex[:8]}"
        self._lab, self._image, self._bundle = lab, image, directory / self.name
        self._changes = changes
        self._crun = "crun", "--root", self._bundle / "state", "--cgroup-manager=disabled"

    def __enter__(self):
        lab, server = self._lab, urlsplit(_cluster(self._lab)["server"])
        with ExitStack() as stack:
            # Admission checks the namespace's Pod Security Standard, and adds the account's volume.
            self.manifest = lab.run(lab.kube.create(_manifest(lab, self.name, self._changes)))
            stack.callback(lambda: lab.run(lab.kube.delete(self.manifest)))
            project(lab, self.manifest, self._bundle)
            self._network = PodNetwork(lab)
            stack.callback(self._network.close)
            self._network.reach(server.port)
            self._network.reach(urlsplit(lab.sandbox.azure.endpoint).port)
            self.cgroup = MemoryCgroup(self.name, memory_of(self.manifest))
            stack.callback(self.cgroup.close)
            self._start(server)
            stack.callback(self._kill)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def _start(self, server):
        service = {"KUBERNETES_SERVICE_HOST": server.hostname}
        service["KUBERNETES_SERVICE_PORT"] = str(server.port)
        bundle, network = self._bundle, self._network.path
        spec = runtime_spec(
            self.manifest, self._image, volumes=bundle, network=network, service_env=service
        )
        (bundle / "config.json").write_text(json.dumps(spec))
        launch = "unshare", "--mount", "sh", "-euc", _LAUNCH, "sh", self.cgroup.path
        run = "run", "--bundle", bundle, "--pid-file", bundle / "pid", self.name
        self._child = self._lab.run(Child.start([*launch, *self._crun, *run], bundle / "log"))

    def _kill(self):
        if self.status is None:
            command = [*self._crun, "kill", self.name, "KILL"]
            subprocess.run(command, capture_output=True, check=False)
        self._lab.run(self._child.stop(grace=10))

    @property
    def pid(self):
        """Of the container's first process, as seen from outside."""
        file = self._bundle / "pid"
        return int(self.wait_until(lambda: file.exists() and file.read_text()))

    @property
    def log(self):
        return self._child.log.read_text()

    @property
    def status(self):
        """The exit status, or None while it runs."""
        return self._child.process.returncode

    def wait_until(self, look, seconds=PATIENCE):
        """Like `eventually`, but gives up as soon as the container has ended."""

        def while_running():
            if self.status is not None:
                raise RuntimeError(f"{self.name} exited with {self.status}:\n{self.log}")
            return look()

        return eventually(while_running, seconds)

    def wait(self, seconds=PATIENCE):
        eventually(lambda: self.status is not None, seconds)
        return self.status

    def signal(self, name):
        subprocess.run([*self._crun, "kill", self.name, name], check=True)

    def get(self, port, path, seconds=5):
        ports = {p["name"]: p["containerPort"] for p in container_of(self.manifest)["ports"]}
        return self._network.get(ports.get(port, port), path, seconds)

    def passes(self, probe):
        wanted = container_of(self.manifest)[probe]
        page = wanted["httpGet"]
        status, _ = self.get(page["port"], page["path"], wanted["timeoutSeconds"])
        return 200 <= status < 400

    def started(self):
        """Wait for the startup probe, no longer than a kubelet would."""
        probe = container_of(self.manifest)["startupProbe"]
        seconds = probe["periodSeconds"] * probe["failureThreshold"]
        self.wait_until(lambda: self.passes("startupProbe"), seconds)
        return self

    def replace_tokens(self):
        """Mount new tokens, and void the old ones, which are bound to the Pod object's UID."""
        lab = self._lab
        lab.run(lab.kube.delete(self.manifest))
        metadata = {key: self.manifest["metadata"][key] for key in ("namespace", "name")}
        self.manifest = lab.run(lab.kube.create(POD.manifest(metadata, spec=self.manifest["spec"])))
        project(lab, self.manifest, self._bundle)
