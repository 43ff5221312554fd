"""Rendering clusterctl templates."""

import pytest

from tests.support.flavors import render


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("${A}-${A}", "a-a"),
        ("${A:=x} ${B:=x} ${B=x} ${B:-x} ${EMPTY:=x}", "a x x x x"),
        ("${B:=${A}-vnet}/${B:=${C:=deep}}", "a-vnet/deep"),
        ('${B:=""}', '""'),
        ("$A $${A} {{ x }}", "$A ${A} {{ x }}"),
    ],
)
def test_variables_are_filled_in(text, rendered):
    assert render(text, {"A": "a", "EMPTY": ""}) == rendered


@pytest.mark.parametrize("text", ["${B}", "${B:=}", "${C:=${B}}"])
def test_a_variable_without_a_default_is_required(text):
    with pytest.raises(KeyError, match="B"):
        render(text, {})
