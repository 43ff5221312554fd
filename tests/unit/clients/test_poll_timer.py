"""When long-running operations are polled."""

from capz_bastion.clients.azure.polling import PollTimer


def test_the_first_poll_follows_the_usual_duration_and_ignores_an_outlier():
    timer = PollTimer()
    for seconds in (10, 600, 10.2):
        timer.record("subnets", timer.first_poll("subnets"), seconds)
    assert 10 <= timer.first_poll("subnets") <= 11
    assert timer.first_poll("bastionhosts") < 1


def test_until_one_has_finished_the_longest_running_operation_is_the_estimate():
    timer = PollTimer()
    assert timer.next_poll("bastionhosts", 100) == 5
    assert timer.next_poll("bastionhosts", 80) == 20
    assert timer.next_poll("bastionhosts", 2) == 2
    assert timer.next_poll("subnets", 2) == 0.1
