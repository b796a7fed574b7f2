"""Letting the jobs of one process use a SQLite file one statement after another.

A connection that finds the file locked sleeps for a millisecond or more, and SQLite does not wake
it when the lock is free. A thread that waits for its turn here is woken at once. A turn gives only
speed: SQLite's own locks still decide who may write.
"""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

PATIENCE = 0.02  # Nobody waits for a statement that has run for longer than this.


class Turns:
    """The turns at one file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends = 0.0

    def run(self, statement: Callable[..., Any], *args: Any) -> Any:
        """Call the function in its turn, or beside a statement that is slow."""
        while not self._lock.acquire(timeout=max(0, self._ends - time.monotonic())):
            if time.monotonic() >= self._ends:
                return statement(*args)
        try:
            self._ends = time.monotonic() + PATIENCE
            return statement(*args)
        finally:
            self._lock.release()


@cache
def turns_at(path: str) -> Turns:
    return Turns()
