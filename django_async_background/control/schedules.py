"""Listing schedules, with their next runs and how the last run went."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from ..core.jobs import State
from ..core.timestamps import MAX_TIMESTAMP
from ..masking import masked_error
from ..registry.registry import Entry, complete_registry
from ..registry.stored import read_definition
from ..store.queries import schedules as stored
from ..store.selection import get_store
from ..timing import upcoming
from .homes import Homes
from .schedule_entries import entry_of, schedule_names, schedulers

MAX_NEXT = 1000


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
    homes = Homes(get_store(), page, schedulers())
    after = start.timestamp() if start else now
    return [
        _schedule(states.get(name) or stored.ScheduleState(name), homes, next, after, now)
        for name in page
        if name in states or name in complete_registry().entries  # It may just have been removed.
    ]


def _schedule(state: stored.ScheduleState, homes: Homes, count: int, after: float, now: float) -> Schedule:
    shared = ("name", "paused", "last_job", "last_outcome", "busy", "skips", "skips_in_a_row")
    values = {field: getattr(state, field) for field in shared}
    entry = entry_of(state)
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
