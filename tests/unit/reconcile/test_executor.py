"""Which steps the executor runs, in what order, and what it remembers of their failures."""

import asyncio

import pytest

from capz_bastion.api.inventory import Component
from capz_bastion.errors import BastionError, Stale
from capz_bastion.planner.plan import Plan, Step
from capz_bastion.reasons import Reason
from capz_bastion.reconcile.executor import Executor, ResourceLocks

NETWORK = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network"
REFUSED = BastionError(Reason.AZURE_REFUSED, "Azure said no")


def step(kind, resource_id, verb="create", after=(), **fields):
    depends_on = frozenset(other.key for other in after)
    return Step(verb, kind, resource_id, Component.JUMP_VM, "", depends_on=depends_on, **fields)


def ip(name, **fields):
    return step("PublicIP", f"{NETWORK}/publicIPAddresses/{name}", **fields)


def rule(name, nsg="nsg", **fields):
    rule_id = f"{NETWORK}/networkSecurityGroups/{nsg}/securityRules/{name}"
    return step("SecurityRule", rule_id, **fields)


class Driver:
    """Drives an executor as passes do. Every step takes ten seconds on the virtual clock."""

    def __init__(self, loop, locks=None):
        self.loop, self.executor = loop, Executor(locks or ResourceLocks(), self._wake)
        # What to raise, by the step's name.
        self.failures = {}
        # Each step's name with the time when it began, and each request for a pass with its time.
        self.started, self.woken = [], []

    def start(self, *steps, generation=1, busy=(), urgent=False):
        async def execute(step):
            self.started.append((step.name, self.loop.time()))
            await asyncio.sleep(10)
            if step.name in self.failures:
                raise self.failures[step.name]

        async def one_pass():
            in_flight, plan = self.executor.interrupt(), Plan(steps, (), busy=busy)
            self.executor.start(plan, execute, in_flight, generation, urgent=urgent)

        self.loop.run_until_complete(one_pass())

    def run(self, *steps, **options):
        """Start the steps, and let more time pass than they and any backoff need."""
        self.start(*steps, **options)
        self.loop.advance(1000)

    def _wake(self, urgent):
        self.woken.append((self.loop.time(), urgent))


@pytest.fixture
def driver(virtual_loop):
    driver = Driver(virtual_loop)
    yield driver
    virtual_loop.run_until_complete(driver.executor.stop())


A, B = ip("a"), ip("b")


@pytest.mark.parametrize(
    ("steps", "started"),
    [
        pytest.param([A, B], {"a": 0, "b": 0}, id="independent steps run at once"),
        pytest.param([ip("c", after=[A]), A], {"a": 0, "c": 10}, id="a step waits for another"),
        pytest.param(
            [A, ip("b", after=[A]), ip("c", after=[A, B])],
            {"a": 0, "b": 10, "c": 20},
            id="a step waits for all that it depends on",
        ),
        pytest.param(
            [rule("a"), rule("b", "NSG"), rule("c", "other")],
            {"a": 0, "b": 10, "c": 0},
            id="writes to one NSG take turns",
        ),
        pytest.param([ip("a", blocked_by="the VM"), B], {"b": 0}, id="a blocked step never runs"),
        pytest.param(
            [ip("a", blocked_by="the VM"), ip("b", after=[A])],
            {},
            id="nor does one that depends on it",
        ),
        pytest.param(
            [rule("a"), rule("open", for_grant=True), rule("close", verb="delete", for_grant=True)],
            {"close": 0, "open": 10, "a": 20},
            id="closing a grant comes first and opening one second",
        ),
    ],
)
def test_when_each_step_starts(driver, steps, started):
    driver.run(*steps)

    assert sorted(driver.started) == sorted(started.items())
    assert not driver.executor.active


@pytest.mark.parametrize(
    ("shared", "second_starts"),
    [
        pytest.param(rule("a"), 10, id="an NSG is shared"),
        pytest.param(step("Secret", "a"), 0, id="a Secret's name is not"),
    ],
)
def test_two_clusters_take_turns_only_at_an_azure_resource(driver, shared, second_starts):
    other = Driver(driver.loop, driver.executor.locks)

    driver.start(shared)
    other.run(shared)

    assert (driver.started, other.started) == ([("a", 0)], [("a", second_starts)])


def test_a_failure_holds_back_only_the_steps_that_depend_on_it(driver):
    failing = rule("a")
    steps = failing, rule("same-nsg"), ip("dependent", after=[failing])
    driver.failures["a"] = REFUSED

    driver.run(*steps)

    assert dict(driver.started).keys() == {"a", "same-nsg"}
    assert driver.executor.errors(Plan(steps, ())) == {failing.key: REFUSED}


def test_a_bug_in_a_step_is_logged_and_reported_without_its_text(driver, caplog):
    driver.failures["a"] = KeyError("perhaps a secret")

    driver.run(A)

    error = driver.executor.error_of(A)
    assert error.reason == Reason.INTERNAL_ERROR
    assert "KeyError" in str(error) and "secret" not in str(error)
    assert "Traceback" in caplog.text


def test_a_failed_step_waits_for_its_backoff_and_a_success_clears_the_error(driver):
    driver.failures["a"] = REFUSED
    driver.start(A)
    driver.loop.advance(10.5)
    del driver.failures["a"]

    driver.start(A)
    assert 1.5 <= driver.executor.seconds_to_retry <= 2.5
    driver.loop.advance(100)
    assert (len(driver.started), driver.executor.seconds_to_retry) == (1, 0)

    driver.run(A)
    assert (len(driver.started), driver.executor.error_of(A)) == (2, None)


@pytest.mark.parametrize(
    ("next_step", "generation"),
    [pytest.param(A, 2, id="an edit"), pytest.param(ip("a", verb="delete"), 1, id="a deletion")],
)
def test_a_backoff_does_not_delay(driver, next_step, generation):
    driver.failures["a"] = REFUSED
    driver.start(A)
    driver.loop.advance(10.5)

    driver.run(next_step, generation=generation)

    assert driver.started == [("a", 0), ("a", 10.5)]


def test_a_lost_race_is_reported_only_the_third_time(driver):
    race = driver.failures["a"] = Stale(Reason.AZURE_CHANGED, "the etag has changed")
    reported = []

    for _ in range(3):
        driver.run(A)
        reported.append(driver.executor.error_of(A))

    assert reported == [None, None, race]


def test_a_write_that_someone_keeps_undoing_is_reported_the_fourth_time(driver):
    for verb in ("create", "update", "create"):
        driver.run(ip("a", verb=verb))
        assert driver.executor.error_of(A) is None

    driver.run(A)

    assert driver.executor.error_of(A).reason == Reason.WRITE_UNDONE


def test_a_failure_is_forgotten_once_its_resource_is_neither_planned_nor_busy(driver):
    driver.failures["a"] = REFUSED
    driver.run(A)

    driver.run(busy=(A.key,))
    assert (driver.executor.error_of(A), driver.executor.idle) == (REFUSED, False)

    driver.run()
    assert (driver.executor.error_of(A), driver.executor.idle) == (None, True)


def test_a_new_plan_replaces_the_steps_that_have_not_started(driver):
    driver.start(A, ip("dropped", after=[A]))
    driver.loop.advance(5)

    driver.run(B)

    assert driver.started == [("a", 0), ("b", 5)]


def test_an_interrupt_lets_running_steps_finish_and_starts_no_more(driver):
    driver.start(rule("a"), rule("b"))

    assert driver.executor.interrupt() == {rule("a").lock_key}
    driver.loop.advance(100)

    assert (driver.started, driver.woken) == ([("a", 0)], [(10, False)])


def test_a_plan_that_was_read_during_a_write_leaves_that_resource_to_the_next_pass(driver):
    driver.start(rule("a"))

    driver.run(rule("a"), rule("same-nsg"), ip("dependent", after=[rule("a")]), B)

    assert dict(driver.started).keys() == {"a", "b"}


@pytest.mark.parametrize(
    ("steps", "urgent", "woken"),
    [
        pytest.param([rule("a"), rule("b")], False, [(20, False)], id="once after the last step"),
        pytest.param([A], True, [(10, True)], id="urgently for a removal"),
        pytest.param(
            [rule("fails"), rule("b")], False, [(10, False), (20, False)], id="after a failure"
        ),
        pytest.param(
            [rule("a", for_grant=True), rule("b", for_grant=True), rule("c")],
            False,
            [(20, True), (30, False)],
            id="urgently after the last write for a grant",
        ),
    ],
)
def test_it_asks_for_another_pass(driver, steps, urgent, woken):
    driver.failures["fails"] = REFUSED

    driver.run(*steps, urgent=urgent)

    assert driver.woken == woken


def test_stopping_cancels_running_steps_and_asks_for_no_pass(driver):
    driver.start(rule("a"), rule("b"))

    driver.loop.run_until_complete(driver.executor.stop())
    assert driver.executor.idle
    driver.loop.advance(100)

    assert (driver.started, driver.woken) == ([("a", 0)], [])
