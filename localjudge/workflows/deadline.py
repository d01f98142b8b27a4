"""Whether there is time to begin another record, and still finish all that has begun."""

import time

# Batches thin out towards the end, so the last grades are the slowest.
_CAUTION = 1.5


class OutOfTimeError(Exception):
    """Raised into the engine's step, to stop it."""


class Deadline:
    def __init__(self, at: float | None) -> None:
        """`at` is a reading of time.monotonic, or None for no deadline."""
        self._at = at
        self._began: float | None = None
        self._done = 0.0

    def observe(self, done: float) -> None:
        """`done` is the work so far, in grades. The pace is timed from the first call, when the
        model has been loaded."""
        self._began = self._began or time.monotonic()
        self._done = done
        if self._at is not None and time.monotonic() >= self._at:
            raise OutOfTimeError

    def allows(self, begun: int, more: int, *, idle: bool) -> bool:
        """`begun` counts every grade begun so far, finished or not."""
        if self._at is None:
            return True
        now = time.monotonic()
        if self._began is None or self._done <= 0 or not begun:
            return idle and now < self._at  # one record goes first, to learn the pace
        done = max(self._done, begun if idle else 0)
        pace = (now - self._began) / done
        return now + _CAUTION * pace * (begun + more - done) < self._at
