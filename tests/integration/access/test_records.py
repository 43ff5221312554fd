"""The record of a grant that was gone before any pass saw it end."""

import signal

from capz_bastion.api import marks
from tests.support.lab import eventually
from tests.support.people import in_minutes, record_of, wait_for_reason
from tests.support.site import HOME, spec_for


def test_a_grant_that_vanishes_while_no_controller_runs_is_closed_and_recorded(lab, site):
    site.start().converge(spec_for("controlPlaneNode"))
    spec = {"clusterName": site.name, "cidrs": [HOME], "expiresAt": in_minutes(60)}
    site.create("BastionGrant", "g", spec=spec)
    wait_for_reason(site, "g", "InForce")

    lab.stop_controller(grace=0)
    site.patch("BastionGrant", "g", {"metadata": {"finalizers": None}})
    site.delete("BastionGrant", "g")
    assert "closedAt" not in record_of(site, "g")
    lab.start_controller()
    eventually(lambda: record_of(site, "g").get("closedAt"))
    assert not site.admits(HOME)
    assert (
        f'"namespace": "{site.namespace}", "clusterName": "demo", "grant": "g"'
        in lab.controller_log
    )


def test_a_grant_that_clusterctl_takes_between_two_passes_is_moved_and_not_revoked(lab, site):
    site.start().converge(spec_for("controlPlaneNode"))
    spec = {"clusterName": site.name, "cidrs": [HOME], "expiresAt": in_minutes(60)}
    site.create("BastionGrant", "g", spec=spec)
    wait_for_reason(site, "g", "InForce")
    site.patch("Cluster", site.name, {"spec": {"paused": True}})

    lab.controller.process.send_signal(signal.SIGSTOP)
    try:
        site.patch("BastionGrant", "g", {"metadata": {"annotations": {marks.DELETE_FOR_MOVE: ""}}})
        site.delete("BastionGrant", "g")
        site.patch("BastionGrant", "g", {"metadata": {"finalizers": []}})
    finally:
        lab.controller.process.send_signal(signal.SIGCONT)
    eventually(lambda: record_of(site, "g")["state"] == "Moved")
    assert "closedAt" not in record_of(site, "g")
