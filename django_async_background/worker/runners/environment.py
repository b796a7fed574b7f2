"""What is set up before each job on a job thread or in a child, and cleared away after the job."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from ...compat.asgiref import LendingExecutor, send_sync_calls_to
from ...compat.job_connections import JobThread
from ...compat.stale_loop import forget_running_loop
from .django_state import DjangoState
from .orm_threads import SyncWork, call_on_new_thread, current_work

T = TypeVar("T")


class JobEnvironment:
    """Runs one job after another on the thread that has created it."""

    def __init__(self, state: DjangoState) -> None:
        self._thread = JobThread()
        self._context = state.new_context()
        self._context.run(send_sync_calls_to, _HelperThreads())

    def run(self, function: Callable[[Any], T], argument: object) -> T:
        """Call the function in a new context, with database wrappers of its own.

        An event loop that the function runs gets both too, if its task has a copy of that context.
        """
        thread, context = self._thread, self._context.copy()
        work = thread.job = SyncWork()
        context.run(current_work.set, work)
        try:
            return context.run(function, argument)
        finally:
            work.ended = True
            forget_running_loop()
            if work.helper:
                work.helper.shutdown()
                work.thread = None
            if work.owned:
                work.close()
            thread.job = None


class _HelperThreads(LendingExecutor):
    """Gives a job that runs an event loop one more thread, for its `sync_to_async` calls.

    asgiref would use one thread for the whole process, with connections that nothing resets.
    """

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        work = current_work.get()
        # The caller may have outlived its job, or be running a loop on the helper thread itself.
        if work is None or work.ended or work.thread is threading.current_thread():
            return call_on_new_thread(partial(function, *args, **kwargs))
        if work.helper is None:
            work.helper = ThreadPoolExecutor(1, "background-orm", _attach, (work,))
        return work.helper.submit(function, *args, **kwargs)

    def lent_thread(self) -> threading.Thread | None:
        work = current_work.get()
        return work.thread if work else None


def _attach(work: SyncWork) -> None:
    JobThread(work)
    work.thread = threading.current_thread()
