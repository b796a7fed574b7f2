"""What the queue remembers of each schedule."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.jobs import Job, State
from ...core.lanes import Lane
from ..base import Store
from .jobs import JOB_COLUMNS, job_from_row
from .sql import batches, placeholders, value_rows


class ScheduleState(NamedTuple):
    name: str
    timing: str = ""  # identifies the timing that `since` belongs to; empty until a worker has seen the schedule
    since: float = 0  # when that timing was first seen, or the schedule last resumed: no earlier tick is owed
    ticks: int = 0  # how many ticks have been recorded, skipped ones included
    last_tick: float | None = None
    last_job: str | None = None
    busy: bool = False  # the last job is waiting or running
    last_outcome: State | None = None  # of the latest run that finished; it outlasts pruning
    last_finished: float | None = None  # when that run finished
    skips: int = 0
    skips_in_a_row: int = 0
    paused: bool = False
    definition: str | None = None  # JSON, for a schedule that was added at run time


_SELECT = f"SELECT {', '.join(ScheduleState._fields)} FROM schedules"


def states(store: Store, names: Sequence[str] | None = None) -> dict[str, ScheduleState]:
    if names is None:
        rows = store.read(_SELECT)
    else:
        rows = []
        for batch in batches(names):
            marks, params = placeholders(batch)
            rows += store.read(f"{_SELECT} WHERE name IN ({marks})", params)
    found = (ScheduleState(*row) for row in rows)
    return {
        state.name: state._replace(
            busy=bool(state.busy),
            paused=bool(state.paused),
            last_outcome=state.last_outcome and State(state.last_outcome),
        )
        for state in found
    }


def runtime_names(store: Store) -> list[str]:
    return [name for (name,) in store.read("SELECT name FROM schedules WHERE definition IS NOT NULL")]


def register(store: Store, timings: Sequence[tuple[str, str, float]]) -> None:
    """Record each (name, timing, since), unless the schedule already has that timing."""
    for batch in batches(timings):
        rows, params = value_rows(batch)
        store.write(
            f"""INSERT INTO schedules (name, timing, since) VALUES {rows}
                ON CONFLICT (name) DO UPDATE SET timing = excluded.timing, since = excluded.since
                WHERE schedules.timing <> excluded.timing""",
            params,
        )


def define(store: Store, name: str, definition: str) -> None:
    _change(
        store,
        """INSERT INTO schedules (name, since, definition) VALUES (:name, :now, :definition)
           ON CONFLICT (name) DO UPDATE SET definition = excluded.definition""",
        {"name": name, "definition": definition},
    )


def replace(store: Store, name: str, old: str | None, new: str) -> bool:
    """Like `define`, but only if the definition is still `old`. None means that there is none."""
    if old is None:
        sql = """INSERT INTO schedules (name, since, definition) VALUES (:name, :now, :new)
                 ON CONFLICT (name) DO UPDATE SET definition = excluded.definition WHERE schedules.definition IS NULL"""
        return _change(store, sql, {"name": name, "new": new})
    sql = "UPDATE schedules SET definition = :new WHERE name = :name AND definition = :old"
    return _change(store, sql, {"name": name, "old": old, "new": new})


def remove(store: Store, name: str) -> bool:
    return _change(store, "DELETE FROM schedules WHERE name = :name AND definition IS NOT NULL", {"name": name})


def set_paused(store: Store, name: str, paused: bool) -> None:
    _change(
        store,
        """INSERT INTO schedules (name, since, paused) VALUES (:name, :now, :paused)
           ON CONFLICT (name) DO UPDATE SET paused = excluded.paused, since = excluded.since
           WHERE schedules.paused <> excluded.paused""",
        {"name": name, "paused": int(paused)},
    )


def runs(store: Store, name: str, limit: int, before: str | None = None) -> list[Job]:
    """The schedule's latest jobs, or those older than the job `before`. The newest is first."""
    if before and not store.read("SELECT 1 FROM jobs WHERE id = :id", {"id": before}):
        return []
    # Given `schedule = :name`, PostgreSQL may walk through all jobs by their seq instead.
    older = "(schedule, seq) < (:name, (SELECT seq FROM jobs WHERE id = :before))" if before else "schedule <= :name"
    rows = store.read(
        f"""SELECT {JOB_COLUMNS} FROM jobs WHERE schedule >= :name AND {older}
            ORDER BY schedule DESC, seq DESC LIMIT :limit""",
        {"name": name, "before": before, "limit": limit},
    )
    return [job_from_row(row) for row in rows]


def move_run(store: Store, job_id: str, lane: Lane) -> bool:
    """Put a waiting job in another lane. As a scheduled job, it is admitted under its limits again."""
    return _change(
        store,
        """UPDATE jobs SET lane = :lane, state = 'scheduled'
           WHERE id = :id AND state || '' IN ('scheduled', 'held', 'ready')""",
        {"id": job_id, "lane": lane.encode()},
    )


def _change(store: Store, sql: str, params: dict[str, object]) -> bool:
    changed = store.write(sql, params, durable=True)
    store.wake()
    return bool(changed)
