"""Validating the fields that `plan` reads in other projects' objects."""

import pytest

from capz_bastion.preview.loading.schemas import BY_KIND, check, reaches


@pytest.mark.parametrize(
    ("spec", "field", "cause"),
    [
        ([], "spec", "this is not a mapping"),
        ({"vmSize": "a b"}, "spec.vmSize", "this is not a valid name"),
        ({"osDisk": {"diskSizeGB": "30"}}, "spec.osDisk.diskSizeGB", "this is not a whole number"),
        ({"osDisk": {"diskSizeGB": True}}, "spec.osDisk.diskSizeGB", "this is not a whole number"),
        ({"networkInterfaces": {}}, "spec.networkInterfaces", "this is not a list"),
        ({"networkInterfaces": [None]}, "spec.networkInterfaces[0]", "this is not a mapping"),
        ({"osDisk": "${X}"}, "spec.osDisk", "the variable X was never filled in"),
        ({"image": {"a": {"b": "${X}"}}}, "spec.image.a.b", "the variable X was never filled in"),
    ],
)
def test_an_error_names_the_field_the_cause_and_a_fix(spec, field, cause):
    (found,) = check({"spec": spec}, BY_KIND["AzureMachine"])
    assert (found.field, found.cause) == (field, cause)
    assert found.fix


def test_empty_names_and_fields_that_we_do_not_read_pass():
    assert not list(check({"spec": {"vmSize": "", "other": "${X}"}}, BY_KIND["AzureMachine"]))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("spec", True),
        ("spec/identityRef", False),
        ("spec/additionalTags/team", True),
        ("spec/bastionSpec/azureMachine/replicas", True),
        ("spec/networkSpec/subnets/0/cidrBlocks/-", True),
        ("spec/networkSpec/subnets/0/natGateway", False),
    ],
)
def test_a_patch_reaches_only_the_fields_that_we_read(path, expected):
    assert reaches(BY_KIND["AzureCluster"], path.split("/")) == expected
