"""The flowchart of `plan -o mermaid`."""

from capz_bastion.preview.render import mermaid
from tests.support.plan import (
    INTERNET,
    OFFICE,
    azure_cluster,
    bastion,
    jump,
    plan,
)


def test_the_drawing_leads_from_the_sources_to_the_nodes():
    lines = [
        line.strip() for line in plan(azure_cluster(jump()), output="mermaid").output.split("\n")
    ]

    assert lines[0] == "flowchart LR"
    assert 'b0n0["jump VMs<br>prod-bastion-0"]' in lines
    assert f'b0n1(["{OFFICE}"]) -->|22| b0n0' in lines
    assert 'b0n0 -->|22| b0n3["nodes"]' in lines
    assert not any(INTERNET in line for line in lines)


def test_names_are_escaped_in_the_drawing():
    assert mermaid._label('a"]\n<b>_`') == '"a#34;#93;#10;#60;b#62;#95;#96;"'


def test_the_control_plane_is_drawn_as_a_hop_in_addition_to_capzs_host():
    ours = bastion(controlPlaneNode={"allowedCIDRs": [OFFICE]})
    drawn = plan(azure_cluster({"azureBastion": {}}), ours, output="mermaid").output
    assert 'b1n2["control plane"]' in drawn and 'b1n4["nodes"]' in drawn
    assert "b1n2 -->|22| b1n4" in drawn
