"""List schedules, and add, change, pause or run them while the workers run."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Unpack
from zoneinfo import ZoneInfo

from ..client import backend, scheduled_runs
from ..client.definitions import definition_of
from ..client.lookup import find_task
from ..client.naming import stored_name
from ..compat.tasks import InvalidTask, Task
from ..config.problems import Problem
from ..config.settings import get_settings
from ..core.backoff import Backoff
from ..core.jobs import State
from ..core.lanes import ANY_WORKER
from ..core.options import Duration, Options
from ..core.payload import encode_arguments
from ..core.timestamps import MAX_TIMESTAMP
from ..exceptions import suggestion
from ..masking import masked_error
from ..registry.registry import Entry, complete_registry
from ..registry.stored import read_definition, read_runtime_entry
from ..store.base import Tick
from ..store.queries import schedules as stored
from ..store.selection import get_store
from ..timing import upcoming
from .homes import Homes
from .schedule_runs import move_stranded_runs
from .workers import live_workers

MAX_NEXT = 1000


class UnknownSchedule(LookupError):
    """No schedule has this name."""


class InvalidSchedule(ValueError):
    """A schedule cannot be set, removed or run. Each line of the message is a mistake."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """A schedule: its timing, its worker, its next runs and how its last run went."""

    name: str
    task: str  # the name that its jobs are stored under
    timing: str = ""  # in words
    timezone: str = "UTC"
    worker: int | None = None  # its pin, or its home; None if no configured worker takes schedules
    pinned: bool = False
    enabled: bool = False
    paused: bool
    runtime: bool  # whether `set_schedule` added the schedule
    definition: Mapping[str, Any] | None = None  # if `runtime`, the keywords of `set_schedule`
    problem: str | None = None  # why a run-time schedule no longer runs, such as a deleted task
    next: tuple[datetime, ...] = ()  # empty while the schedule is paused or not enabled
    last_tick: datetime | None = None
    last_job: str | None
    last_outcome: State | None
    last_finished: datetime | None = None  # when the run of `last_outcome` ended
    busy: bool  # whether its last job is waiting or running
    skips: int
    skips_in_a_row: int
    overdue: float = 0  # seconds since a tick came due, if no worker has fired that tick


def schedule_names() -> list[str]:
    """The name of every schedule, sorted."""
    declared = {name for name, entry in complete_registry().entries.items() if entry.timing}
    return sorted(declared.union(stored.runtime_names(get_store())))


def schedules(
    *,
    next: int = 1,
    start: datetime | None = None,
    names: Iterable[str] | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> list[Schedule]:
    """The schedules, sorted by name, each with its `next` runs after `start` (by default, now).

    `names` selects schedules, and unknown names are ignored. `offset` and `limit` select a page.
    """
    if not 0 <= next <= MAX_NEXT:
        raise ValueError(f"next must be 0 to {MAX_NEXT}, not {next}.")
    if start and (start.tzinfo is None or not 1970 <= start.year <= 3000):
        raise ValueError(f"start must have a time zone and a year from 1970 to 3000, not {start}.")
    known = schedule_names() if names is None else sorted(set(names).intersection(schedule_names()))
    page = known[offset:][:limit]
    states, now = stored.states(get_store(), page), time.time()
    homes = Homes(get_store(), page, _schedulers())
    after = start.timestamp() if start else now
    return [
        _schedule(states.get(name) or stored.ScheduleState(name), homes, next, after, now)
        for name in page
        if name in states or name in complete_registry().entries  # It may just have been removed.
    ]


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
    raise _unknown(name)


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
    entry = _valid(_entry(state))
    prepared = scheduled_runs.prepare_entry(entry, route_of(entry))
    store.fire([Tick(name, None, time.time(), prepared.job)])
    backend.announce(prepared)
    # If the new job was folded into a waiting job, `last_job` is the id of that waiting job.
    return stored.states(store, [name])[name].last_job or prepared.job.id


def route_of(entry: Entry) -> int:
    """A run goes to the entry's pin, or else to its home worker, or else to any worker."""
    if entry.worker:
        return entry.worker
    home_worker = Homes(get_store(), [entry.name], _schedulers()).of(entry.name) if entry.timing else None
    return -home_worker if home_worker else ANY_WORKER


def _schedule(state: stored.ScheduleState, homes: Homes, count: int, after: float, now: float) -> Schedule:
    shared = ("name", "paused", "last_job", "last_outcome", "busy", "skips", "skips_in_a_row")
    values = {field: getattr(state, field) for field in shared}
    entry = _entry(state)
    zone = entry.zone if isinstance(entry, Entry) else UTC
    values["last_finished"] = state.last_finished and datetime.fromtimestamp(state.last_finished, zone)
    if not isinstance(entry, Entry):
        return Schedule(
            **values,
            task="",
            runtime=state.definition is not None,
            definition=read_definition(state.definition),
            problem=masked_error(" ".join(each.message for each in entry)),
        )
    runs: tuple[datetime, ...] = ()
    overdue = 0.0
    if entry.enabled and not state.paused:
        runs, overdue = forecast(entry, state, count, after, now)
    return Schedule(
        **values,
        task=entry.task_name,
        timing=entry.words,
        timezone=entry.zone.key,
        worker=entry.worker or homes.of(entry.name),
        pinned=entry.worker is not None,
        enabled=entry.enabled,
        runtime=entry.definition is not None,
        definition=entry.definition,
        next=runs,
        last_tick=None if state.last_tick is None else datetime.fromtimestamp(state.last_tick, entry.zone),
        overdue=overdue,
    )


def forecast(
    entry: Entry, state: stored.ScheduleState, count: int, after: float, now: float
) -> tuple[tuple[datetime, ...], float]:
    """The entry's next runs after the time `after`, and by how many seconds a tick is overdue."""
    if not entry.timing:
        return (), 0
    # No tick can be overdue until a worker has registered the schedule with this timing.
    registered = state.timing == entry.timing_key
    since = state.since if registered else min(now, after)
    owed = entry.first_owed(since, state.last_tick, now)
    delay = entry.start_delay
    ticks = islice(upcoming(entry.timing, owed, after - delay), count)
    runs = tuple(datetime.fromtimestamp(tick + delay, entry.zone) for tick in ticks if tick < MAX_TIMESTAMP)
    return runs, max(0, now - owed - delay) if registered else 0


def _schedulers() -> Sequence[int]:
    """The workers that take schedules. A live worker knows best: flags override the settings."""
    newest = max(live_workers(), key=lambda worker: worker.started, default=None)
    return newest.schedulers if newest and newest.schedulers else get_settings().workers.schedulers


def _entry(state: stored.ScheduleState) -> Entry | Sequence[Problem]:
    """The entry for this schedule, or the problems that disable the entry."""
    registry = complete_registry()
    entry = registry.entries.get(state.name)
    if entry and (entry.timing or state.definition is None):
        return entry
    if state.definition is not None:
        return read_runtime_entry(state.name, state.definition, find_task)
    if state.name in registry.disabled:
        return registry.disabled[state.name]
    raise _unknown(state.name)


def _valid(entry: Entry | Sequence[Problem]) -> Entry:
    if not isinstance(entry, Entry):
        raise InvalidSchedule("\n".join(map(str, entry)))
    return entry


def _set_paused(name: str, paused: bool) -> None:
    if name not in schedule_names() and name not in complete_registry().disabled:
        raise _unknown(name)
    stored.set_paused(get_store(), name, paused)


def _unknown(name: str) -> UnknownSchedule:
    return UnknownSchedule(f"No schedule is named {name!r}.{suggestion(name, schedule_names())}")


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
