"""Giving each job its own `DatabaseWrapper`s, where Django gives them to each thread."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections

from .event_loop import running_loop
from .job_wrapper import JobWrapper

logger = logging.getLogger(__name__)

_waiting_since: dict["JobConnections", float] = {}


class JobConnections:
    """The wrappers of one job. There is no `__init__`, because most jobs need only the defaults."""

    wrappers: dict[str, Any] | None = None  # by alias, as `django.db.connections` shows them
    owned: tuple[JobWrapper, ...] = ()
    thread: threading.Thread | None = None  # where its `sync_to_async` calls are running now
    shares_connections = False  # whether `release` may be called
    ended = False
    _waited = 0.0

    def add(self, alias: str, wrapper: Any) -> None:
        """Make this the job's wrapper for the alias."""
        vars(self).setdefault("wrappers", {})
        assert self.wrappers is not None
        self.wrappers[alias] = wrapper
        # A wrapper that is marked as shared belongs to other code, such as a test.
        if not getattr(wrapper, "allow_thread_sharing", True):
            self.owned += (JobWrapper(wrapper, self),)

    @property
    def is_connected(self) -> bool:
        """Whether the job has any connection."""
        return any(each.wrapper.connection is not None for each in self.owned)

    @property
    def is_querying(self) -> bool:
        """Whether a database is now running a statement of the job."""
        return any(each.session.is_querying for each in self.owned)

    @property
    def has_sent_only_selects(self) -> bool:
        """Whether the job is known to have sent nothing else on its current connections."""
        return bool(self.owned) and all(each.session.has_sent_only_selects for each in self.owned)

    @property
    def uses_pool(self) -> bool:
        """Whether the job has a connection from Django's pool."""
        return any(each.uses_pool for each in self.owned)

    def release(self) -> bool:
        """Give up the connections, unless a transaction, a cursor or session state needs any."""
        if any(each.session.is_needed() for each in self.owned):
            return False
        self._for_each(JobWrapper.release)
        return True

    def close(self) -> None:
        """End the wrappers, once the job's code has ended."""
        for each in self.owned:
            if each.wrapper.in_atomic_block:
                logger.error("A job left a transaction open on %r. It has been rolled back.", each.wrapper.alias)
        self._for_each(JobWrapper.end)
        self.owned = ()
        vars(self).pop("wrappers", None)  # An asyncio task that outlives the job may still call `add`.

    def clock(self) -> float:
        """A monotonic time that stands still while the job waits for a connection."""
        return _waiting_since.get(self, time.monotonic()) - self._waited

    def begin_wait(self) -> None:
        """Stop the job's clock."""
        _waiting_since.setdefault(self, time.monotonic())

    def end_wait(self) -> None:
        """Let the job's clock go on."""
        if (since := _waiting_since.get(self)) is not None:
            self._waited += time.monotonic() - since
            _waiting_since.pop(self, None)

    def wait_for(self, connect: Callable[[], Any]) -> Any:
        """Call a function that may wait for a free connection."""
        self.begin_wait()
        try:
            return connect()
        finally:
            self.end_wait()

    def _for_each(self, action: Callable[[JobWrapper], None]) -> None:
        for each in self.owned:
            try:
                action(each)
            except Exception:
                logger.exception("Could not close the connection to %r.", each.wrapper.alias)


# Code on an event loop finds its job here. Sync code finds its job through its thread.
current_connections: ContextVar[Any] = ContextVar("background_job_connections", default=None)


def longest_wait() -> float:
    """For how many seconds a job of this process has now been waiting for a connection."""
    now = time.monotonic()
    return now - min(_waiting_since.copy().values(), default=now)


class JobThread:
    """The current thread, as a thread that runs the sync code of one job at a time."""

    __slots__ = ("job",)

    def __init__(self, job: JobConnections | None = None) -> None:
        self.job = job
        _local.thread = _threads[threading.current_thread()] = self
        install()


class _Local(threading.local):
    thread: JobThread | None = None


_local = _Local()
_threads: WeakKeyDictionary[threading.Thread, JobThread] = WeakKeyDictionary()
_installing = threading.Lock()


def job_on(thread: threading.Thread) -> JobConnections | None:
    """Return the job whose sync code this thread is running, if any."""
    job_thread = _threads.get(thread)
    return job_thread.job if job_thread else None


def visible_job() -> JobConnections | None:
    """Return the job whose wrappers the calling code sees, if any."""
    if (thread := _local.thread) and thread.job:
        return thread.job
    job: JobConnections | None = current_connections.get()
    # Any other thread that a job starts has wrappers of its own, as usual in Django.
    return job if job and not job.ended and running_loop() else None


def thread_storage(handler: Any) -> dict[str, Any]:
    """The live dict in which Django keeps this thread's wrappers, outside any job and event loop."""
    local = handler._connections
    if type(local) is _Storage:
        local = local._original
    return vars(local._storage)  # type: ignore[no-any-return]


def install() -> None:
    """Make `django.db.connections` show a job its own wrappers. Other code sees no change."""
    handler: Any = connections
    if type(handler._connections) is not _Storage:
        with _installing:
            if type(handler._connections) is not _Storage:
                handler.all = partial(_all, handler.all)
                handler._connections = _Storage(handler._connections)


def _all(list_wrappers: Callable[[bool], list[Any]], initialized_only: bool = False) -> list[Any]:
    """Let `close_old_connections` and `close_all` do nothing in async code, as outside a job.

    Django would raise SynchronousOnlyOperation for the wrappers that the job's sync code has used.
    """
    if initialized_only and running_loop() and visible_job() and not os.environ.get("DJANGO_ALLOW_ASYNC_UNSAFE"):
        return []
    return list_wrappers(initialized_only)


class _Storage:
    """Replaces the `Local` in which Django keeps a wrapper for each alias."""

    def __init__(self, original: Any) -> None:
        vars(self)["_original"] = original

    def __getattr__(self, alias: str) -> Any:
        if (job := visible_job()) is None:
            return getattr(self._original, alias)
        if job.wrappers and alias in job.wrappers:
            return job.wrappers[alias]
        raise AttributeError(alias)

    def __setattr__(self, alias: str, wrapper: Any) -> None:
        if job := visible_job():
            job.add(alias, wrapper)
        else:
            setattr(self._original, alias, wrapper)

    def __delattr__(self, alias: str) -> None:
        if (job := visible_job()) is None:
            delattr(self._original, alias)
        elif (job.wrappers or {}).pop(alias, None) is None:
            raise AttributeError(alias)
