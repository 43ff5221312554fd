"""A jump VM's cloud-init, built as data so that no user's text can become syntax.

By itself it installs nothing: the VM has no route to the internet until we attach its address.
"""

import json
from collections.abc import Sequence

from capz_bastion.api import cloud_init
from capz_bastion.api.raw import Json
from capz_bastion.model.capi import ADMIN_USER
from capz_bastion.model.certificates import JUMP_USER
from capz_bastion.model.keys import HostKey, PublicKey
from capz_bastion.model.node_trust import CA_FILE

MOST_BYTES = cloud_init.MOST_BYTES

SSHD_CONFIG = {
    "HostKey": "/etc/ssh/ssh_host_ed25519_key",
    "AuthenticationMethods": "publickey",
    "PasswordAuthentication": "no",
    "KbdInteractiveAuthentication": "no",
    "PermitRootLogin": "no",
    "AllowTcpForwarding": "yes",
    "GatewayPorts": "no",
    "AllowAgentForwarding": "no",
    "AllowStreamLocalForwarding": "no",
    "X11Forwarding": "no",
    "PermitTunnel": "no",
    "LoginGraceTime": "30",
    # Azure drops a connection that is idle for four minutes.
    "ClientAliveInterval": "120",
    # Logs the fingerprint of each key that is offered.
    "LogLevel": "VERBOSE",
}

# Only this account trusts the CA. It can open connections to other hosts, and nothing else.
_FOR_CERTIFICATES = f"""\
LogVerbose *:server_request_direct_tcpip*:*
Match User {JUMP_USER}
  TrustedUserCAKeys {CA_FILE}
  AuthorizedKeysFile none
  AllowTcpForwarding local
  MaxSessions 0
  PermitTTY no
"""


def render(
    keys: Sequence[PublicKey],
    host_key: HostKey,
    user_cas: Sequence[PublicKey] = (),
    additions: Json | None = None,
) -> str:
    additions = additions or {}
    admin = {
        "name": ADMIN_USER,
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "lock_passwd": True,
        **({"ssh_authorized_keys": [key.line for key in keys]} if keys else {}),
    }
    jump = {"name": JUMP_USER, "shell": "/usr/sbin/nologin", "lock_passwd": True, "system": True}
    sshd = "".join(f"{name} {value}\n" for name, value in SSHD_CONFIG.items())
    files = [
        {
            # sshd takes the first value that it reads, so ours sorts before the image's.
            "path": "/etc/ssh/sshd_config.d/00-capz-bastion.conf",
            "permissions": "0600",
            "content": sshd + (_FOR_CERTIFICATES if user_cas else ""),
        }
    ]
    if user_cas:
        trusted = "".join(f"{key.bare}\n" for key in user_cas)
        files.append({"path": CA_FILE, "permissions": "0644", "content": trusted})
    config = {
        "users": [admin, jump] if user_cas else [admin],
        "disable_root": True,
        "ssh_pwauth": False,
        "ssh_deletekeys": True,
        "ssh_keys": {"ed25519_private": host_key.private, "ed25519_public": host_key.public},
        "package_update": False,
        "package_upgrade": False,
        **additions,
        "write_files": [*files, *additions.get("write_files", ())],
    }
    # JSON is valid YAML with simple quoting, except for surrogate pairs, hence `ensure_ascii`.
    return f"#cloud-config\n{json.dumps(config, indent=2, ensure_ascii=False)}\n"


def host_key_in(text: str) -> HostKey | None:
    """The host key in cloud-init that `render` made."""
    try:
        return HostKey.load(json.loads(text.partition("\n")[2])["ssh_keys"]["ed25519_private"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
