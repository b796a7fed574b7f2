"""Following a job into the asyncio tasks and threads that it starts. Other users of the loop notice nothing."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ..running import current_run
from .orm_threads import current_work


def guard(loop: asyncio.AbstractEventLoop) -> None:
    """A task factory or an executor that the application has chosen stays."""
    if loop.get_task_factory() is None:
        loop.set_task_factory(_new_task)
    executor = getattr(loop, "_default_executor", None)
    if executor is None or getattr(executor, "_thread_name_prefix", None) == "asyncio":
        loop.set_default_executor(_WatchedExecutor())


class _WatchedExecutor(ThreadPoolExecutor):
    """Tells each job what it has started with `asyncio.to_thread` and the like."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(function, *args, **kwargs)
        if work := current_work.get():
            work.watch(future)
        return future


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """asyncio lets SystemExit from any task stop the loop."""
    if current_run.get() is None:
        return asyncio.Task(coroutine, loop=loop, **options)
    task = asyncio.Task(_contain_exit(coroutine), loop=loop, **options)
    task.add_done_callback(lambda _: coroutine.close())  # It never ran if the task was cancelled first.
    return task


async def _contain_exit(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except SystemExit as error:
        raise RuntimeError(f"An asyncio task of this job called sys.exit({error.code!r}).") from error
