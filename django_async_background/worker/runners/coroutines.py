"""Async jobs, as tasks on the worker's event loop."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async

from ...client.results import AnyTask
from ...compat import job_connections
from ...compat.asgiref import send_sync_calls_to
from ...compat.event_loop import running_loop
from ...core import outcomes
from ...core.current_job import Run
from ...core.jobs import Ending, Outcome
from ...core.options import Policy
from ...exceptions import JobCancelled
from .. import gathers
from ..announcements import announce_end
from ..executor import aexecute
from ..failures import give_up
from .django_state import DjangoState
from .loop_guards import Subtask, guard
from .orm_threads import OrmThreads, SyncWork, current_work
from .time_limit import TimeLimit

Work = tuple[AnyTask, Run, Policy]

# Jobs start in batches, because the loop may also be serving a web server's requests.
_START_BATCH = 100


class CoroutineRunner:
    """Runs async jobs. Create it on the event loop; its public methods are safe from any thread.

    The runner passes each outcome to `finish`, and calls `notify` once for a group of outcomes.
    """

    def __init__(self, orm_threads: int, finish: Callable[[Outcome], None], notify: Callable[[], None]) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._finish = finish
        self._notify = notify
        self._notify_scheduled = False
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._limits: dict[Run, TimeLimit] = {}
        self._orm_threads = OrmThreads(orm_threads)
        self._state = DjangoState.current()
        self._spare_contexts: list[Context] = []  # Each is for one running job at a time.
        job_connections.install()
        guard(loop)
        gathers.track()

    def start(self, work: Sequence[Work]) -> None:
        """Start these jobs on the event loop."""
        self._loop.call_soon_threadsafe(self._start, work, 0)

    def is_resisting(self, run: Run) -> bool:
        """Whether a job that is past its timeout blocks the loop or ignores its cancellation."""
        task, limit = self._tasks.get(run), self._limits.get(run)
        if task is None or limit is None or not limit.is_overdue:
            return False
        current = asyncio.current_task(self._loop)
        return current is task or (isinstance(current, Subtask) and current.run is run) or limit.is_ignored

    def close(self) -> None:
        """End the ORM threads, once no job is running."""
        self._orm_threads.shutdown()

    def _new_context(self) -> Context:
        context = self._state.new_context()
        context.run(send_sync_calls_to, self._orm_threads)
        return context

    def _start(self, work: Sequence[Work], first: int) -> None:
        for task, run, policy in work[first : first + _START_BATCH]:
            base = self._spare_contexts.pop() if self._spare_contexts else self._new_context()
            self._tasks[run] = asyncio.Task(self._run(task, run, policy, base), loop=self._loop, context=base.copy())
        if first + _START_BATCH < len(work):
            self._loop.call_soon(self._start, work, first + _START_BATCH)

    async def _run(self, task: AnyTask, run: Run, policy: Policy, base: Context) -> None:
        current_work.set(work := SyncWork())
        work.shares_connections = True
        limit = None
        if policy.timeout:
            limit = self._limits[run] = TimeLimit(run, work, policy)
        try:
            outcome = await aexecute(task, run, partial(self._invoke, run, limit))
        except asyncio.CancelledError:
            outcome = outcomes.cut_off(run.job, Ending.INTERRUPTED, run.seconds)
        except BaseException as error:  # SystemExit would stop the loop, with every job on it.
            if running_loop() is None:
                raise  # The loop is gone, and the coroutine is being collected.
            outcome = give_up(run, error)
            with suppress(Exception, asyncio.CancelledError):  # The outcome must still be stored.
                await sync_to_async(announce_end)(outcome)
        if work.calls or work.futures or work.owned:
            await self._orm_threads.end(work)
        work.ended = True
        self._spare_contexts.append(base)
        del self._tasks[run]
        self._limits.pop(run, None)
        self._finish(outcome)
        if not self._notify_scheduled:
            # Let the other runnable jobs finish first, so that their outcomes share one write.
            self._notify_scheduled = True
            self._loop.call_soon(self._notify_now)

    async def _invoke(
        self, run: Run, limit: TimeLimit | None, task: AnyTask, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> object:
        """Await the task. Only this part can be cancelled, never the bookkeeping around it."""
        run.interrupt = partial(self._interrupt, run)
        if limit:
            limit.start()
        try:
            if run.stopped_as:
                raise JobCancelled
            try:
                return await task.func(*args, **kwargs)
            finally:
                if run.gathers:
                    await gathers.end_branches(run)
        finally:
            run.interrupt = None
            if limit:
                limit.stop()

    def _interrupt(self, run: Run) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._cancel, run)

    def _cancel(self, run: Run) -> None:
        if run.interrupt:  # Otherwise the task's own code has ended in the meantime.
            gathers.cancel(run, [self._tasks[run]])

    def _notify_now(self) -> None:
        self._notify_scheduled = False
        self._notify()
