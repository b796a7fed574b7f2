"""The threads that async jobs use for the ORM and other sync code."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from ...compat.asgiref import LendingExecutor
from ...compat.job_connections import JobConnections, JobThread, current_connections
from ...compat.short_lock import ShortLock
from ...compat.stale_loop import forget_running_loop

# A job keeps its turn for this long after a call, so that a run of queries needs no hand-over.
_GRACE = 0.005
# How often to look again at a job that needs its connection, while other jobs wait.
_RECHECK_INTERVAL = 0.5
# Many more jobs have a thread than a turn, and starting a thread costs as much as a query.
_IDLE_THREADS = 256

_Call = tuple[Future[Any], Callable[[], Any]]
_Inbox = SimpleQueue["SyncWork | None"]  # A thread gets a job for each turn, and None to exit.


class SyncWork(JobConnections):
    """The calls that one job has on other threads. The job has not ended until they have."""

    futures: set[Future[Any]] | None = None
    calls: "SimpleQueue[_Call | None] | None" = None  # None only wakes the thread
    has_turn = False  # whether the job has a turn, or is in line for one
    has_called = False  # whether any call has run
    inbox: _Inbox | None = None  # that of the job's thread
    helper: ThreadPoolExecutor | None = None  # used instead of the OrmThreads; see `environment`

    def track(self, future: Future[Any]) -> None:
        """Make `wait` wait for this call."""
        if self.futures is None:
            self.futures = set()
        self.futures.add(future)
        future.add_done_callback(self.futures.discard)

    async def wait(self) -> None:
        """Wait until all the calls have ended."""
        await asyncio.gather(*map(asyncio.wrap_future, list(self.futures or ())), return_exceptions=True)


current_work: ContextVar[SyncWork | None] = current_connections


class OrmThreads(LendingExecutor):
    """The executor to which asgiref sends every thread-sensitive call of an async job.

    At most `size` jobs have a turn at once, which limits the number of database connections. A job
    keeps its turn between calls until another job is waiting. Then it gives up the turn and its
    connections, unless a transaction, a cursor or session state needs them.

    A job keeps its thread to its end. Otherwise it would find another running job's values in a
    `threading.local`, where some libraries keep the current tenant or user.
    """

    def __init__(self, size: int, name: str = "orm") -> None:
        self._size = size
        self._names = (f"background-{name}-{number}" for number in count(1))
        self._lock = ShortLock()
        self._free_turns = size
        self._idle_threads: list[_Inbox] = []
        self._line: deque[SyncWork] = deque()  # This is empty whenever a turn is free.
        self._holders: set[SyncWork] = set()
        self._closed = False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        work, call = current_work.get(), partial(function, *args, **kwargs)
        if work is None or work.ended:  # The call is from an asyncio task that has outlived its job.
            return self.submit_alone(SyncWork(), call)
        if work.thread is threading.current_thread():
            # The job's sync code has started a loop of its own, so the job's thread is not free.
            return call_on_new_thread(call)
        work.track(future := self._queue(work, call))
        return future

    def submit_alone(self, work: SyncWork, function: Callable[[], Any]) -> Future[Any]:
        """Borrow any free thread for this one call, which gets database wrappers of its own."""
        alone = SyncWork()
        alone.ended = True
        work.track(future := self._queue(alone, function))
        return future

    async def end(self, work: SyncWork) -> None:
        """Wait for the calls of a job that has ended, close its connections and free its thread."""
        if work.futures:
            await work.wait()
        if work.is_connected:
            await asyncio.wrap_future(self._queue(work, work.close))
        work.ended = True
        if work.futures:  # A task that has outlived the job made these calls in the meantime.
            await work.wait()
        with self._lock:
            if work.calls and work.has_turn:
                work.calls.put(None)
            else:
                self._free_thread(work)

    def lent_thread(self) -> threading.Thread | None:
        work = current_work.get()
        return work.thread if work else None

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._closed = True
            while self._idle_threads:
                self._idle_threads.pop().put(None)

    def _queue(self, work: SyncWork, function: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if work.calls is None:
                work.calls = SimpleQueue()
            work.calls.put((future, function))
            if not work.has_turn:
                self._join_line(work)
                self._give_turns()
        return future

    def _join_line(self, work: SyncWork) -> None:
        if not self._line and not self._free_turns:
            for holder in self._holders:
                assert holder.calls
                holder.calls.put(None)
        work.has_turn = True
        if not work.ended:
            work.begin_wait()
        self._line.append(work)

    def _give_turns(self) -> None:
        while self._line and self._free_turns:
            work = self._line.popleft()
            work.end_wait()
            try:
                work.inbox = work.inbox or (self._idle_threads.pop() if self._idle_threads else self._start_thread())
            except RuntimeError as error:  # The system allows no more threads.
                work.has_turn = False
                for future, _ in _take_calls(work):
                    if future.set_running_or_notify_cancel():
                        future.set_exception(error)
                continue
            self._free_turns -= 1
            self._holders.add(work)
            work.inbox.put(work)

    def _start_thread(self) -> _Inbox:
        inbox = _Inbox()
        threading.Thread(target=self._serve, args=(inbox,), name=next(self._names), daemon=True).start()
        return inbox

    def _free_thread(self, work: SyncWork) -> None:
        inbox, work.inbox = work.inbox, None
        if inbox and (self._closed or len(self._idle_threads) >= max(self._size, _IDLE_THREADS)):
            inbox.put(None)
        elif inbox:
            self._idle_threads.append(inbox)

    def _serve(self, inbox: _Inbox) -> None:
        thread = JobThread()
        while work := inbox.get():
            thread.job, work.thread = work, threading.current_thread()
            self._run_calls(work)
            thread.job = work.thread = None
            forget_running_loop()
            self._take_back(work)

    def _run_calls(self, work: SyncWork) -> None:
        """Run the job's calls, until the job has ended or has released its connections."""
        assert work.calls
        release_at = time.monotonic() + _GRACE
        while not (work.ended and work.calls.empty()):
            timeout = max(0, release_at - time.monotonic()) if self._should_release(work) else None
            try:
                call = work.calls.get(timeout=timeout)
            except Empty:
                if self._should_release(work):
                    if work.release():
                        return
                    release_at = time.monotonic() + _RECHECK_INTERVAL
                continue
            if call:
                _run(*call)
                call = None  # The call's result may refer to a cursor.
                # Many jobs read one row and then await something else. A run of queries loses one hand-over.
                gives_way = not work.has_called and self._line and work.has_sent_only_selects
                work.has_called, release_at = True, time.monotonic() + (0 if gives_way else _GRACE)
        work.close()

    def _should_release(self, work: SyncWork) -> bool:
        # Sync jobs and requests wait for Django's pool too, and this class cannot see them.
        return bool(self._line) or work.uses_pool

    def _take_back(self, work: SyncWork) -> None:
        assert work.calls
        with self._lock:
            self._holders.discard(work)
            work.has_turn = False
            # The job may have made a call while its connections were being released.
            if calls := _take_calls(work):
                for call in calls:
                    work.calls.put(call)
                self._join_line(work)
            elif work.ended:
                self._free_thread(work)
            self._free_turns += 1
            self._give_turns()


def _take_calls(work: SyncWork) -> list[_Call]:
    """Empty the job's queue, and return the calls that were in it."""
    assert work.calls
    return list(filter(None, [work.calls.get() for _ in range(work.calls.qsize())]))


def call_on_new_thread(function: Callable[[], Any]) -> Future[Any]:
    """Start a thread for this one call, which gets database wrappers of its own."""

    def call() -> Any:
        JobThread(work := SyncWork())
        try:
            return function()
        finally:
            work.close()

    future: Future[Any] = Future()
    threading.Thread(target=_run, args=(future, call), name="background-orm", daemon=True).start()
    return future


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
