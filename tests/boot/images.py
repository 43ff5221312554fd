"""What the guests boot: Debian with systemd, cloud-init and sshd."""

from dataclasses import dataclass, field

from tests.support import debian

# cloud-init needs the last through a virtual package, which debootstrap can't resolve.
PACKAGES = (
    "systemd-sysv,dbus,libpam-systemd,openssh-server,sudo,ca-certificates,iproute2,"
    "cloud-init,python3-cffi-backend"
)


@dataclass(frozen=True)
class Image:
    suite: str
    sshd_unit: str
    files: dict = field(default_factory=dict)

    def tree(self):
        return debian.tree_of(self.suite, PACKAGES)


# Ubuntu 24.04's OpenSSH and systemd lie between these two, and it starts sshd as the second does.
IMAGES = {
    "debian-12": Image("bookworm", "ssh.service"),
    "debian-13": Image(
        "trixie",
        "ssh.socket",
        # From 9.8 on, sshd shuts out an address whose logins fail, as many of ours must.
        {"etc/ssh/sshd_config.d/70-test.conf": "PerSourcePenalties no\n"},
    ),
}
