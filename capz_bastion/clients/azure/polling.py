"""Waits for Azure's long-running operations, with few polls and little delay.

The SDK's poller raises on a single 429, and saw a 4 s write end after 6.0 s and 3 reads. Once it
has timed one such write, this one takes 4.1 s and 1 or 2 reads (benchmarks/azure_sdk.py).
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable

import tenacity
from azure.core.rest import AsyncHttpResponse

from capz_bastion.clients.azure.errors import json_body, retry_after_of, translate_error
from capz_bastion.errors import Transient
from capz_bastion.reasons import Reason

_SHORTEST, _LONGEST, _TIMEOUT_SECONDS = 0.05, 30.0, 3600
_FINAL_STATES = ("Succeeded", "Failed", "Canceled")


class PollTimer:
    """Times the polls of an operation by how long others of its kind have recently taken."""

    def __init__(self) -> None:
        self._durations: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=8))
        self._longest_running: dict[str, float] = defaultdict(float)

    def first_poll(self, kind: str) -> float:
        # Use the shortest duration, so that one slow operation doesn't delay those that follow.
        return min(max(_SHORTEST, min(self._durations[kind], default=0)), _LONGEST)

    def next_poll(self, kind: str, elapsed: float) -> float:
        """An operation that takes as long as others of its kind is seen to end at most 5% late."""
        self._longest_running[kind] = max(self._longest_running[kind], elapsed)
        # Until an operation of this kind has finished, estimate from the longest-running one.
        expected = min(self._durations[kind], default=self._longest_running[kind])
        # At most double the time waited so far: the estimate may come from a stuck operation.
        remaining = min(expected - elapsed, elapsed)
        return min(max(_SHORTEST, elapsed * 0.05, remaining), _LONGEST)

    def record(self, kind: str, first_poll: float, last_unfinished: float | None) -> None:
        """`last_unfinished` is when a poll last saw it running, which a late poll can't inflate."""
        sooner = first_poll * 0.98
        self._durations[kind].append(sooner if last_unfinished is None else last_unfinished * 1.04)


async def wait_for_operation(
    accepted: AsyncHttpResponse,
    poll: Callable[[str], Awaitable[AsyncHttpResponse]],
    timer: PollTimer,
    kind: str,
    about: str,
) -> None:
    """Return once the operation that `accepted` announces has succeeded. `poll` reads a URL."""
    status_url = accepted.headers.get("Azure-AsyncOperation")
    location = accepted.headers.get("Location") if accepted.status_code == 202 else None
    if not (url := status_url or location):
        return

    began = time.monotonic()
    first_poll, last_unfinished = retry_after_of(accepted) or timer.first_poll(kind), None

    def is_unfinished(response: AsyncHttpResponse) -> bool:
        nonlocal last_unfinished
        status = json_body(response).get("status") if status_url else None
        finished = status in _FINAL_STATES if status_url else response.status_code != 202
        last_unfinished = last_unfinished if finished else time.monotonic() - began
        return not finished

    await asyncio.sleep(first_poll)
    polls = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(is_unfinished) | tenacity.retry_if_exception_type(Transient),
        wait=lambda state: requested_wait(state) or timer.next_poll(kind, time.monotonic() - began),
        stop=tenacity.stop_after_delay(_TIMEOUT_SECONDS),
        retry_error_callback=lambda _: None,
    )
    final: AsyncHttpResponse | None = await polls(poll, url)
    if final is None:
        raise Transient(Reason.AZURE_UNAVAILABLE, f"{about}: the operation never finished")
    timer.record(kind, first_poll, last_unfinished)
    if status_url and (state := json_body(final).get("status")) != "Succeeded":
        error = json_body(final).get("error") or {}
        raise translate_error(200, error | ({"code": state} if state == "Canceled" else {}), about)


def requested_wait(state: tenacity.RetryCallState) -> float:
    """The Retry-After of the last attempt, whether it raised or returned a response."""
    if state.outcome and state.outcome.failed:
        return float(getattr(state.outcome.exception(), "retry_after", 0))
    return retry_after_of(state.outcome.result()) if state.outcome else 0
