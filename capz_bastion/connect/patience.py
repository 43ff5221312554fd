"""Waiting for an endpoint that should answer soon, and showing that we do."""

import asyncio
import math
import time
from collections.abc import Callable

_RETRY_SECONDS = 2
_NOTICE_SECONDS = 15


class Patience:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify, self._why = notify, ""
        self._until = self._next_notice = -math.inf

    @property
    def remains(self) -> bool:
        return time.monotonic() < self._until

    def extend(self, seconds: float, why: str) -> None:
        if (until := time.monotonic() + seconds) > self._until:
            self._until, self._why = until, why

    async def pause(self, problem: str) -> bool:
        """Wait before the next attempt. False, at once, if the time is up."""
        if (now := time.monotonic()) >= self._until:
            return False
        if now >= self._next_notice:
            left, self._next_notice = math.ceil(self._until - now), now + _NOTICE_SECONDS
            self._notify(f"{self._why} Trying for {left} more seconds: {problem}")
        await asyncio.sleep(_RETRY_SECONDS)
        return True
