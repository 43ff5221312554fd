"""The cloud-init of a jump VM for certificates, against cloud-init's own schema."""

import jsonschema
import yaml

from capz_bastion.model.keys import HostKey, PublicKey, encode_host_key
from capz_bastion.planner.strategies.jump_vm import cloud_init
from tests.support.keys import KEY, OTHER_KEY
from tests.unit.planner.cloud_init_schema import load_schema


def test_with_cas_and_no_key_it_passes_the_schema():
    cas = [PublicKey(*line.split()) for line in (KEY, OTHER_KEY)]
    config = yaml.safe_load(cloud_init.render([], HostKey.load(encode_host_key(b"h" * 32)), cas))

    errors = jsonschema.Draft4Validator(load_schema()).iter_errors(config)

    assert [error.message for error in errors] == []
    assert [user["name"] for user in config["users"]] == ["capi", "capz-jump"]
