"""A Linux that boots under systemd-nspawn, and gets what Azure would tell its cloud-init."""

import json
import os
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.boot.vnet import BEYOND
from tests.support.lab import PATIENCE, eventually

_SEED = "var/lib/cloud/seed/nocloud"
# Its mounts are its own, and go with it. nspawn exits with 133 when the guest reboots.
_POWER_ON = """
mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t overlay overlay -o "lowerdir=$1,upperdir=disk,workdir=work" root
chroot root systemctl --root=/ disable ssh.service ssh.socket
chroot root systemctl --root=/ enable "$2"
while true; do
  systemd-nspawn --boot --directory=root --keep-unit --register=no --link-journal=no \
    --resolv-conf=off --timezone=off --console=read-only --network-namespace-path=/proc/self/fd/3 \
    || [ $? = 133 ]
done
"""


class Guest(ExitStack):
    """`profile` is a VM's osProfile in Azure, which gives `user_data` back to nobody."""

    def __init__(self, folder, image, vnet, profile, user_data):
        super().__init__()
        self.folder, self.image, self.name = folder, image, profile["computerName"]
        self.nic, self.address = vnet.add_nic()
        self.port = vnet.expose(self.address, 22)
        for name in ("disk", "work", "root"):
            (folder / name).mkdir(parents=True)
        for name, content in (_provisioning(profile, user_data) | image.files).items():
            (path := folder / "disk" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def power_on(self):
        self._cgroup = _own_cgroup() / f"capz-bastion-boot-{uuid.uuid4().hex[:8]}"
        self._cgroup.mkdir()
        self.callback(self._remove_cgroup)
        join = f'echo $$ >"{self._cgroup}/cgroup.procs" && exec "$@" 3<{self.nic.path}'
        # Killing the first process, or this one, ends the PID namespace and all that is in it.
        command = ["sh", "-c", join, "sh", "setpriv", "--pdeathsig=KILL"]
        command += ["nsenter", f"--net={self.nic.path}", "unshare", "--cgroup", "--pid"]
        command += ["--kill-child", "--mount-proc", "sh", "-ec", _POWER_ON, "sh"]
        command += [self.image.tree(), self.image.sshd_unit]
        with (self.folder / "console").open("w") as console:
            streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
            env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
            self._process = subprocess.Popen(command, cwd=self.folder, env=env, **streams)
        self.callback(self._process.wait)
        self.callback(self._process.kill)
        return self

    def wait_for_cloud_init(self):
        def finished():
            assert self.run("systemctl show -P SubState cloud-final") in ("exited", "failed")
            return True

        eventually(finished)
        return self

    def reboot(self):
        before = self.boot_id()
        # The reboot may kill the command before it answers.
        self._enter("systemctl reboot")
        eventually(lambda: self.boot_id() != before)

    def boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def run(self, script):
        """The output of a script that must succeed. It runs as root, and needs no sshd."""
        done = self._enter(script)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def journal(self, unit):
        """Of this boot."""
        return self.run(f"journalctl --boot --output=cat --unit={unit}")

    def sshd_log(self):
        """Of this boot. A login leaves the unit for a session of its own, so this goes by name."""
        return self.run("journalctl --boot --output=cat -t sshd -t sshd-session")

    def _enter(self, script):
        if self._process.poll() is not None:
            raise RuntimeError(f"the guest has stopped:\n{(self.folder / 'console').read_text()}")
        command = ["nsenter", "--all", f"--target={self._init()}", "sh", "-ec", script]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(command, env={"PATH": "/usr/sbin:/usr/bin"}, **options)

    def _init(self):
        try:
            found = (self._cgroup / "payload/init.scope/cgroup.procs").read_text().split()
        except OSError:
            found = []
        assert found, "systemd isn't running"
        return found[0]

    def _remove_cgroup(self):
        eventually(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()


def _provisioning(profile, user_data):
    """What cloud-init's Azure datasource makes of an osProfile, as files for NoCloud."""
    linux = profile["linuxConfiguration"]
    metadata = {
        "instance-id": str(uuid.uuid4()),
        "local-hostname": profile["computerName"],
        "public-keys": [key["keyData"] for key in linux["ssh"]["publicKeys"]],
    }
    settings = {
        # With any other, cloud-init would look for a metadata service.
        "datasource_list": ["NoCloud"],
        "network": {"config": "disabled"},
        "locale": "false",  # The trees have none to generate.
        "system_info": {"default_user": {"name": profile["adminUsername"]}},
        "ssh_pwauth": not linux["disablePasswordAuthentication"],
        "apt": {"preserve_sources_list": True},
    }
    return {
        f"{_SEED}/user-data": user_data,
        f"{_SEED}/meta-data": json.dumps(metadata),
        # ds-identify reads this with sed, so each setting has a line.
        "etc/cloud/cloud.cfg.d/99-azure.cfg": "".join(
            f"{name}: {json.dumps(value)}\n" for name, value in settings.items()
        ),
        "etc/apt/sources.list": f"deb [trusted=yes] http://{BEYOND}/ ./\n",
        # Ubuntu's images have this file. Here it is as lax as can be, and ours must win.
        "etc/ssh/sshd_config.d/60-cloudimg-settings.conf": (
            "PasswordAuthentication yes\nKbdInteractiveAuthentication yes\nPermitRootLogin yes\n"
        ),
    }


def _own_cgroup():
    command = ["findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET"]
    mounted = subprocess.check_output(command, text=True).strip()
    return Path(mounted + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
