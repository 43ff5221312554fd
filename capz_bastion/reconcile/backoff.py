"""How long to wait before a retry, by the type of error."""

import random

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from capz_bastion.errors import BastionError, Stale, Transient, Waiting

# In seconds: the first pause, the longest, and the most jitter. The first type that fits counts.
_PAUSES = {
    Stale: (0.1, 30, 0.1),
    Transient: (0.5, 60, 0.5),
    Waiting: (2, 60, 1),
    BastionError: (2, 300, 1),
}
LONGEST_FOR_CLOSING = 10


def pause_after(error: BastionError, attempts: int) -> float:
    """The pause doubles with each failed attempt, and is never shorter than Azure asked for."""
    first, longest, jitter = next(v for kind, v in _PAUSES.items() if isinstance(error, kind))
    pause = min(first * 2.0 ** min(attempts - 1, 20) + random.uniform(0, jitter), longest)
    return max(pause, error.retry_after if isinstance(error, Transient) else 0)


def polling(seconds: float, every: float = 0.5) -> AsyncRetrying:
    """Attempts for a command that waits. When the time is up, the last error is raised."""
    retryable, deadline = retry_if_exception_type((Waiting, Transient)), stop_after_delay(seconds)
    return AsyncRetrying(retry=retryable, wait=wait_fixed(every), stop=deadline, reraise=True)


def shortened_for_closing(pause: float, error: BastionError) -> float:
    """Access stays open meanwhile, so closing is retried often, but never before Azure allows."""
    return max(
        min(pause, LONGEST_FOR_CLOSING), error.retry_after if isinstance(error, Transient) else 0
    )
