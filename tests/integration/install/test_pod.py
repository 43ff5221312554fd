"""The controller starts as it would in its Pod: a UID without a name, and a mounted token."""

import os
import sys
from pathlib import Path

import yaml

from capz_bastion.sandbox.processes import Child
from tests.support.site import spec_for

IN_A_POD = """
import getpass, pathlib, sys
from lightkube import KubeConfig
from capz_bastion.cli import main

def no_such_user():
    raise KeyError("getpwuid(): uid not found: 65532")

mounted = KubeConfig.from_service_account(pathlib.Path(sys.argv.pop(1)))
getpass.getuser, KubeConfig.from_env = no_such_user, lambda: mounted
main()
"""


def test_it_runs_on_the_service_accounts_token_as_a_user_without_a_name(lab, site, tmp_path):
    lab.stop_controller()
    env = dict(lab.controller_env)
    config = yaml.safe_load(Path(env.pop("KUBECONFIG")).read_text())
    cluster = config["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    (tmp_path / "namespace").write_text("capz-bastion-system")
    (tmp_path / "ca.crt").symlink_to(cluster["certificate-authority"])
    host, port = cluster["server"].removeprefix("https://").split(":")
    env |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port, "HOME": os.devnull}
    command = [sys.executable, "-c", IN_A_POD, tmp_path, "run", "--namespace", site.namespace]

    controller = lab.run(Child.start(command, tmp_path / "log", env=env))
    try:
        assert site.start().converge(spec_for("controlPlaneNode"))["endpoints"]
    finally:
        lab.run(controller.stop())
    assert "OS signals are ignored" not in (tmp_path / "log").read_text()
