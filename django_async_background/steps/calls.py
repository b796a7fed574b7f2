"""Steps that call a function once."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from inspect import isawaitable, iscoroutine, iscoroutinefunction
from typing import Any, ParamSpec, TypeVar, overload

from asgiref.sync import sync_to_async

from ..core.current_job import current_run
from ..store.queries.steps import Step
from .async_bridge import on_sync_thread
from .journal import Journal, current_journal
from .scopes import Scope, check_name, current_scope, innermost

P = ParamSpec("P")
R = TypeVar("R")


class _Call:
    """A step that has no result yet. Steps inside the `with` block belong to this step."""

    def __init__(self, journal: Journal, outer: Scope, name: str, key: str) -> None:
        self._journal, self._outer, self._name, self._key = journal, outer, name, key
        self.scope = Scope(f"{key}\t", outer)

    def __enter__(self) -> "_Call":
        self._started = self._journal.now()
        self._outer.running.add(self._name)
        self._token = current_scope.set(self.scope)
        return self

    def __exit__(self, *_: object) -> None:
        current_scope.reset(self._token)
        self._outer.running.discard(self._name)

    def finish(self, value: object) -> Any:
        """Store the result, and return it as a later attempt would get it."""
        self._journal.exit.check_done(self._name, self.scope)
        text = self._journal.encode(self._name, value)
        self._journal.save(Step(self._key, "run", self._started, self._journal.now(), None, text))
        return self._journal.decode(self._name, text)


def run(name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call the function and store its result. A later attempt gets that result without the call.

    Outside a job, this only calls the function.
    """
    if (journal := current_journal()) is None:
        check_name(name)
        return _call(name, function, args, kwargs)
    scope = innermost(journal.root)
    key = scope.next_key(name)
    if stored := journal.finished.get(f"run{key}"):
        return journal.decode(name, stored)  # type: ignore[no-any-return]
    with _Call(journal, scope, name, key) as call:
        journal.begin(name)
        return call.finish(_call(name, function, args, kwargs))  # type: ignore[no-any-return]


@overload
async def arun(name: str, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
@overload
async def arun(name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
async def arun(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Like `run`, for async code. A sync function runs through `sync_to_async`."""
    job_run = current_run.get()
    journal = job_run and (job_run.steps or await sync_to_async(current_journal)())
    if not journal:
        check_name(name)
        return await _acall(name, function, args, kwargs)
    scope = innermost(journal.root)
    key = scope.next_key(name)
    if stored := journal.finished.get(f"run{key}"):
        return journal.decode(name, stored)
    with _Call(journal, scope, name, key) as call:
        journal.async_steps[call.scope] = Future()
        try:
            await on_sync_thread(journal.begin, name)
            return await on_sync_thread(call.finish, await _acall(name, function, args, kwargs))
        finally:
            journal.async_steps.pop(call.scope).set_result(None)


def _call(name: str, function: Callable[..., R], args: Any, kwargs: Any) -> R:
    _check_function(name, function)
    if iscoroutine(value := function(*args, **kwargs)):
        value.close()
        raise TypeError(f"The function of step {name!r} is async. Use `await steps.arun(...)` in an async task.")
    return value


async def _acall(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    _check_function(name, function)
    if iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await sync_to_async(lambda: function(*args, **kwargs))()
    return await value if isawaitable(value) else value


def _check_function(name: str, function: object) -> None:
    if not callable(function):
        advice = "Pass the function and its arguments, and do not call it."
        raise TypeError(f"Step {name!r} needs a function, not {type(function).__name__}. {advice}")
