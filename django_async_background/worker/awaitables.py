"""Finishing a sync task that has returned an awaitable: an `async def` under a plain decorator.

Nothing shows beforehand whether a decorator returns the coroutine or runs it itself, as with
`async_to_sync`. The decorator is therefore called like any sync task, and its result decides.
"""

import asyncio
from collections.abc import Awaitable
from inspect import iscoroutine

from asgiref.sync import async_to_sync

from ..compat.asgiref import awaiting_on
from ..core.current_job import Run
from ..exceptions import JobCancelled
from . import gathers


def await_here(run: Run, awaitable: Awaitable[object], loop: asyncio.AbstractEventLoop | None) -> object:
    """Wait on this thread, which also makes the ORM calls. Without `loop`, a new loop is used."""
    try:
        with awaiting_on(loop):
            return async_to_sync(_await)(run, awaitable)
    finally:
        if iscoroutine(awaitable) and not awaitable.cr_suspended and not awaitable.cr_running:
            awaitable.close()  # The job may have been stopped before the coroutine started.


async def _await(run: Run, awaitable: Awaitable[object]) -> object:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    earlier_interrupt = run.interrupt

    def cancel() -> None:
        if run.interrupt is interrupt:
            gathers.cancel(run, [task])

    def interrupt() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(cancel)

    run.interrupt = interrupt
    try:
        if run.stopped_as:
            raise JobCancelled
        return await gathers.wait_for(awaitable)
    finally:
        run.interrupt = earlier_interrupt
