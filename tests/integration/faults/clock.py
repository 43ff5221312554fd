"""A clock for each controller in this process, so that a test can skip the idle time."""

from contextvars import ContextVar
from datetime import UTC, datetime, timedelta


class Clock:
    """Only the controller sees it. The API server still stamps objects with the real time."""

    def __init__(self):
        self.ahead = timedelta(0)

    def now(self):
        return datetime.now(UTC) + self.ahead

    def skip(self, **duration):
        self.ahead += timedelta(**duration)

    def reset(self):
        self.ahead = timedelta(0)

    def from_now(self, **duration):
        return (self.now() + timedelta(**duration)).strftime("%Y-%m-%dT%H:%M:%SZ")


clock_of_task = ContextVar("clock_of_task")


class TaskDatetime:
    """Stands in for `datetime` in the reconciler, which several controllers share."""

    @staticmethod
    def now(zone):
        return clock_of_task.get().now().astimezone(zone)
