"""A worker's user data, laid out as by Cluster API's bootstrap/kubeadm/pkg/cloudinit."""

import base64
import json
from textwrap import indent

_JOIN = (
    "kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml "
    "&& echo success > /run/cluster-api/bootstrap-success.complete"
)


def user_data(site, config):
    """From a KubeadmConfigSpec's files and commands. Like the provider, it reads `contentFrom`."""
    lines = ["## template: jinja", "#cloud-config", "", "write_files:"]
    for file in config.get("files", ()):
        lines += [
            f"-   path: {file['path']}",
            f"    owner: {file['owner']}",
            f"    permissions: '{file['permissions']}'",
            "    content: |",
            indent(_content(site, file), " " * 6),
        ]
    # JSON quotes ASCII as Go's %q does.
    commands = [*map(json.dumps, config.get("preKubeadmCommands", ())), _JOIN]
    return "\n".join([*lines, "runcmd:", *(f"  - {command}" for command in commands), ""]).encode()


def _content(site, file):
    if "content" in file:
        return file["content"]
    source = file["contentFrom"]["secret"]
    return base64.b64decode(site.get("Secret", source["name"])["data"][source["key"]]).decode()
