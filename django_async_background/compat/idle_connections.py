"""The database connections of this process that are open between two jobs.

All threads share them, and the newest is used first. So the process keeps no more connections than
its jobs have used at one moment, and those that it no longer needs reach their deadline.
"""

import os
import threading
import time
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple, Protocol

from .short_lock import ShortLock

IDLE_TIME = 1.0  # seconds for which a spare connection waits for the next job


class Closable(Protocol):
    def close(self) -> None:
        """Must not wait for a server."""


class _Entry(NamedTuple):
    connection: Closable
    owner: object  # usually an alias
    params: object  # what it was opened with
    deadline: float
    is_spare: bool  # kept only for speed, and not because of CONN_MAX_AGE


class IdleConnections:
    """A connection is closed under the lock, so whoever fails to take it knows that it is closed."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []  # oldest first
        self._lock = ShortLock()
        self._timer: threading.Timer | None = None
        self._timer_deadline = inf

    def put(self, connection: Closable, owner: object, params: object = None, *, until: float | None = None) -> None:
        """Keep the connection until this monotonic time. By default it is a spare one."""
        deadline = time.monotonic() + IDLE_TIME if until is None else until
        with self._lock:
            self._entries.append(_Entry(connection, owner, params, deadline, until is None))
            if deadline < self._timer_deadline:
                self._start_timer(deadline)

    def take(self, owner: object, params: object = None) -> Any:
        """Return the newest connection that has this owner and these parameters, or None."""
        with self._lock:
            for index in reversed(range(len(self._entries))):
                entry = self._entries[index]
                if entry.owner == owner and entry.params == params:
                    return self._entries.pop(index).connection
        return None

    def make_room(self, owner: object = None) -> None:
        """Close one connection, because the caller will open one that none of these can replace."""
        with self._lock:
            self._close([each for each in self._entries if each.is_spare or each.owner == owner][:1])

    def close(self, *, only_spare: bool = False) -> None:
        """Close the connections now."""
        with self._lock:
            self._close([each for each in self._entries if each.is_spare or not only_spare])

    def forget(self) -> None:
        """Start again in a fork. The connections are the parent's, so they must stay open."""
        _inherited.extend(self._entries)
        vars(self).update(vars(IdleConnections()))

    def _close(self, entries: list[_Entry]) -> None:
        for entry in entries:
            self._entries.remove(entry)
            with suppress(Exception):
                entry.connection.close()

    def _start_timer(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        timer = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), self._close_overdue)
        timer.name, timer.daemon = "background-idle-connections", True
        try:
            timer.start()
        except RuntimeError:  # The system allows no more threads, so nothing would close them later.
            self._timer, self._timer_deadline = None, inf
            self._close([each for each in self._entries if each.deadline < inf])
        else:
            self._timer, self._timer_deadline = timer, deadline

    def _close_overdue(self) -> None:
        with self._lock:
            now = time.monotonic()
            self._close([each for each in self._entries if each.deadline <= now])
            self._timer_deadline = inf
            if (deadline := min((each.deadline for each in self._entries), default=inf)) < inf:
                self._start_timer(deadline)


idle_connections = IdleConnections()
_inherited: list[_Entry] = []  # The garbage collector must not close these either.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=idle_connections.forget)
