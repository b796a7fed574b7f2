"""A process's connections to one queue, apart from those of its worker sessions."""

import os
import queue
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...exceptions import QueueBusy
from ..base import LOCK_TIMEOUT, Row
from . import schema
from .address import Address
from .connection import Connection
from .errors import Deadlock

_T = TypeVar("_T")
MAX_CONNECTIONS = 8
_SPARE_SECONDS = 10


class _Generation:
    """An owner token, and the idle connections that hold its lock."""

    def __init__(self) -> None:
        self.token = secrets.randbits(62)
        self._idle: deque[tuple[Connection, float]] = deque()

    def take_idle(self) -> Connection | None:
        with suppress(IndexError):
            while True:
                connection, _ = self._idle.pop()
                if not connection.has_input():
                    return connection
                connection.close()
        return None

    def give_back(self, connection: Connection) -> None:
        now = time.monotonic()
        self._idle.append((connection, now))
        with suppress(IndexError):
            while self._idle[0][1] < now - _SPARE_SECONDS:
                self._idle.popleft()[0].close()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()


class Pool:
    """Lends a connection for one call, so a process with a hundred threads needs only a few.

    Every connection with a session of its own holds a shared advisory lock on the process's owner token, which tells
    the workers that the process is alive. The pool keeps one connection open, unless an error has closed it.
    """

    def __init__(self, address: Address) -> None:
        self._address = address
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._generation = _Generation()
        # A semaphore, at a tenth of the cost. eventlet and gevent replace the class, perhaps after this import.
        self._places: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(MAX_CONNECTIONS):
            self._places.put(None)
        self._pid = os.getpid()

    def owner_token(self) -> int:
        if self._pid != os.getpid():
            self._start_afresh()
        return self._generation.token

    def change_token(self) -> None:
        """Give up the lock on the old token. A connection that is in use closes when it comes back."""
        old, self._generation = self._generation, _Generation()
        old.close_idle()

    def run(self, sql: str, *values: object) -> list[Row]:
        try:
            return self.use(Connection.run, sql, *values)
        except Deadlock:  # Two batches that share ids, in different orders, can each wait for the other's insert.
            return self.use(Connection.run, sql, *values)

    def use(self, work: Callable[..., _T], *args: Any, timeout: float | None = None) -> _T:
        """Call `work(connection, *args)`. `timeout` shortens the wait for a connection."""
        if self._pid != os.getpid():
            self._start_afresh()
        places = self._places
        try:
            places.get(timeout=timeout or LOCK_TIMEOUT)
        except queue.Empty:
            raise QueueBusy(f"This process's connections to the queue {self._address} have all stayed busy.") from None
        try:
            generation = self._generation
            connection = generation.take_idle() or self._connect(generation.token, timeout)
            try:
                result = work(connection, *args)
            except BaseException:
                connection.close()
                raise
            generation.give_back(connection)
            if generation is not self._generation:
                generation.close_idle()
            return result
        finally:
            places.put(None)

    def close(self) -> None:
        self._generation.close_idle()

    def _connect(self, token: int, timeout: float | None) -> Connection:
        connection = schema.connect(self._address.with_time_limit(timeout))
        if not connection.is_pooled:
            connection.run("SELECT pg_advisory_lock_shared($1)", token)
        return connection
