"""Listing and counting jobs, at a cost that does not grow with the queue."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..jobs import FINISHED, Job, Lane, State
from .base import Store
from .lookup import JOB_COLUMNS, job_from_row

SCAN_LIMIT = 20_000  # jobs that one page looks through for a filter that no index serves

# In the order in which jobs move, so that a pass over several states does not miss one that moves meanwhile.
_STATE_ORDER = (State.BLOCKED, State.SCHEDULED, State.HELD, State.READY, State.RUNNING, *FINISHED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    states: tuple[State, ...] = _STATE_ORDER
    task: str | None = None
    queue: str | None = None
    worker: int | None = None
    exception: str | None = None
    search: str | None = None  # in the error's class or message, or the start of an id
    since: float | None = None  # of the time that orders the state: due, started or finished
    until: float | None = None
    enqueued_before: float | None = None


class Page(NamedTuple):
    jobs: list[Job]
    cursor: str | None  # where to go on; a page can be short, even empty, and still have one


class _Stretch(NamedTuple):
    """A range of one index. A listing is a series of them."""

    name: str  # sorts as the stretches do
    where: str
    params: dict[str, Any]
    key: tuple[str, ...]
    newest_first: bool


def page(store: Store, wanted: Filter, limit: int, cursor: str | None = None) -> Page:
    """Waiting jobs come in the order in which they will run (ready ones lane by lane), finished ones newest first."""
    resume_in, position = _decode_cursor(cursor)
    jobs: list[Job] = []
    budget = SCAN_LIMIT
    for stretch in _stretches(store, wanted):
        if stretch.name < resume_in:
            continue
        key, ahead, not_past = ", ".join(stretch.key), *(("<", ">=") if stretch.newest_first else (">", "<="))
        order = ", ".join(f"{column} DESC" for column in stretch.key) if stretch.newest_first else key
        where, params = stretch.where, dict(stretch.params)
        if stretch.name == resume_in and len(position) == len(stretch.key):
            where += f" AND ({key}) {ahead} ({_bind(params, 'after', position)})"
        horizon = None
        if tests := _tests(wanted, stretch, params):
            scan = f"FROM jobs WHERE {where} ORDER BY {order}"
            if rows := store.read(f"SELECT {key} {scan} LIMIT 1 OFFSET :budget", {**params, "budget": budget}):
                horizon = rows[0]
                where += f" AND ({key}) {not_past} ({_bind(params, 'horizon', horizon)})"
            else:
                budget = max(0, budget - store.read(f"SELECT count(*) FROM jobs WHERE {where}", params)[0][0])
        room = limit - len(jobs)
        rows = store.read(
            f"SELECT {key}, {JOB_COLUMNS} FROM jobs WHERE {where}{tests} ORDER BY {order} LIMIT :room",
            {**params, "room": room + 1},
        )
        width = len(stretch.key)
        jobs += (job_from_row(row[width:]) for row in rows[:room])
        if len(rows) > room:
            return Page(jobs, _encode_cursor(stretch.name, rows[room - 1][:width] if room else ()))
        if horizon:
            return Page(jobs, _encode_cursor(stretch.name, horizon))
    return Page(jobs, None)


def count(store: Store, state: State, cap: int | None = None) -> int:
    jobs = f"SELECT 1 FROM jobs WHERE state = '{State(state)}'" + ("" if cap is None else f" LIMIT {int(cap)}")
    return int(store.read(f"SELECT count(*) FROM ({jobs}) AS counted")[0][0])


def ready_lanes(store: Store) -> list[Lane]:
    return [Lane.decode(lane) for (lane,) in store.read("SELECT lane FROM ready_lanes")]


def _stretches(store: Store, wanted: Filter) -> Iterator[_Stretch]:
    for index, state in enumerate(_STATE_ORDER):
        if state not in wanted.states:
            continue
        where, params = f"state = '{state}'", dict[str, Any]()
        if state is State.READY:
            for lane in sorted(each.encode() for each in ready_lanes(store) if wanted.queue in (None, each.queue)):
                yield _Stretch(
                    f"{index}{lane}", f"{where} AND lane = :lane", {"lane": lane}, ("rank", "due", "seq"), False
                )
            continue
        if state in FINISHED and wanted.task is not None:
            where, params = f"{where} AND finished IS NOT NULL AND task = :task", {"task": wanted.task}
        for name, operator, bound in (("since", ">=", wanted.since), ("until", "<=", wanted.until)):
            if bound is not None:
                where, params[name] = f"{where} AND at {operator} :{name}", bound
        yield _Stretch(str(index), where, params, ("at", "seq"), state in FINISHED)


def _tests(wanted: Filter, stretch: _Stretch, params: dict[str, Any]) -> str:
    """The conditions that the stretch's index does not meet already."""
    words = wanted.search and wanted.search.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_")
    conditions = {
        "task": (wanted.task, "task || '' = :task"),  # The concatenation keeps the planner to the stretch's index.
        "queue": (None if "lane" in stretch.params else wanted.queue, "substr(lane, 7) = :queue"),
        "worker": (wanted.worker, "worker = :worker"),
        "exception": (wanted.exception, "exception = :exception"),
        "words": (
            words or None,
            "(id LIKE :words || '%' ESCAPE '!'"
            " OR lower(exception || ' ' || error) LIKE '%' || :words || '%' ESCAPE '!')",
        ),
        "since": (wanted.since, "at >= :since"),
        "until": (wanted.until, "at <= :until"),
        "before": (wanted.enqueued_before, "enqueued <= :before"),
    }
    unmet = {name: pair for name, pair in conditions.items() if pair[0] is not None and name not in stretch.params}
    params.update({name: value for name, (value, _) in unmet.items()})
    return "".join(f" AND {condition}" for _, condition in unmet.values())


def _bind(params: dict[str, Any], prefix: str, values: tuple[Any, ...]) -> str:
    params.update({f"{prefix}{index}": value for index, value in enumerate(values)})
    return ", ".join(f":{prefix}{index}" for index in range(len(values)))


def _encode_cursor(stretch: str, position: tuple[Any, ...]) -> str:
    return base64.urlsafe_b64encode(json.dumps([stretch, *position]).encode()).decode()


def _decode_cursor(cursor: str | None) -> tuple[str, tuple[Any, ...]]:
    if not cursor:
        return "", ()
    try:
        stretch, *position = json.loads(base64.urlsafe_b64decode(cursor))
        if isinstance(stretch, str) and all(abs(value) < 2**62 and value is not True for value in position):
            return stretch, tuple(position)
    except (ValueError, TypeError, RecursionError):
        pass
    raise ValueError("The cursor is not one that a page of jobs gave.")
