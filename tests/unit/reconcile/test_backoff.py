"""How long a failed step waits before it is tried again."""

import pytest

from capz_bastion.errors import BastionError, SpecError, Stale, Transient, Waiting
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.backoff import pause_after


@pytest.mark.parametrize(
    ("kind", "first", "jitter", "longest"),
    [
        (Stale, 0.1, 0.1, 30),
        (Transient, 0.5, 0.5, 60),
        (Waiting, 2, 1, 60),
        (BastionError, 2, 1, 300),
        (SpecError, 2, 1, 300),
    ],
)
def test_the_pause_doubles_up_to_a_limit_for_the_type_of_error(kind, first, jitter, longest):
    error = kind(Reason.AZURE_REFUSED, "it failed")

    for attempts, least in ((1, first), (2, 2 * first), (5, 16 * first)):
        assert least <= pause_after(error, attempts) <= least + jitter
    assert pause_after(error, 12) == pause_after(error, 100_000) == longest


def test_steps_that_fail_together_do_not_retry_together():
    error = Transient(Reason.AZURE_UNAVAILABLE, "it failed")

    assert len({pause_after(error, 1) for _ in range(10)}) > 1


@pytest.mark.parametrize(
    ("retry_after", "attempts", "pause"), [(20, 1, 20), (90, 12, 90), (20, 12, 60)]
)
def test_the_pause_is_never_shorter_than_azure_asked_for(retry_after, attempts, pause):
    error = Transient(Reason.AZURE_THROTTLED, "slow down")
    error.retry_after = retry_after

    assert pause_after(error, attempts) == pause
