"""A merged kubeconfig with an exec plugin, against the real API server."""

import json
import os
import sys

import yaml


def test_a_login_plugin_is_run_again_when_its_token_is_refused(lab, tmp_path):
    config = yaml.safe_load(lab.sandbox.kubeconfig.read_text())
    user = config["users"][0]["user"]
    tokens = tmp_path / "tokens"
    tokens.write_text(json.dumps([user.pop("token"), "expired"]))
    plugin = (
        f"import json, pathlib; p = pathlib.Path({str(tokens)!r});"
        "left = json.loads(p.read_text());"
        "print(json.dumps({'status': {'token': left.pop()}})); p.write_text(json.dumps(left))"
    )
    version = "client.authentication.k8s.io/v1"
    user["exec"] = {"apiVersion": version, "command": sys.executable, "args": ["-c", plugin]}
    # Split over two files, beside one that is missing, and behind a proxy that is down.
    (tmp_path / "users").write_text(yaml.safe_dump(config | {"clusters": [], "contexts": []}))
    (tmp_path / "rest").write_text(yaml.safe_dump(config | {"users": []}))
    paths = os.pathsep.join(str(tmp_path / name) for name in ("missing", "users", "rest"))
    env = lab.env | {"KUBECONFIG": paths, "HTTPS_PROXY": "http://127.0.0.1:1"}

    result = lab.cli("status", "-n", "kube-system", "-o", "json", env=env)

    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["bastions"] == []
    assert tokens.read_text() == "[]"
