"""What users add to the cloud-init, as cloud-init reads it and as the VM runs it."""

import base64
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from hypothesis import given, settings
from hypothesis import strategies as st

from capz_bastion.planner.strategies.jump_vm import additions
from tests.support.memory.cluster import jump_vm, network_id
from tests.support.memory.people import with_access
from tests.unit.planner.cloud_init_schema import load_schema
from tests.unit.planner.support import assumed_plan, seeded
from tests.unit.planner.test_rollout import start, vm_writes


def certificate():
    key, name = (
        Ed25519PrivateKey.from_private_bytes(b"c" * 32),
        x509.Name.from_rfc4514_string("CN=x"),
    )
    times = datetime(2026, 1, 1, tzinfo=UTC), datetime(2036, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *times)
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()


FROM_SECRET = {"path": "/etc/agent.conf", "contentFrom": {"secret": {"name": "agent", "key": "k"}}}
EVERYTHING = {
    "packages": ["tcpdump", "jq=1.7.1-3"],
    "files": [{"path": "/etc/motd", "content": "hello", "permissions": "640", "owner": "capi"}],
    "caCerts": [f"Our root\n{certificate()}"],
    "commands": ['echo "${HOME}"'],
}


def config_in(secret):
    return yaml.safe_load(base64.b64decode(secret["data"]["value"]))


def planned(added=None):
    steps = assumed_plan(jump_vm(cloudInit=added)).steps
    return next(
        config_in(s.body) for s in steps if s.kind == "Secret" and "value" in s.body["data"]
    )


def booted(cluster):
    machine = cluster.get("Machine", cluster.our_names("Machine")[0])
    return config_in(cluster.get("Secret", machine["spec"]["bootstrap"]["dataSecretName"]))


def files_of(config):
    encoded = (file for file in config["write_files"] if file.get("encoding") == "b64")
    return {file["path"]: base64.b64decode(file["content"]) for file in encoded}


def test_it_passes_the_schema_that_cloud_init_ships():
    validator, config = jsonschema.Draft4Validator(load_schema()), planned(EVERYTHING)

    assert [error.message for error in validator.iter_errors(config)] == []
    assert not validator.is_valid(config | {"ca_certs": {"trusted": 1}})


def test_our_own_settings_stay_and_nothing_of_the_users_runs_before_sshd():
    plain, config = planned(), planned(EVERYTHING)

    ours = len(plain["write_files"])
    assert {k: config[k] for k in plain} | {"write_files": config["write_files"][:ours]} == plain
    assert config.keys() - plain.keys() == {"ca_certs", "runcmd"}
    assert config["runcmd"] == [["systemctl", "enable", "--now", "--no-block", additions.UNIT]]
    assert config["ca_certs"] == {"trusted": [certificate()]}
    motd = config["write_files"][-1]
    assert (motd["defer"], motd["permissions"]) == (True, "0640")


@settings(seeded, max_examples=30)
@given(st.text(st.sampled_from("\n\r\0\x1b\x7f\x85\u2028\ufffe😀\"'\\#:-${}a "), max_size=12))
def test_any_text_arrives_as_it_was_written(text):
    files = files_of(planned({"files": [{"path": "/a", "content": text}], "commands": [text]}))
    assert files["/a"] == files[f"{additions.FOLDER}/command-00"] == text.encode()


def run_on_a_vm(tmp_path, added, *, calls_without_route=0, broken="no-such-package", boots=1):
    """Run the service's script with a stand-in for apt-get. Returns its status and what it did."""
    for path, content in files_of(planned(added)).items():
        (tmp_path / Path(path).name).write_bytes(content)
    programs = tmp_path / "bin"
    programs.mkdir()
    scripts = {
        "sleep": "",
        "chown": 'echo "$1" "$2" >>"$LOG"',
        "apt-get": f"""for last; do :; done
            echo "$last" >>"$LOG"
            [ "$last" != {broken} ] && [ "$(wc -l <"$LOG")" -gt {calls_without_route} ]""",
    }
    for name, text in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o700)
    for name in ("sh", "dirname", "touch", "wc"):
        (programs / name).symlink_to(shutil.which(name))
    env = {"PATH": str(programs), "LOG": str(tmp_path / "log")}
    for _ in range(boots):
        command = ["/bin/sh", "-c", 'SERVICE=$$ exec sh "$0"', tmp_path / "run"]
        done = subprocess.run(command, env=env, timeout=60, capture_output=True)
    assert (tmp_path / "finished").exists()
    return done.returncode, (tmp_path / "log").read_text().split()


def test_packages_wait_for_a_route_out_and_commands_for_the_packages(tmp_path):
    commands = [f'echo {number} >>"${{LOG}}"' for number in range(11)]

    result = run_on_a_vm(
        tmp_path, {"packages": ["jq"], "commands": commands}, calls_without_route=4
    )

    assert result == (0, [*["update", "jq"] * 3, *map(str, range(11))])


def test_an_addition_that_fails_is_reported_and_stops_no_other(tmp_path):
    added = {
        "packages": ["no-such-package", "jq"],
        "commands": ["exit 1", '"', 'echo last >>"$LOG"'],
    }
    assert run_on_a_vm(tmp_path, added) == (1, ["update", "no-such-package", "jq", "last"])


def test_a_broken_repository_holds_up_nothing_and_owners_are_set_after_the_packages(tmp_path):
    added = {"packages": ["nginx"], **file_at("/srv/page", owner="www-data")}
    result = run_on_a_vm(tmp_path, added, broken="update")
    assert result == (0, ["update", "nginx", "www-data", "/srv/page"])


def test_a_command_that_reboots_is_not_run_again_and_the_later_ones_are(tmp_path):
    commands = [
        'echo first >>"$LOG"',
        'echo reboot >>"$LOG"; kill $SERVICE',
        'echo last >>"$LOG"',
    ]
    added = {"packages": ["jq"], "commands": commands, **file_at("/srv/page", owner="me")}
    result = run_on_a_vm(tmp_path, added, boots=2)
    assert result == (0, ["update", "jq", "me", "/srv/page", "first", "reboot", "last"])


def test_commands_alone_wait_for_no_route(tmp_path):
    assert run_on_a_vm(tmp_path, {"commands": ['echo ran >>"$LOG"']}) == (0, ["ran"])


@pytest.mark.parametrize("field", EVERYTHING)
def test_each_kind_of_addition_replaces_the_vm(cluster, field):
    start(cluster)
    cluster.converge(jump_vm(cloudInit={field: EVERYTHING[field]}))
    assert vm_writes(cluster) == ["DELETE 0", "PUT 0"]


def test_no_additions_and_a_new_script_of_ours_replace_no_vm(cluster, monkeypatch):
    start(cluster)
    cluster.converge(jump_vm(cloudInit={"packages": []}))
    assert vm_writes(cluster) == []

    cluster.converge(jump_vm(cloudInit=EVERYTHING)).azure.writes.clear()
    monkeypatch.setitem(additions._OUR_FILES, f"{additions.FOLDER}/run", "true")
    assert vm_writes(cluster.converge()) == []


def test_a_secrets_content_reaches_only_the_vm_and_only_its_change_replaces_that(cluster):
    cluster.start().create("Secret", "agent", stringData={"k": "hunter2"})
    cluster.converge(jump_vm(cloudInit={"files": [FROM_SECRET]})).azure.writes.clear()
    assert files_of(booted(cluster)) == {"/etc/agent.conf": b"hunter2"}
    assert booted(cluster)["write_files"][-1]["permissions"] == "0600"
    public = json.dumps([cluster.get("Bastion"), cluster.api.list("Event")])
    assert "hunter2" not in public and base64.b64encode(b"hunter2").decode() not in public

    cluster.patch("Secret", "agent", data={"other": "eA=="})
    assert vm_writes(cluster.converge()) == []
    cluster.patch("Secret", "agent", data={"k": base64.b64encode(b"\xff\0").decode()})
    assert files_of(booted(cluster.converge())) == {"/etc/agent.conf": b"\xff\0"}


def from_secret(name, key):
    return {"files": [{"path": "/a", "contentFrom": {"secret": {"name": name, "key": key}}}]}


def file_at(*paths, **fields):
    return {"files": [{"path": path, "content": "", **fields} for path in paths]}


@pytest.mark.parametrize(
    ("added", "reason", "field"),
    [
        (from_secret("absent", "k"), "NotFound", ".files[0].contentFrom.secret.name"),
        (from_secret("large", "absent"), "NotFound", ".files[0].contentFrom.secret.key"),
        (from_secret("demo-bastion-ca", "k"), "Conflict", ".files[0].contentFrom.secret.name"),
        (from_secret("large", "k"), "SpecTooLarge", ""),
        (file_at("/a", content="x" * 50_000), "SpecTooLarge", ""),
        (file_at("/a", content="x" * 48_500), "SpecTooLarge", ""),
        (file_at("/etc/ssh/sshd_config.d/0.conf"), "InvalidValue", ".files[0].path"),
        (file_at("/etc/../etc/ssh/sshd_config"), "InvalidValue", ".files[0].path"),
        (file_at("//etc/ssh/sshd_config"), "InvalidValue", ".files[0].path"),
        (file_at("/etc/passwdqc.conf", "/run/nologin"), "InvalidValue", ".files[1].path"),
        (file_at("/a", "/a"), "InvalidValue", ".files[1].path"),
        (file_at("/a", permissions=420), "InvalidValue", ".files[0].permissions"),
        ({"files": [{"path": "/a"}]}, "MissingField", ".files[0]"),
        ({"packages": ["jq; reboot"]}, "InvalidValue", ".packages[0]"),
        ({"packages": ["openssh-server-"]}, "InvalidValue", ".packages[0]"),
        ({"caCerts": [certificate()[:100]]}, "InvalidValue", ".caCerts[0]"),
    ],
)
def test_a_bad_addition_is_refused_before_any_vm_is_touched(cluster, added, reason, field):
    cluster.start(with_access(certificates=True)).create(
        "Secret", "large", stringData={"k": "x" * 50_000}
    )
    before = cluster.endpoints(), cluster.our_objects()

    cluster.apply(with_access(jump_vm(cloudInit=added), certificates=True)).settle()

    assert cluster.reason() == reason
    assert cluster.condition()["message"].startswith(f"spec.azureMachine.cloudInit{field}: ")
    assert "Fix: " in cluster.condition()["message"]
    assert (cluster.endpoints(), cluster.our_objects()) == before


@pytest.mark.parametrize(
    ("fields", "warns"),
    [
        ({}, False),
        ({"publicIP": {"enabled": False}}, True),
        ({"publicIP": {"enabled": False}, "subnet": {"routeTable": {"name": "firewall"}}}, False),
    ],
)
def test_packages_without_a_route_out_get_a_warning_before_there_is_a_vm(cluster, fields, warns):
    route = {
        "addressPrefix": "0.0.0.0/0",
        "nextHopType": "VirtualAppliance",
        "nextHopIpAddress": "10.9.0.4",
    }
    table = {"location": "eastus", "properties": {"routes": [{"name": "out", "properties": route}]}}
    cluster.start().azure.put(network_id("routeTables/firewall"), table)

    cluster.apply(jump_vm(cloudInit={"packages": ["jq"]}, **fields)).reconcile()

    warnings = [(w["reason"], w["field"]) for w in cluster.get("Bastion")["status"]["warnings"]]
    assert warnings == [("NoOutboundAccess", "spec.azureMachine.cloudInit.packages")] * warns
