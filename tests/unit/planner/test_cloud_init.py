"""The cloud-init in a plan's Secret, read back as cloud-init reads it."""

import base64

import jsonschema
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.planner.cloud_init_schema import load_schema
from tests.unit.planner.support import assumed_plan, seeded


def line_of(key):
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def on_security_key(line):
    """The same key as a FIDO token would present it."""

    def field(data):
        return len(data).to_bytes(4) + data

    kind, blob = line.split()
    body, kind = base64.b64decode(blob)[4 + len(kind) :], f"sk-{kind}@openssh.com"
    return f"{kind} {base64.b64encode(field(kind.encode()) + body + field(b'ssh:')).decode()}"


ED25519 = line_of(ed25519.Ed25519PrivateKey.from_private_bytes(b"k" * 32))
ECDSA = line_of(ec.derive_private_key(7, ec.SECP256R1()))


def cloud_config(keys):
    steps = assumed_plan({"azureMachine": {"sshPublicKeys": keys}}).steps
    (data,) = (s.body["data"] for s in steps if s.kind == "Secret" and "value" in s.body["data"])
    text = base64.b64decode(data["value"]).decode()
    assert text.startswith("#cloud-config\n")
    return yaml.safe_load(text)


def installed(config):
    return config["users"][0].pop("ssh_authorized_keys")


def test_every_kind_of_key_is_installed():
    keys = [ED25519, ECDSA, line_of(rsa.generate_private_key(65537, 2048))]
    keys += map(on_security_key, (ED25519, ECDSA))
    assert sorted(installed(cloud_config([f"{key}\r\n" for key in keys]))) == sorted(keys)


@pytest.mark.parametrize(
    "comment",
    ['"], "runcmd": ["reboot', "it's #1: a", "Zoë 😀", "\\", "{{ v1.region }} *a &b !!c %d"],
)
def test_a_keys_comment_cannot_change_the_rest_of_the_config(comment):
    config, expected = cloud_config([f"{ED25519} {comment}"]), cloud_config([ED25519])

    assert installed(config) == [f"{installed(expected)[0]} {comment}"]
    assert config == expected


@settings(seeded, max_examples=40)
@given(st.text(st.sampled_from("\r\t\0\x1b\x85\u2028\ufeff\ufffe\"'\\#:- a"), max_size=12))
def test_no_control_character_starts_another_line(comment):
    (line,) = installed(cloud_config([f"{ED25519} {comment}"]))
    assert line.startswith(ED25519) and line.isprintable()


def test_it_passes_the_schema_that_cloud_init_ships():
    validator = jsonschema.Draft4Validator(load_schema())
    config = cloud_config([f"{ED25519} ops", ECDSA])

    assert [error.message for error in validator.iter_errors(config)] == []
    assert not validator.is_valid(config | {"write_files": [{"contents": ""}]})
