"""Running the doctor against a sandbox cluster, and running the commands that it suggests."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from capz_bastion.clients.azure.clouds import CloudUrls
from capz_bastion.doctor.diagnose import DoctorOptions, diagnose
from capz_bastion.doctor.keys import Keyring
from capz_bastion.model.keys import encode_host_key
from capz_bastion.reconcile.reader import open_reader
from tests.support.lab import eventually
from tests.support.site import IN_OFFICE


class DoctorRunner:
    """Runs the doctor as a user whose home directory and ssh-agent belong to the test."""

    def __init__(self, site, home):
        self.site, self.lab, self.home, self.roles = site, site.lab, home, {}
        programs = (Path(sys.executable).parent, Path(self.lab.sandbox.kubectl).parent, os.defpath)
        inherited = {k: v for k, v in self.lab.env.items() if not k.startswith(("SSH_", "AZURE_"))}
        self.env = inherited | {"HOME": str(home), "PATH": ":".join(map(str, programs))}
        (home / ".ssh").mkdir()

    @contextmanager
    def agent(self):
        socket = self.home / "agent"
        with subprocess.Popen(
            ["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL
        ) as agent:
            try:
                eventually(socket.exists)
                self.env["SSH_AUTH_SOCK"] = str(socket)
                yield
            finally:
                agent.terminate()

    def private_key(self, number, name):
        """Write the private key that belongs to `public_key(number)`."""
        path = self.home / ".ssh" / name
        path.touch(0o600)
        path.write_text(encode_host_key(bytes([number]) * 32))
        return path

    def diagnose(self, target=None, *, env=None, **fields):
        site, azure = self.site, self.lab.sandbox.azure
        fields = {"cluster": site.name, "source": IN_OFFICE, "target": target, **fields}

        async def main():
            endpoints = CloudUrls(azure.endpoint, azure.endpoint, azure.ca_file)
            kubeconfig = Path((env or self.env)["KUBECONFIG"])
            async with open_reader(kubeconfig, None, endpoints, use_cluster_identity=True) as live:
                keyring = await Keyring.read(self.env)
                return await diagnose(
                    live, DoctorOptions(site.namespace, keyring=keyring, **fields)
                )

        return self.lab.run(main())

    def wait_until_healthy(self, *target, **fields):
        def look():
            report = self.diagnose(*target, **fields)
            if report.failure:
                time.sleep(0.2)
            assert report.failure is None, report.failure
            return report

        return eventually(look)

    def assert_fails(self, hop, reason, *target, mentions="", **fields):
        failure = self.diagnose(*target, **fields).failure
        assert failure, "no finding"
        assert (failure.hop, failure.reason) == (hop, reason), failure
        assert mentions in failure.message
        return failure

    def assert_fixes(self, hop, reason, *target, mentions="", **fields):
        """Assert the failure, run the suggested commands, and wait until no check fails."""
        self.run_fix(self.assert_fails(hop, reason, *target, mentions=mentions, **fields))
        self.wait_until_healthy(*target, **fields)

    def run_fix(self, failure):
        assert failure.commands
        for command in failure.commands:
            before, piped, after = command.partition(" | az ")
            if piped:
                self._az(shlex.split(after), self.shell(before))
            elif command.startswith("az "):
                self._az(shlex.split(command)[1:])
            else:
                self.shell(command)

    def shell(self, command):
        done = subprocess.run(
            ["sh", "-c", command], env=self.env, cwd=self.home, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _az(self, words, stdin=""):
        """Send the fake Azure the request that az would send for these arguments."""
        site, flags = self.site, dict(w[2:].split("=", 1) for w in words if w.startswith("--"))
        group = f"/subscriptions/{flags.get('subscription')}/resourceGroups"
        group += f"/{flags.get('resource-group')}/providers"
        network, name = f"{group}/Microsoft.Network", flags.get("name")
        rule = f"{network}/networkSecurityGroups/{flags.get('nsg-name')}/securityRules/{name}"
        route = f"{network}/routeTables/{flags.get('route-table-name')}/routes/{name}"
        match " ".join(word for word in words if not word.startswith("--")):
            case "vm start":
                site.post(f"{group}/Microsoft.Compute/virtualMachines/{name}/start")
            case "network nsg rule create":
                properties = {
                    **{field: flags[field] for field in ("direction", "access", "protocol")},
                    "priority": int(flags["priority"]),
                    "sourcePortRange": "*",
                    "sourceAddressPrefix": flags["source-address-prefixes"],
                    "destinationAddressPrefix": flags["destination-address-prefixes"],
                    "destinationPortRange": flags["destination-port-ranges"],
                }
                site.put(rule, {"properties": properties})
            case "network nsg rule delete":
                site.destroy(rule)
            case "network route-table route create":
                to, hop = flags["address-prefix"], flags["next-hop-type"]
                site.put(route, {"properties": {"addressPrefix": to, "nextHopType": hop}})
            case "network route-table route delete":
                site.destroy(route)
            case "network nic ip-config inbound-nat-rule add":
                nic = site.azure(f"{network}/networkInterfaces/{flags['nic-name']}")
                configs = {c["name"]: c for c in nic["properties"]["ipConfigurations"]}
                nat = f"{network}/loadBalancers/{flags['lb-name']}/inboundNatRules"
                bound = [{"id": f"{nat}/{flags['inbound-nat-rule']}"}]
                configs[flags["ip-config-name"]]["properties"]["loadBalancerInboundNatRules"] = (
                    bound
                )
                site.put(nic["id"], nic)
            case "network bastion update":
                host = site.azure(f"{network}/bastionHosts/{name}")
                host["sku"] = dict([flags["sku"].split("=")])
                host["properties"]["enableTunneling"] = json.loads(flags["enable-tunneling"])
                site.put(host["id"], host)
            case "role definition create" | "role definition update":
                role = json.loads(stdin)
                self.roles[role["Name"]] = role["Actions"]
            case "role assignment create":
                granted = {"actions": self.roles[flags["role"]], "scopes": [flags["scope"]]}
                self.lab.fake("PUT", f"principals/{flags['assignee']}", granted)
            case unknown:
                raise AssertionError(unknown)
