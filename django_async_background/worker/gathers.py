"""Ending the unfinished branches of an attempt's `asyncio.gather` calls, with the attempt.

When one branch raises, `gather` leaves the others running, and they would overlap the retry. Other
tasks are left alone, because a task that a shared client starts looks just like the job's own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import ref

from ..compat import gather as internals
from ..compat.event_loop import running_loop
from ..compat.gather import Future
from ..core.current_job import Run, current_run

Task = asyncio.Task[Any]


def track() -> None:
    """From now on, record each job's gathers in `Run.gathers`."""
    internals.call_for_each_gather(_record)


async def call(function: Callable[..., Awaitable[object]], args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Await the current job's function, and then end its branches."""
    track()
    run = current_run.get()
    try:
        return await function(*args, **kwargs)
    finally:
        if run and run.gathers:
            await end_branches(run)


async def wait_for(awaitable: Awaitable[object]) -> object:
    """Like `call`, for what the job's function has returned."""
    return await call(lambda: awaitable, (), {})


async def end_branches(run: Run) -> None:
    """Cancel the attempt's unfinished branches, and wait for them however long they take.

    The job's own task calls this. If that task is cancelled meanwhile, the branches are cancelled
    again, just as a job that swallowed one cancellation would get the next.
    """
    cancelled: set[Task] = set()
    # A branch may leave branches of its own behind while it unwinds, so look again after each wait.
    while unfinished := dict(_unfinished_branches(run)):
        cancel(run, [task for task, is_unwinding in unfinished.items() if not (is_unwinding or task in cancelled)])
        cancelled.update(unfinished)
        try:
            await asyncio.wait(unfinished)
        except asyncio.CancelledError:
            cancel(run, unfinished)


def cancel(run: Run, tasks: Iterable[Task]) -> None:
    """Cancel these tasks of the attempt, but not the shared tasks that they are gathering."""
    with ExitStack() as stack:
        for gather in _gathers(run):
            branches = internals.branches(gather)
            chosen = [each for each in branches if not _is_shared(run, each)]
            if len(chosen) < len(branches):
                stack.enter_context(internals.cancelling_only(gather, chosen))
        for task in tasks:
            task.cancel()


def _record(gather: Future) -> bool:
    if (run := current_run.get()) is None:
        return False
    if run.gathers is None:
        run.gathers = set()
    # A weak reference is enough, because an unfinished branch keeps its gather alive.
    run.gathers.add(ref(gather, run.gathers.discard))
    return True


def _gathers(run: Run) -> list[Future]:
    """The attempt's gathers on this loop. There is no loop in a fork of the job."""
    loop = running_loop()
    alive = (reference() for reference in (run.gathers or set()).copy())
    return [gather for gather in alive if gather and gather.get_loop() is loop]


def _unfinished_branches(run: Run) -> Iterator[tuple[Task, bool]]:
    """Each branch that must end, and whether its gather has already cancelled it."""
    pending = [gather for gather in _gathers(run) if _is_left_behind(gather)]
    while pending:
        gather = pending.pop()
        for branch in internals.branches(gather):
            if internals.is_gather(branch):
                pending.append(branch)
            elif isinstance(branch, asyncio.Task) and not branch.done() and not _is_shared(run, branch):
                yield branch, internals.has_cancelled_branches(gather) and branch.cancelling() > 0


def _is_left_behind(gather: Future) -> bool:
    """Whether the gather was awaited by the job, or by a task that has ended.

    A task that is still running keeps its branches. It may be a shared client's task.
    """
    caller = internals.caller(gather)
    if caller is None or not internals.was_awaited(gather):
        return False
    return caller.done() or caller is asyncio.current_task()


def _is_shared(run: Run, branch: Future) -> bool:
    """Whether this is a task that was started outside the attempt, or that another job awaits too."""
    if not isinstance(branch, asyncio.Task) or branch.done():
        return False
    if internals.task_context(branch).get(current_run) is not run:
        return not internals.was_made_by_gather(branch)  # A task factory may choose the context.
    # A callback outside any job does not count, because it may be a task factory's own.
    return any(context.get(current_run) not in (run, None) for context in internals.waiting_contexts(branch))
