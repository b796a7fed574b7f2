"""Adding, changing, pausing and running schedules while the workers run."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any, Unpack
from zoneinfo import ZoneInfo

from ..client import backend, scheduled_runs
from ..client.definitions import definition_of
from ..client.lookup import find_task
from ..client.naming import stored_name
from ..compat.tasks import InvalidTask, Task
from ..config.problems import Problem
from ..core.backoff import Backoff
from ..core.options import Duration, Options
from ..core.payload import encode_arguments
from ..registry.registry import Entry, complete_registry
from ..registry.stored import read_runtime_entry
from ..store.base import Tick
from ..store.queries import schedules as stored
from ..store.selection import get_store
from .schedule_entries import InvalidSchedule, entry_of, route_of, schedule_names, unknown_schedule
from .schedule_runs import move_stranded_runs


def set_schedule(
    name: str,
    task: "str | Task[..., Any] | Callable[..., Any]",
    *,
    every: Duration | None = None,
    cron: str | None = None,
    timezone: str | ZoneInfo | None = None,
    jitter: Duration | None = None,
    catch_up: bool | Duration | None = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    merge_kwargs: bool = False,
    worker: int | None = None,
    enabled: bool | None = None,
    **options: Unpack[Options],
) -> None:
    """Add a schedule, or replace the whole definition of a schedule that was added this way.

    `task` is a Task, its dotted path, or the name of a registry entry. The schedule inherits that
    entry's arguments, options and pin. `kwargs` replaces the entry's, or with `merge_kwargs` is
    added to them. Raises InvalidSchedule.
    """
    if not isinstance(task, str):
        try:
            task = stored_name(definition_of(task))
        except InvalidTask as error:
            raise InvalidSchedule(f"Schedule {name!r}: {error}") from None
    timing = {"every": every, "cron": cron, "timezone": timezone, "jitter": jitter, "catch_up": catch_up}
    given = {
        **timing,
        "args": args,
        "kwargs": kwargs,
        "merge_kwargs": merge_kwargs or None,
        "worker": worker,
        "enabled": enabled,
    }
    fields = {"task": task, **{key: value for key, value in given.items() if value is not None}, **options}
    definition = encode_definition(name, fields)
    entry = _valid(read_runtime_entry(name, definition, find_task))
    stored.define(get_store(), name, definition)
    move_stranded_runs(get_store(), name, route_of(entry))


def remove_schedule(name: str) -> None:
    """Remove a schedule that was added at run time. A run that is already waiting still happens."""
    if stored.remove(get_store(), name):
        return
    if name in complete_registry().entries:
        raise InvalidSchedule(f"{name!r} is in the registry. Remove it there, or pause it.")
    raise unknown_schedule(name)


def pause_schedule(name: str) -> None:
    """Enqueue no more runs of this schedule until it is resumed. Raises UnknownSchedule."""
    _set_paused(name, True)


def resume_schedule(name: str) -> None:
    """Resume a paused schedule. The ticks that it missed while paused do not run."""
    _set_paused(name, False)


def run_schedule(name: str) -> str:
    """Enqueue a run of any entry now, even if it is paused or running. Returns the job's id."""
    store = get_store()
    state = stored.states(store, [name]).get(name) or stored.ScheduleState(name)
    entry = _valid(entry_of(state))
    prepared = scheduled_runs.prepare_entry(entry, route_of(entry))
    store.fire([Tick(name, None, time.time(), prepared.job)])
    backend.announce(prepared)
    # If the new job was folded into a waiting job, `last_job` is the id of that waiting job.
    return stored.states(store, [name])[name].last_job or prepared.job.id


def _valid(entry: Entry | Sequence[Problem]) -> Entry:
    if not isinstance(entry, Entry):
        raise InvalidSchedule("\n".join(map(str, entry)))
    return entry


def _set_paused(name: str, paused: bool) -> None:
    if name not in schedule_names() and name not in complete_registry().disabled:
        raise unknown_schedule(name)
    stored.set_paused(get_store(), name, paused)


def encode_definition(name: str, fields: Mapping[str, Any]) -> str:
    """The JSON that is stored for these keywords of `set_schedule`. Raises InvalidSchedule."""

    def plain(value: object) -> object:
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, Backoff):
            return asdict(value)
        if isinstance(value, ZoneInfo):
            return value.key
        raise TypeError(f"{value!r} cannot be stored. Options that are code belong on the task or its registry entry.")

    try:
        # Arguments are encoded as for an enqueue, so `plain` cannot turn a timedelta into a number.
        arguments = {key: fields[key] for key in ("args", "kwargs") if key in fields}
        _, arguments = json.loads(encode_arguments(fields["task"], (), (), arguments))
        return json.dumps({**fields, **arguments}, default=plain)
    except (TypeError, ValueError) as error:
        raise InvalidSchedule(f"Schedule {name!r}: {error}") from None
