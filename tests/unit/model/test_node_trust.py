"""Recognising the trust patch. `tests/integration/sandbox` shows what sshd makes of it."""

import pytest

from capz_bastion.model import node_trust

CA, CONFIG = node_trust.files("prod-bastion-ca")
COMMANDS = [node_trust.COMMAND]


def test_the_patch_is_recognised_among_other_entries():
    spec = node_trust.patch("prod-bastion-ca")
    spec["files"].append({"path": "/etc/kubernetes/azure.json", "content": "{}"})
    spec["preKubeadmCommands"].append("true")

    assert node_trust.trusted_secret(spec) == "prod-bastion-ca"


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (None, None),
        ([CA], COMMANDS),
        ([CONFIG], COMMANDS),
        ([CA, CONFIG], []),
        ([CA, CONFIG, CONFIG | {"content": ""}], COMMANDS),
        ([CA | {"contentFrom": {"secret": {"name": "ca", "key": "other"}}}, CONFIG], COMMANDS),
    ],
)
def test_a_part_of_the_patch_is_no_trust(files, commands):
    assert node_trust.trusted_secret({"files": files, "preKubeadmCommands": commands}) is None


def test_no_template_language_finds_anything_to_expand():
    assert not set("${}\\") & set(node_trust.COMMAND + CONFIG["content"])
