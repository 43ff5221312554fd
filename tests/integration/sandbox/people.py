"""A person with a throwaway key and certificates for it, and their ssh on loopback."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

from capz_bastion.model.certificates import UserCA, key_id
from capz_bastion.model.keys import HostKey, PublicKey, encode_host_key
from capz_bastion.sandbox.sshd import loopback_config


def key_pair(number):
    return HostKey.load(encode_host_key(bytes([number]) * 32))


def after(**span):
    return datetime.now(UTC) + timedelta(**span)


CA, OTHER_CA = UserCA(key_pair(1)), UserCA(key_pair(2))
LOGGED_AS = "ID user=ada@example.com,grant=default/g-1 "


class Person:
    def __init__(self, binaries, home):
        self.binaries, self.home, pair = binaries, home, key_pair(3)
        self.key = PublicKey(*pair.public.split())
        home.mkdir()
        (home / "id").touch(0o600)
        (home / "id").write_text(pair.private)

    def certify(self, *principals, ca=CA, minutes=5):
        wanted = ca.describe(self.key, key_id("ada@example.com", "default", "g-1"), principals)
        text = ca.sign(wanted, after(minutes=-10), after(minutes=minutes))
        (self.home / "id-cert.pub").write_text(f"{text}\n")

    def ssh(self, *arguments, **routes):
        config = loopback_config(self.home, routes, self.home / "id")
        with config.open("a") as more:
            more.write(
                "UserKnownHostsFile /dev/null\nGlobalKnownHostsFile none\n"
                "StrictHostKeyChecking no\n"
            )
        return subprocess.run(
            [self.binaries.path("ssh"), "-F", config, *arguments],
            env={"PATH": os.environ["PATH"], "HOME": str(self.home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def gets_in(self, node):
        """False only if sshd refused the login."""
        result = self.ssh("capi@node", "echo in", node=node)
        assert result.stdout == "in\n" or "Permission denied" in result.stderr, result
        return result.stdout == "in\n"
