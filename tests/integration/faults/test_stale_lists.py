"""Particular stale listings that the random sequences meet only now and then."""

from capz_bastion.api.bastion import Bastion
from tests.support.site import HOME, JUMP_VM_KINDS, spec_for


def test_an_object_that_a_listing_lacks_is_still_removed(rig):
    controller = rig.cluster()
    site, run = controller.site, rig.lab.run
    site.write(spec_for("azureMachine"))
    run(controller.settle())
    assert all(site.ours(kind) for kind in JUMP_VM_KINDS)

    controller.kube.stale = lambda kind, earlier: [] if kind in JUMP_VM_KINDS else None
    site.delete("Bastion")
    run(controller.settle())
    assert site.get("Bastion") is None
    assert not any(site.ours(kind) for kind in JUMP_VM_KINDS)


def test_an_old_spec_in_a_listing_brings_back_nothing(rig):
    controller = rig.cluster()
    site, run = controller.site, rig.lab.run
    site.write(spec_for("controlPlaneNode"))
    run(controller.settle())
    old = list(map(Bastion, site.all("Bastion")))
    site.write(spec_for("controlPlaneNode", allowedCIDRs=[HOME]) | {"closePublicSSH": False})
    run(controller.settle())
    rules = site.our_rules()
    assert list(rules) == ["nodes_allow"]

    controller.kube.stale = lambda kind, earlier: old if kind == "Bastion" else None
    run(controller.one_pass())
    assert site.our_rules() == rules
