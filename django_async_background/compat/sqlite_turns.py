"""Letting the jobs of one process write to a SQLite file one after another.

A connection that finds the file locked sleeps for up to 100 ms, and SQLite does not wake it when
the lock is free. A thread that waits for its turn here is woken at once. Turns only give speed:
SQLite's own locks still decide who may write.
"""

import threading
import time
from functools import cache

LONGEST_TURN = 1.0  # After this, the others go on to SQLite's own wait, with its timeout.


class Turns:
    """The turns at one file. A turn may end on another thread than it began."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._began = 0.0

    def begin(self) -> bool:
        """Wait for a turn. Returns False if the caller must go on without one."""
        if has_turn := self._lock.acquire(timeout=max(0, self._began + LONGEST_TURN - time.monotonic())):
            self._began = time.monotonic()
        return has_turn

    def end(self) -> None:
        self._lock.release()


@cache
def turns_at(path: str) -> Turns:
    return Turns()
