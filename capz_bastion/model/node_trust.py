"""What a kubeadm bootstrap config needs so that its nodes trust the cluster's user CA.

The text has no dollar sign, brace or backslash. So clusterctl's variables, a ClusterClass's Go
templates and cloud-init's Jinja all leave it as it is.
"""

from capz_bastion.api.raw import Json, dig
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.certificates import ANY_NODE, HOP_PREFIX, NODE_PREFIX, PUBLIC_KEYS

CA_FILE = "/etc/ssh/capz-bastion-user-ca.pub"
PRINCIPALS_FILE = "/etc/ssh/capz-bastion-principals"
# sshd takes the first value that it reads, so ours sorts before the image's.
CONFIG_FILE = "/etc/ssh/sshd_config.d/00-capz-bastion-trust.conf"

# A hop that could forward to the account's own sockets, such as systemd's, could run commands.
_CONFIG = f"""\
Match User {ADMIN_USER}
  TrustedUserCAKeys {CA_FILE}
  AuthorizedPrincipalsFile {PRINCIPALS_FILE}
  AllowStreamLocalForwarding no
"""
# No option forbids listening, so this one allows only a port that the account can't bind.
_FORWARD_ONLY = 'restrict,port-forwarding,permitlisten="1",command="/bin/false"'

# sshd uses the first line that matches, so the hop comes last: a node may be a target too.
COMMAND = (
    f"(umask 022; (echo {ANY_NODE}; uname -n | tr A-Z a-z | "
    f"sed -e h -e 's|^|{NODE_PREFIX}|p' -e g -e 's|^|{_FORWARD_ONLY} {HOP_PREFIX}|'"
    f") > {PRINCIPALS_FILE}) || true"
)


def files(secret_name: str) -> list[Json]:
    """The entries to add to `files`."""
    public = {"owner": "root:root", "permissions": "0644"}
    source = {"secret": {"name": secret_name, "key": PUBLIC_KEYS}}
    return [
        {"path": CA_FILE, **public, "contentFrom": source},
        {"path": CONFIG_FILE, **public, "content": _CONFIG},
    ]


def patch(secret_name: str) -> Json:
    """Both lists. Put the command first, so that a node whose bootstrap fails lets people in."""
    return {"files": files(secret_name), "preKubeadmCommands": [COMMAND]}


def trusted_secret(spec: Json) -> str | None:
    """The Secret whose CA a KubeadmConfigSpec trusts. None unless it has the whole patch."""
    # Of two entries for one path, the later is what the node ends up with.
    by_path = {file.get("path"): file for file in spec.get("files") or []}
    source = dig(by_path.get(CA_FILE), "contentFrom", "secret") or {}
    config = dig(by_path.get(CONFIG_FILE), "content") or ""
    commands = [command.strip() for command in spec.get("preKubeadmCommands") or []]
    if (
        source.get("key") == PUBLIC_KEYS
        and config.strip() == _CONFIG.strip()
        and COMMAND in commands
    ):
        return source.get("name") or None
    return None
