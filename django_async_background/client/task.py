"""Django's Task, with our options."""

import pkgutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import cache
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from asgiref.sync import async_to_sync, sync_to_async
from django.utils import timezone

from ..compat.tasks import BaseTaskBackend, Task, TaskResult, allow_queue, is_task
from ..core.backoff import Backoff
from ..core.metadata import encode_meta
from ..core.options import Options, parse_options
from ..core.payload import decode_value
from ..core.signatures import Signature
from ..exceptions import InvalidOption
from . import stock_backends
from .backend_lookup import get_backend
from .definitions import OptionItems, check_function, current_origin, definition_of
from .naming import importable_name
from .parents import parent_ids
from .plans import Plan, get_plan

P = ParamSpec("P")
R = TypeVar("R")
_T = TypeVar("_T")

if TYPE_CHECKING:

    class _DjangoTask(Task[P, R], Generic[P, R]):
        """Repeats Django's signatures for projects that do not have Django's stubs."""

        def call(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
        async def acall(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

else:

    class _DjangoTask(Task, Generic[P, R]):
        """Adds type parameters, which Django's class has only in its stubs.

        `__call__` is defined only at run time, so that type checkers refuse a direct call.
        """

        __slots__ = ()

        def __call__(self, *args, **kwargs):
            raise TypeError(f"{self.name} is a task. Use {self.name}.enqueue(...), or .call(...) to run it here.")

        def call(self, /, *args, **kwargs):
            """Run the function here. An `async def` under a plain decorator is awaited too."""
            value = Task.call(self, *args, **kwargs)
            return async_to_sync(_awaited)(value) if isawaitable(value) else value

        async def acall(self, /, *args, **kwargs):
            """Like `call`, without blocking the event loop."""
            value = await Task.acall(self, *args, **kwargs)
            return await value if isawaitable(value) else value


@dataclass(frozen=True, slots=True, kw_only=True, init=False, eq=False)
class BackgroundTask(_DjangoTask[P, R]):
    """A function that can run as a job. `@task` makes one."""

    options: OptionItems = ()  # from the decorator
    origin: str = ""  # the statement that made the task, as "module:line"
    overrides: OptionItems = ()  # from `using`
    entry: str | None = None  # the registry entry through which the task was found
    parents: tuple[str, ...] = ()  # the ids of the jobs that were given as `after`
    after: tuple[str, ...] = ()  # those of the parents that are not known to have succeeded
    regardless: bool = False  # whether to run even if a parent fails
    meta: str = ""  # encoded, so that later changes to the caller's dict have no effect
    json_only: bool = True  # Django's decorator made the task, so Django's rule for values applies.

    def __init__(self, **given: Any) -> None:
        """Accept the fields and any task option, since Django's decorator passes options here."""
        values = {name: given.pop(name, default) for name, default in _DEFAULTS.items()}
        if isinstance(values["func"], staticmethod):
            values["func"] = values["func"].__func__
        check_function(values["func"])
        values["origin"] = values["origin"] or current_origin()
        # As in `using`, None means that no priority or queue is chosen.
        values |= {name: _DEFAULTS[name] for name, value in _django_fields(values).items() if value is None}
        options = dict(values["options"]) | parse_options(given | _chosen_django_options(values))
        values |= _django_fields(options)
        values["options"] = tuple(options.items())
        for name, value in values.items():
            object.__setattr__(self, name, value)
        _validate(self, options)

    def using(  # type: ignore[override]
        self,
        *,
        run_after: datetime | timedelta | None = None,
        backend: str | None = None,
        after: "Iterable[TaskResult[..., Any] | str] | None" = None,
        regardless: bool | None = None,
        meta: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Return a copy of the task that enqueues with other options.

        `run_after` is a time, or a delay counted from each enqueue. `after` lists the results or
        ids of jobs that must succeed first; with `regardless=True` they only have to finish.
        `meta` is added to each job's metadata. Raises InvalidOption for an unknown option or a bad
        value.
        """
        parsed = parse_given(options)
        if "backoff" in parsed and not isinstance(parsed["backoff"], Backoff):
            raise InvalidOption("A backoff function cannot be stored with a job. Give it to the decorator.")
        if not isinstance(run_after, datetime | timedelta | None):
            raise InvalidOption(f"run_after must be a datetime or a timedelta, not {run_after!r}.")
        changes: dict[str, Any] = {"run_after": run_after, "backend": backend, "regardless": regardless}
        if after is not None:
            changes["parents"], changes["after"] = parent_ids(after, "after")
        if meta is not None:
            encoded = encode_meta(meta)
            changes["meta"] = encode_meta({**decode_value(self.meta), **meta}) if self.meta else encoded
        changed = altered(
            self,
            overrides=tuple((dict(self.overrides) | parsed).items()),
            **_django_fields(parsed),
            **{name: value for name, value in changes.items() if value is not None},
        )
        _validate(changed, parsed)
        return changed

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "TaskResult[P, R]":
        """Enqueue a job with these arguments, and return its result.

        Inside `atomic()`, the job is stored at the commit. Raises InvalidArguments if the
        arguments do not fit the function or cannot be stored.
        """
        backend = get_backend(self.backend)
        if backend.task_class is not BackgroundTask and not self.json_only and stock_backends.is_stock(backend):
            return stock_backends.enqueue(backend, self._for_backend(backend), args, kwargs)  # type: ignore[no-any-return]
        return backend.enqueue(self._for_backend(backend), args, kwargs)  # type: ignore[arg-type]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "TaskResult[P, R]":
        """Like `enqueue`, without blocking the event loop."""
        backend = get_backend(self.backend)
        if backend.task_class is not BackgroundTask and stock_backends.is_stock(backend):
            return await sync_to_async(self.enqueue)(*args, **kwargs)
        return await backend.aenqueue(self._for_backend(backend), args, kwargs)  # type: ignore[arg-type]

    def get_backend(self) -> BaseTaskBackend:
        """Return the backend that this task enqueues to."""
        return get_backend(self.backend)

    @property
    def plan(self) -> Plan:
        """The task's name, lane and options, with the settings and the registry applied."""
        return get_plan(self.func, self.takes_context, self.options, self.origin, self.entry, self.overrides)

    def _for_backend(self, backend: BaseTaskBackend) -> Self:
        """Another backend reads only Django's fields, so give those fields their final values."""
        if backend.task_class is BackgroundTask:
            return self
        policy = self.plan.policy
        allow_queue(backend, policy.queue_name)
        return altered(dated(self), priority=policy.priority, queue_name=policy.queue_name)

    def __eq__(self, other: object) -> bool:
        """Compare only Django's fields, so that a result's task equals the enqueued Django Task."""
        return is_task(other) and all(getattr(self, name) == getattr(other, name) for name in _field_names(Task))

    __hash__ = Task.__hash__

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle cannot store the function, because the function's name refers to this task.
        state = {name: getattr(self, name) for name in _DEFAULTS if name not in ("func", "options", "origin")}
        return _unpickle, (self.entry or importable_name(definition_of(self)), state)


_DEFAULTS: dict[str, Any] = {
    "func": None,
    "priority": 0,
    "queue_name": "default",
    "backend": "default",
    "run_after": None,
    "takes_context": False,
    "options": (),
    "origin": "",
    "overrides": (),
    "entry": None,
    "parents": (),
    "after": (),
    "regardless": False,
    "meta": "",
    "json_only": True,
}


def parse_given(options: Mapping[str, object]) -> dict[str, Any]:
    """Parse a call's options. As in Django, None leaves the priority and the queue unchanged."""
    return parse_options({name: value for name, value in options.items() if value is not None or name not in _DEFAULTS})


def adopt(target: Any, **changes: Any) -> BackgroundTask[..., Any]:
    """Return a BackgroundTask for any Task or plain function, without validating it."""
    if isinstance(target, BackgroundTask):
        return altered(target, **changes) if changes else target
    adopted = object.__new__(BackgroundTask)
    values = _DEFAULTS | {"func": target, "json_only": is_task(target)}
    if not callable(target):
        values |= {name: getattr(target, name) for name in _field_names(type(target)) if name in _DEFAULTS}
        values["options"] = tuple(_chosen_django_options(values).items())
    for name, value in (values | changes).items():
        object.__setattr__(adopted, name, value)
    return adopted


def altered(original: _T, **changes: Any) -> _T:
    """Return a changed copy, like `dataclasses.replace` but without validation."""
    copy = object.__new__(type(original))
    for name in _field_names(type(original)):
        object.__setattr__(copy, name, changes[name] if name in changes else getattr(original, name))
    return copy


def dated(task: _T) -> _T:
    """Return the task with a timedelta in `run_after` turned into a datetime.

    Django's documentation allows a timedelta there, but Django's code accepts only a datetime.
    """
    run_after = task.run_after  # type: ignore[attr-defined]
    if not isinstance(run_after, timedelta):
        return task
    try:
        return altered(task, run_after=timezone.now() + run_after)
    except OverflowError:
        raise InvalidOption(f"run_after must lead to a year from 1 to 9999, and {run_after!r} does not.") from None


_field_names: Callable[[Any], tuple[str, ...]] = cache(lambda kind: tuple(each.name for each in fields(kind)))


async def _awaited(awaitable: Awaitable[_T]) -> _T:
    return await awaitable


def _validate(task: BackgroundTask[..., Any], options: dict[str, Any]) -> None:
    backend = get_backend(task.backend)
    if backend.task_class is BackgroundTask:
        backend.validate_task(task)
    else:
        allow_queue(backend, task.queue_name)
        backend.validate_task(dated(task))
    for option in ("key", "unique_key"):
        if option in options:
            Signature(task.module_path, task.func, task.takes_context).check_key(option, options[option])


def _django_fields(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("priority", "queue_name") if name in options}


def _chosen_django_options(values: dict[str, Any]) -> dict[str, Any]:
    """Django always passes a priority and a queue, so a default value must count as not chosen."""
    return {name: value for name, value in _django_fields(values).items() if value != _DEFAULTS[name]}


def _unpickle(name: str, state: dict[str, Any]) -> BackgroundTask[..., Any]:
    found: BackgroundTask[..., Any] = pkgutil.resolve_name(f"{__package__}.lookup.find_task")(name)
    return altered(found, **state)
