"""The event loop of a child process."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any

from ...core.current_job import UNWIND_TIME, Run
from .loop_guards import guard

_BLOCKED_AFTER = UNWIND_TIME / 4


class ChildEventLoop:
    """One loop for all of a child's async jobs, because a shared client is tied to its first loop."""

    def __init__(self) -> None:
        self._runner: asyncio.Runner | None = None
        self._task: asyncio.Task[object] | None = None
        self._interruption: BaseException | None = None

    def run(self, job: Coroutine[Any, Any, object], run: Run) -> object:
        """Run the job's coroutine to its end, in a copy of the current context."""
        if self._runner is None:
            # With a factory, the loop is not the thread's current one, which a sync job might close.
            self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            guard(self._runner.get_loop())
        loop = self._runner.get_loop()
        task = self._task = asyncio.Task(job, loop=loop)
        try:
            return loop.run_until_complete(task)
        finally:
            interruption, self._task, self._interruption = self._interruption, None, None
            if (run.stopped_as or not task.done()) and not run.in_fork:
                # Closing cancels every task, and lets each one unwind.
                runner, self._runner = self._runner, None
                runner.close()
            if interruption:
                raise interruption

    def interrupt(self, error: BaseException) -> None:
        """Make the running job end with `error`. Call this from a signal handler.

        Inside asyncio's own code, an exception can be swallowed or lose a callback, and the job
        would never unwind. So a job's task is cancelled, unless the job is blocking the loop.
        """
        task = self._task
        if task is None or not task.get_loop().is_running():
            raise error

        def cancel() -> None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            task.cancel()

        def raise_in_blocking_code(*_: object) -> None:
            if self._task:
                cancelling.cancel()
                raise error

        self._interruption = error
        cancelling = task.get_loop().call_soon_threadsafe(cancel)
        signal.signal(signal.SIGALRM, raise_in_blocking_code)
        signal.setitimer(signal.ITIMER_REAL, _BLOCKED_AFTER)

    def run_until_readable(self, descriptor: int) -> None:
        """Keep the loop running between jobs, so that shared clients can tend their connections."""
        if self._runner:
            loop = self._runner.get_loop()
            loop.add_reader(descriptor, loop.stop)
            try:
                loop.run_forever()
            finally:
                loop.remove_reader(descriptor)
                os.set_blocking(descriptor, True)  # uvloop switches blocking off for what it watches.
