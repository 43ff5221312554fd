"""The chart's proxy and CA reach the controller's clients.

The controller runs with the environment and the files that a kubelet would give its Pod. Azure and
the API server have other loopback addresses, because nothing for 127.0.0.1 ever goes to a proxy.
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from capz_bastion.install.manifests import NAMESPACE
from capz_bastion.sandbox.processes import Child
from tests.integration.install.test_pod import IN_A_POD
from tests.support.helm import Helm, pod_of
from tests.support.lab import UNHURRIED, eventually
from tests.support.objects import condition_of
from tests.support.proxy import Proxy, address_of, certificate_for, serve_in_front
from tests.support.site import STRANGER, spec_for

AZURE_HOST, API_HOST = "127.0.0.2", "127.0.0.3"
CA = {"ca": {"configMap": "corporate", "key": "bundle"}}


class Network:
    def __init__(self, site, folder, stack):
        self.site, self.lab, self.folder, self.stack = site, site.lab, folder, stack
        self.config = yaml.safe_load(Path(self.lab.controller_env["KUBECONFIG"]).read_text())
        cluster, azure = self.config["clusters"][0]["cluster"], self.lab.sandbox.azure
        corporate = certificate_for(AZURE_HOST, folder / "corporate.crt")
        own = certificate_for(API_HOST, folder / "ca.crt")
        servers = [
            self.lab.run(serve_in_front(*server))
            for server in (
                (cluster["server"], cluster["certificate-authority"], API_HOST, own),
                (azure.endpoint, azure.ca_file, AZURE_HOST, corporate),
                (azure.endpoint, azure.ca_file, AZURE_HOST, corporate),
            )
        ]
        self.api, self.arm, self.login = map(address_of, servers)
        self.proxy = self.lab.run(Proxy({at: at for at in map(address_of, servers)}).start())
        self.url = f"http://{address_of(self.proxy.server)}"
        for server in (*servers, self.proxy.server):
            stack.callback(self.lab.loop.call_soon_threadsafe, server.close)

    def environment(self, values, secret):
        pod = pod_of(Helm(self.folder).render(values))
        [container] = pod["containers"]
        objects = {("proxy", "url"): secret, ("corporate", "bundle"): self.folder / "corporate.crt"}
        folders = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        files = {
            f"{folders[volume['name']]}/{item['path']}": objects[source["name"], item["key"]]
            for volume in pod["volumes"]
            if (source := volume.get("configMap"))
            for item in source["items"]
        }

        def value(variable):
            if ref := variable.get("valueFrom", {}).get("secretKeyRef"):
                return objects[ref["name"], ref["key"]]
            return str(files.get(variable["value"], variable["value"]))

        return {variable["name"]: value(variable) for variable in container["env"]}

    def start(self, values, secret=None, *, in_cluster=True):
        env = self.environment(values, secret) | {
            "HOME": os.devnull,
            "CAPZ_BASTION_ARM_ENDPOINT": f"https://{self.arm}",
            "CAPZ_BASTION_AUTHORITY_HOST": f"https://{self.login}",
        }
        if in_cluster:
            (self.folder / "token").write_text(self.config["users"][0]["user"]["token"])
            (self.folder / "namespace").write_text(NAMESPACE)
            host, port = self.api.split(":")
            env |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
            command = [sys.executable, "-c", IN_A_POD, self.folder]
        else:
            ca = str(self.folder / "ca.crt")
            cluster = {"server": f"https://{self.api}", "certificate-authority": ca}
            self.config["clusters"][0]["cluster"] = cluster
            (self.folder / "kubeconfig").write_text(yaml.safe_dump(self.config))
            env["KUBECONFIG"] = str(self.folder / "kubeconfig")
            command = [sys.executable, "-m", "capz_bastion"]
        command += ["run", "--namespace", self.site.namespace, *UNHURRIED]
        controller = self.lab.run(Child.start(command, self.folder / "log", env=env))
        self.stack.callback(lambda: self.lab.run(controller.stop()))
        self.site.start().write(spec_for("controlPlaneNode"))

    def failure(self, words):
        def look():
            message = condition_of(self.site.get("Bastion"), "Ready").get("message", "")
            assert words in message
            return message

        return eventually(look)


@pytest.fixture
def network(lab, site, tmp_path):
    lab.stop_controller()
    with ExitStack() as stack:
        yield Network(site, tmp_path, stack)
    print((tmp_path / "log").read_text()[-5000:])
    # The next test's controller serves every namespace.
    site.patch("Cluster", site.name, {"spec": {"paused": True}})


def test_azure_is_reached_through_the_proxy_and_the_pods_api_server_directly(network, site):
    network.proxy.login = "me:p@ss"
    secret = network.url.replace("//", "//me:p%40ss@")
    network.start({"proxy": {"secret": "proxy"}, **CA}, secret)

    site.ready()
    assert not site.admits(STRANGER)
    assert network.proxy.asked == {network.arm, network.login}


def test_an_exception_for_resource_manager_leaves_the_rest_with_the_proxy(network, site):
    values = {"proxy": {"url": network.url, "noProxy": ["example.com", network.arm]}, **CA}
    network.start(values, in_cluster=False)

    site.ready()
    assert network.proxy.asked == {network.login, network.api}


def test_a_proxy_may_speak_tls_itself(network, site):
    context = certificate_for("127.0.0.1", network.folder / "proxy.crt")
    proxy = network.lab.run(Proxy(network.proxy.routes).start(context))
    network.stack.callback(network.lab.loop.call_soon_threadsafe, proxy.server.close)
    with (network.folder / "corporate.crt").open("a") as bundle:
        bundle.write((network.folder / "proxy.crt").read_text())
    network.start({"proxy": {"url": f"https://{address_of(proxy.server)}"}, **CA})

    site.ready()
    assert proxy.asked == {network.arm, network.login}


def test_without_the_ca_nothing_is_sent_to_azure(network, site):
    network.start({"proxy": {"url": network.url}})

    network.failure("CERTIFICATE_VERIFY_FAILED")
    assert site.requests() == []


def test_a_refused_proxy_password_is_neither_in_the_status_nor_in_the_log(network):
    network.proxy.login = "me:right"
    network.start({"proxy": {"secret": "proxy"}, **CA}, network.url.replace("//", "//me:hunter2@"))

    assert "hunter2" not in network.failure("407")
    assert "hunter2" not in (network.folder / "log").read_text()
