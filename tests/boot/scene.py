"""A cluster with a bastion in the sandbox, a person on call, and guests in place of its VMs."""

import base64
import json
import shutil
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from capz_bastion.install.manifests import ON_CALL
from capz_bastion.sandbox.processes import free_port
from tests.boot.guest import Guest
from tests.boot.vnet import Vnet
from tests.integration.connect.support import Person, bind, by_role, new_key
from tests.support.site import HOME, Site, spec_for

JUMP = "demo-bastion-0"


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


class Scene(ExitStack):
    """Alice has only her role. `static_key` is in the Bastion, and `node_key` on the nodes."""

    def __init__(self, lab, folder, image):
        super().__init__()
        lab.start_controller()
        self.site, self.folder, self.image = Site(lab), folder, image
        self.vnet, self._routes = self.enter_context(Vnet()), []
        self.static_key, self.node_key = folder / "static-key", folder / "node-key"
        self.site.start(workers=1, ssh_public_key=new_key(self.node_key))
        group = uuid.uuid4().hex
        bind(lab, ON_CALL, {"kind": "Group", "name": group})
        person = Person(self.site, folder / "alice", f"alice@{self.site.namespace}", [group])
        self.alice = self.enter_context(person)

    def start_jump_vm(self, **fields):
        """Have the controller build the bastion, and power on a guest with its Secret."""
        spec = spec_for("azureMachine", sshPublicKeys=[new_key(self.static_key)], **fields)
        status = self.site.converge(spec | {"access": {"certificates": True}})
        self.pinned = status["endpoints"][0]["hostKey"]
        self.targets = by_role(self.alice)
        machine = self.site.get("Machine", self.targets["bastion"]["name"])
        secret = self.site.get("Secret", machine["spec"]["bootstrap"]["dataSecretName"])
        self.jump = self._start("bastion", base64.b64decode(secret["data"]["value"]))
        self._route(JUMP, "127.0.0.1", self.jump.port)
        return self.jump

    def start_worker(self, user_data):
        node = self._start("worker", user_data)
        # Only the jump VM has a route to this address.
        self._route(self.targets["worker"]["name"], node.address, 22)
        return node

    @contextmanager
    def certificate(self, *arguments):
        """A grant's name, and its key with the controller's certificate beside it."""
        asked = self.alice.cli("grant", "--from", HOME, *arguments, "-o", "json")
        name = json.loads(succeeds(asked))["metadata"]["name"]
        try:
            (key,) = self.alice.keys()
            yield name, shutil.copytree(key.parent, self.folder / name) / key.name
        finally:
            succeeds(self.alice.cli("revoke"))

    def ssh(self, key, user, *arguments, guest=None):
        """OpenSSH without the product, which would not even try what sshd must refuse."""
        options = ("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none")
        options += ("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null")
        where = ("-p", str((guest or self.jump).port), f"{user}@127.0.0.1")
        command = ["ssh", "-F", "/dev/null", *(f"-o{o}" for o in options), "-i", key, *where]
        return self.alice.run([*command, *arguments])

    def _start(self, role, user_data):
        profile = self.site.azure(self.targets[role]["resourceID"])["properties"]["osProfile"]
        guest = Guest(self.folder / role, self.image, self.vnet, profile, user_data)
        return self.enter_context(guest).power_on()

    def _route(self, name, address, port):
        """Any other name leads to a closed port, and never to an address of the fake Azure."""
        self._routes += [f"Host {self.alice.alias(name)}", f"HostName {address}", f"Port {port}"]
        others = ["Host *", "HostName 127.0.0.1", f"Port {free_port()}", "Match all\n"]
        overrides = Path(self.alice.env["CAPZ_BASTION_SSH_OVERRIDES"])
        overrides.write_text("\n".join([*self._routes, *others]))
