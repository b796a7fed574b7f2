"""Reading the edges of many jobs, a bounded number at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.dotted_paths import path_of
from ...exceptions import CommitUnknown, ParentFailed
from ..base import Row, Store
from .actions import RETRYABLE
from .sql import batches, placeholders

_MOST_ROWS = 2000
_CHILDREN_AT_A_TIME = 100
_IS_WAITING = """CASE awaited WHEN 1 THEN waits_for IS NOT NULL AND state IN ('blocked', 'scheduled')
    ELSE waits_for IS NULL AND state = 'blocked' END"""


class Dependent(NamedTuple):
    parent: str
    id: str
    regardless: bool
    is_in_step: bool  # It waits in `steps.wait`, so it gets an exception and may go on.


class FailedParent(NamedTuple):
    child: str
    id: str
    is_gone: bool  # The parent is not in the queue.
    is_commit_unknown: bool
    is_awaited: bool


def waiting_dependents(store: Store, parents: Sequence[str]) -> Iterator[list[Dependent]]:
    """The jobs that wait for these parents, before their start or in a step."""
    select = f"SELECT parent, child, id, regardless, awaited, {_IS_WAITING} FROM edges JOIN jobs ON seq = child"

    def waiting(rows: list[Row]) -> list[Dependent]:
        return [
            Dependent(parent, id, bool(flag), bool(awaited)) for parent, _, id, flag, awaited, waits in rows if waits
        ]

    for batch in batches(parents):
        marks, params = placeholders(batch)
        rows = store.read(f"{select} WHERE parent IN ({marks}) LIMIT {_MOST_ROWS}", params)
        if len(rows) < _MOST_ROWS:
            yield waiting(rows)
            continue
        # The row comparison keeps the planner away from the index of edges by child.
        next_rows = f"{select} WHERE parent = :id AND (parent, child) > (:id, :child) ORDER BY child LIMIT {_MOST_ROWS}"
        for parent in batch:
            child = 0
            while rows := store.read(next_rows, {"id": parent, "child": child}):
                yield waiting(rows)
                child = rows[-1][1]


def failed_parents(store: Store, children: Sequence[str]) -> Iterator[list[FailedParent]]:
    """The parents that would make these jobs fail with ParentFailed if they waited again."""
    for batch in batches(children, _CHILDREN_AT_A_TIME):
        marks, params = placeholders(batch)
        rows = store.read(
            f"""SELECT job.id, edges.parent, edges.outcome, parent.state, parent.exception, edges.awaited
                FROM jobs AS job JOIN edges ON edges.child = job.seq
                LEFT JOIN jobs AS parent ON parent.id = edges.parent
                WHERE job.id IN ({marks}) AND outcome IN ('failed', 'cancelled', 'missing')
                    AND CASE awaited WHEN 1 THEN job.exception = :parent_failed ELSE job.regardless = 0 END""",
            {**params, "parent_failed": path_of(ParentFailed)},
        )
        yield [
            FailedParent(child, parent, state not in RETRYABLE, exception == path_of(CommitUnknown), bool(awaited))
            for child, parent, outcome, state, exception, awaited in rows
            # A parent may have been retried so lately that its edges still have the old outcome.
            if state is None or state in RETRYABLE or outcome == "missing"
        ]
