"""A process's connections to one queue file."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

import apsw

from . import shm_access
from .connection import Connection
from .errors import explain

_T = TypeVar("_T")
_MAX_IDLE = 16


class Pool:
    """Lends a connection for one call. ASGI makes a thread for each request, so threads cannot own connections."""

    def __init__(self, path: Path, check_disk: Callable[[Path], None] | None) -> None:
        self.path = path
        self._check_disk = check_disk
        self._idle: list[Connection] = []
        self._borrowers: list[int] = []
        self._shm_access = shm_access.for_queue(path)
        _pools.add(self)

    def __del__(self) -> None:
        if self._idle:  # A connection that is merely collected would leave its `Presence` locked.
            self.close()

    def use(self, work: Callable[..., _T], *args: Any) -> _T:
        """Call `work(connection, *args)`, and again on the new file if the old file has been deleted.

        `work` must not use the pool itself: it would wait for a fork that is waiting for `work`.
        """
        if _pid != os.getpid():
            _after_fork_in_child()
        thread = threading.get_ident()
        with _no_fork:
            self._borrowers.append(thread)
        connection = callers = None
        try:
            callers = self._shm_access.enter(thread)
            while True:
                connection = self._take()
                result = work(connection, *args)
                if not connection.is_stale():
                    break
                stale, connection = connection, None
                stale.close(checkpoint=False)
            if len(self._idle) < _MAX_IDLE:
                self._idle.append(connection)
                connection = None
            return result
        except (apsw.Error, OSError) as error:
            raise explain(error, self.path) from error
        finally:
            if connection:
                connection.close(checkpoint=False)
            if callers:
                callers.remove(thread)
            self._borrowers.remove(thread)

    def close(self) -> None:
        if _pid != os.getpid():
            _after_fork_in_child()
        thread = threading.get_ident()
        callers = self._shm_access.enter(thread)
        try:
            idle, self._idle = self._idle, []
            for connection in idle:
                connection.close(checkpoint=not connection.is_stale())
        finally:
            callers.remove(thread)

    def _take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            if check_disk := self._check_disk:
                check_disk(self.path)
                self._check_disk = None
            return Connection(self.path)

    def drain(self) -> None:
        while set(self._borrowers) - {threading.get_ident()}:
            time.sleep(0.0005)
        self.close()

    def drop_inherited(self) -> None:
        self._borrowers[:] = [thread for thread in self._borrowers if thread == threading.get_ident()]
        while self._idle:
            self._idle.pop().close(checkpoint=False)


_pools: WeakSet[Pool] = WeakSet()
_no_fork = threading.RLock()
_pid = os.getpid()
_after_fork_locks: dict[int, threading.RLock] = {}  # by process id, so that no child inherits a held lock


def _before_fork() -> None:
    """A connection that is alive across a fork loses committed rows, even if the child never uses it."""
    _no_fork.acquire()
    for pool in list(_pools):
        pool.drain()


def _after_fork_in_child() -> None:
    """A fork from C, as in uWSGI, runs no hook, so the child's first use of a pool calls this too."""
    global _no_fork, _pid
    with _after_fork_locks.setdefault(os.getpid(), threading.RLock()):
        if _pid == os.getpid():
            return
        _no_fork = threading.RLock()
        shm_access.after_fork()
        # SQLite believes that the connections it inherited hold locks, and would take none for a new one.
        for pool in list(_pools):
            pool.drop_inherited()
        _pid = os.getpid()


@atexit.register
def _close_all() -> None:
    for pool in list(_pools):
        pool.close()


os.register_at_fork(
    before=_before_fork, after_in_parent=lambda: _no_fork.release(), after_in_child=_after_fork_in_child
)
