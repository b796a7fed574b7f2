"""Running an attempt inside the middleware's `around`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from typing import TypeVar

from asgiref.sync import sync_to_async

from ..client.middleware import Middleware
from ..compat.asgiref import take_values_from
from ..core.current_job import Run, current_job
from ..exceptions import Fail, JobCancelled
from ..process.exits import exit_with_error

T = TypeVar("T")


def call_inside(middleware: Middleware, run: Run, function: Callable[[], T]) -> T | None:
    """Call the function inside every `around`. Returns None if one of them swallows an error."""
    with _enter(middleware, run):
        return function()
    return None


async def await_inside(middleware: Middleware, run: Run, function: Callable[[], Awaitable[T]]) -> T | None:
    """The async form of `call_inside`."""
    if not middleware.around_may_block:
        with _enter(middleware, run):
            return await function()
        return None
    # The middleware runs on the job's ORM thread. `ContextVar.reset` needs the same Context both times.
    context = copy_context()
    stack = await sync_to_async(_enter, context=context)(middleware, run)
    take_values_from(context)
    value, error = None, None
    try:
        value = await function()
    except GeneratorExit:
        raise  # The loop is gone, and the coroutine is being collected.
    except BaseException as raised:
        if run.in_fork:
            raise
        error = raised
    error = await sync_to_async(_leave, context=context)(stack, copy_context(), error)
    if error is not None:
        raise error
    return value


def _enter(middleware: Middleware, run: Run) -> ExitStack:
    job = current_job()
    assert job
    with ExitStack() as stack:
        for around in middleware.around:
            stack.enter_context(around(job))
        stack.enter_context(_plain_errors(run))
        return stack.pop_all()
    raise Fail("One middleware swallowed an error that another raised before the job could start.")


def _leave(stack: ExitStack, jobs_context: Context, error: BaseException | None) -> BaseException | None:
    """Returns the error that comes out, because a future cannot carry every kind of exception."""
    take_values_from(jobs_context)
    try:
        with stack:
            if error is not None:
                raise error
    except BaseException as raised:
        return raised
    return None


@contextmanager
def _plain_errors(run: Run) -> Iterator[None]:
    """Show the middleware the same exception for a timeout or a cancel, wherever the job runs."""
    try:
        yield
    except BaseException as error:
        if run.in_fork:
            exit_with_error(error)  # The middleware must not be left once more in the job's fork.
        if timeout := run.timeout_in_place_of(error):
            raise timeout from error
        if run.stopped_as and isinstance(error, asyncio.CancelledError):
            raise JobCancelled from error
        raise
