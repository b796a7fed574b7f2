"""Listing and counting jobs, at a cost that does not grow with the queue."""

import base64
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.jobs import FINISHED, Job, State
from ...core.lanes import Lane
from ..base import Row, Store
from . import matching
from .jobs import JOB_COLUMNS, count_jobs, job_from_row, jobs_by_id
from .matching import Filter as Filter
from .sql import batches, in_state

SCAN_LIMIT = 20_000  # jobs that one page looks through for a filter that no index serves
_ROWS_TO_CHECK = 500  # that one page reads at least, if Python may refuse some of them
_CHECKED_AT_A_TIME = 32
_ANY_LENGTH = 2**31

# In the order in which jobs move, so that a pass over several states does not miss one that moves meanwhile.
_UNFINISHED = (State.PENDING, State.BLOCKED, State.SCHEDULED, State.HELD, State.READY, State.RUNNING)

Position = tuple[Any, ...]


class Page(NamedTuple):
    """One page of a list of jobs."""

    jobs: list[Job]
    cursor: str | None  # where the next page starts; even a short or empty page can have a next one


class Scan(NamedTuple):
    """The jobs that a part of a search found."""

    jobs: list[Job]
    cursor: str | None  # where the search goes on
    scanned: int  # It looked at this many jobs at least.


class _Range(NamedTuple):
    """A range of an index, or several that are merged. A listing is a series of them."""

    name: str  # sorts as the ranges do
    wheres: list[str]
    params: dict[str, Any]
    key: tuple[str, ...]
    newest_first: bool

    @property
    def order(self) -> str:
        return ", ".join(f"{column} DESC" if self.newest_first else column for column in self.key)


class _Rows(NamedTuple):
    rows: list[Row]  # Each has the range's key, and then JOB_COLUMNS.
    stop: Position | None  # the first position that was not read, unless the range has ended
    scanned: int


def page(store: Store, wanted: Filter, limit: int, cursor: str | None = None) -> Page:
    """Waiting jobs come in the order in which they will run (ready ones lane by lane), finished ones newest first."""
    return Page(*scan(store, wanted, limit, cursor)[:2])


def scan(store: Store, wanted: Filter, limit: int, cursor: str | None = None, budget: int | None = None) -> Scan:
    """A page that looks through no more than about `budget` jobs."""
    # By id, because the states are read one after another, and a job may move on in between.
    jobs: dict[str, Job] = {}
    scanned, budget = 0, min(SCAN_LIMIT, budget or SCAN_LIMIT)
    for part in _from_cursor(_ranges(store, wanted), *_decode_cursor(cursor)):
        room = max(limit - len(jobs), _ROWS_TO_CHECK if wanted.needs_check else 0)
        found = _read_merged(store, wanted, part, room, max(0, budget - scanned))
        for position, job in _checked(store, wanted, found.rows, len(part.key)):
            if len(jobs) == limit:
                return Scan([*jobs.values()], _encode_cursor(part.name, position), scanned + len(jobs))
            jobs[job.id] = job
        scanned += found.scanned
        if found.stop:
            return Scan([*jobs.values()], _encode_cursor(part.name, found.stop), scanned)
    return Scan([*jobs.values()], None, scanned)


def _checked(store: Store, wanted: Filter, rows: list[Row], width: int) -> Iterator[tuple[Position, Job]]:
    for batch in batches(rows, _CHECKED_AT_A_TIME):
        jobs = [job_from_row(row[width:]) for row in batch]
        with_arguments = jobs_by_id(store, [job.id for job in jobs], _ANY_LENGTH) if wanted.reads_arguments else {}
        for row, job in zip(batch, jobs, strict=True):
            if not wanted.needs_check or matching.check(wanted, with_arguments.get(job.id, job)):
                yield row[:width], job


def _read_merged(store: Store, wanted: Filter, part: _Range, room: int, budget: int) -> _Rows:
    """Read each of the merged ranges, and keep the rows up to the first place where any read stopped."""
    if len(part.wheres) == 1:
        return _read(store, wanted, part, part.wheres[0], room, budget)
    stops: list[Position] = []
    if _unmet_conditions(wanted, part) and (oldest := _oldest_time_in_reach(store, part, budget)) is not None:
        # Without this bound, each page would look through a sparse range far past the other ranges.
        wheres = part.wheres if "since" in part.params else [f"{where} AND at >= :since" for where in part.wheres]
        part, stops = part._replace(wheres=wheres, params={**part.params, "since": oldest}), [(oldest, 0)]
    reads = [_read(store, wanted, part, where, room, budget) for where in part.wheres]
    stop = max([*stops, *(each.stop for each in reads if each.stop)], default=None)
    rows = [row for each in reads for row in each.rows if stop is None or row[:2] > stop]
    return _Rows(sorted(rows, key=lambda row: row[:2], reverse=True), stop, sum(each.scanned for each in reads))


def _oldest_time_in_reach(store: Store, part: _Range, budget: int) -> float | None:
    queries = (
        f"SELECT at FROM jobs WHERE {where} ORDER BY {part.order} LIMIT 1 OFFSET :budget" for where in part.wheres
    )
    return max(
        (at for query in queries for (at,) in store.read(query, {**part.params, "budget": budget})), default=None
    )


def _read(store: Store, wanted: Filter, part: _Range, where: str, room: int, budget: int) -> _Rows:
    key, width = ", ".join(part.key), len(part.key)
    params = {**part.params, "room": room + 1, "budget": budget}
    in_order = f"WHERE {where} ORDER BY {part.order}"
    if unmet := _unmet_conditions(wanted, part):
        params |= {name: value for _, values in unmet for name, value in values.items()}
        table = "jobs_with_payload" if wanted.reads_arguments else "jobs"
        # The first job past the budget comes too, whether or not it matches, to show where the next page starts.
        past = f"(SELECT seq FROM jobs {in_order} LIMIT 1 OFFSET :budget)"
        query = f"""SELECT {past} AS past, {key}, {JOB_COLUMNS}
                    FROM (SELECT * FROM {table} {in_order} LIMIT :budget + 1) AS scanned
                    WHERE {" AND ".join(sql for sql, _ in unmet)} OR seq = {past} ORDER BY {part.order}"""
    else:
        query = f"SELECT NULL, {key}, {JOB_COLUMNS} FROM jobs {in_order}"
    found = store.read(f"{query} LIMIT :room", params)
    rows = [row[1:] for row in found]
    if found and found[-1][0] == found[-1][width]:
        return _Rows(rows[:-1], rows[-1][:width], budget)
    if len(rows) > room:
        return _Rows(rows[:-1], rows[-1][:width], room)
    if not unmet:
        return _Rows(rows, None, len(rows))
    [(scanned,)] = store.read(f"SELECT count(*) FROM (SELECT 1 FROM jobs {in_order} LIMIT :budget) AS scanned", params)
    return _Rows(rows, None, scanned)


def _unmet_conditions(wanted: Filter, part: _Range) -> list[matching.Condition]:
    """The conditions that the range's index does not meet already."""
    met = {*part.params, *(["queue"] if "lane" in part.params else [])}
    return [condition for name, condition in matching.conditions(wanted).items() if name not in met]


def _from_cursor(ranges: Iterator[_Range], name: str, position: Position) -> Iterator[_Range]:
    """The ranges from this position on. Each column needs its own range, as SQLite cannot seek to a whole key."""
    for part in ranges:
        if part.name == name and len(position) == len(part.key):
            params = {**part.params, **{f"from{index}": value for index, value in enumerate(position)}}
            # Given two bounds on one side, the planner could seek to the wrong one.
            near = "<=" if part.newest_first else ">="
            wheres = [where.replace(f"at {near}", f"at + 0 {near}") for where in part.wheres]
            equal = [f"{column} = :from{index}" for index, column in enumerate(part.key)]
            for index, column in reversed(list(enumerate(part.key))):
                ahead = ("<" if part.newest_first else ">") + "=" * (column == "seq")
                bounds = [*equal[:index], f"{column} {ahead} :from{index}"]
                yield part._replace(wheres=[" AND ".join([where, *bounds]) for where in wheres], params=params)
        elif part.name >= name:
            yield part


def count(store: Store, state: State, cap: int | None = None) -> int:
    return count_jobs(store, in_state(state), cap)


def ready_lanes(store: Store) -> list[Lane]:
    return [Lane.decode(lane) for (lane,) in store.read("SELECT lane FROM ready_lanes")]


def _ranges(store: Store, wanted: Filter) -> Iterator[_Range]:
    times = {name: bound for name, bound in (("since", wanted.since), ("until", wanted.until)) if bound is not None}
    in_time = "".join(f" AND at {'>=' if name == 'since' else '<='} :{name}" for name in times)
    for index, state in enumerate(_UNFINISHED):
        if state not in wanted.states:
            continue
        if state is State.PENDING:
            yield _Range(str(index), [in_state(state)], {}, ("batch", "seq"), False)
        elif state is State.READY:
            where = f"{in_state(state)} AND lane = :lane"
            for lane in sorted(each.encode() for each in ready_lanes(store) if wanted.queue in (None, each.queue)):
                yield _Range(f"{index}{lane}", [where], {"lane": lane}, ("rank", "due", "seq"), False)
        else:
            yield _Range(str(index), [in_state(state) + in_time], times, ("at", "seq"), False)
    task = {} if wanted.task is None else {"task": wanted.task}
    of_task = " AND finished IS NOT NULL AND task = :task" if task else ""
    if wheres := [in_state(state) + of_task + in_time for state in FINISHED if state in wanted.states]:
        yield _Range(str(len(_UNFINISHED)), wheres, times | task, ("at", "seq"), True)


def _encode_cursor(part: str, position: tuple[Any, ...]) -> str:
    return base64.urlsafe_b64encode(json.dumps([part, *position]).encode()).decode()


def _decode_cursor(cursor: str | None) -> tuple[str, tuple[Any, ...]]:
    if not cursor:
        return "", ()
    try:
        part, *position = json.loads(base64.urlsafe_b64decode(cursor))
        if isinstance(part, str) and all(abs(value) < 2**62 and value is not True for value in position):
            return part, tuple(position)
    except (ValueError, TypeError, RecursionError):
        pass
    raise ValueError("The cursor is not one that a page of jobs gave.")
