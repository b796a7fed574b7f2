"""Cancelling the jobs that have expired, and keeping live jobs moving meanwhile.

No claim takes an expired job, but it would have to step over each one. So while there are very
many, `live_ranges` tells the claims where the live jobs of each priority begin. The ranges are only
a shortcut, and count for a short time: a job that returns to an earlier place waits no longer.
"""

import json
from collections import defaultdict

from ...core.dotted_paths import path_of
from ...exceptions import JobExpired
from ..base import Store
from .sql import BATCH

LARGE_BACKLOG = 5000  # Stepping over fewer expired jobs takes less than a millisecond.
_FIRST_RANK, _LAST_RANK = -100, 100

_IS_WAITING = "finished IS NULL AND state || '' <> 'running'"
_FIND_EXPIRED = f"SELECT seq FROM jobs WHERE expires <= :now AND {_IS_WAITING} ORDER BY expires LIMIT {BATCH}"
# The addition makes the planner find the jobs by seq.
_EXPIRE = f"""
    UPDATE jobs SET state = 'cancelled', finished = :now, linked = 1, fold_key = NULL, exception = :exception,
        error = 'The job had not started by the time that it expired.'
    WHERE seq IN ({{seqs}}) AND expires + 0 <= :now AND {_IS_WAITING}
"""
_FIRST_LIVE = "coalesce(min(due) FILTER (WHERE expires IS NULL OR expires > :now), max(due) + 0.00001)"
_HAS_MANY = f"count(*) FILTER (WHERE expires <= :now) >= {BATCH}"
_FIND_STARTS = f"""
    SELECT lane, rank, {_FIRST_LIVE} FROM jobs WHERE state = 'ready' GROUP BY lane, rank HAVING {_HAS_MANY}
    UNION ALL
    SELECT 'gate ' || gate, rank, {_FIRST_LIVE} FROM jobs WHERE gate IS NOT NULL AND state IN ('ready', 'held')
    GROUP BY gate, rank HAVING {_HAS_MANY}
"""
_STORE_RANGES = """
    INSERT INTO live_ranges VALUES (:name, :ranges, :now + :seconds)
    ON CONFLICT (name) DO UPDATE SET ranges = excluded.ranges, until = excluded.until
"""


def expire_some(store: Store) -> int:
    """Cancel one batch of expired jobs, and return how many."""
    if not (rows := store.read(_FIND_EXPIRED)):
        return 0
    statement = _EXPIRE.format(seqs=", ".join(str(seq) for (seq,) in rows))
    return store.write(statement, {"exception": path_of(JobExpired)})


def has_large_backlog(store: Store) -> bool:
    """Whether so many jobs have expired that claims are slow."""
    expired = "SELECT 1 FROM jobs WHERE expires <= :now AND finished IS NULL ORDER BY expires"
    return bool(store.read(f"{expired} LIMIT 1 OFFSET {LARGE_BACKLOG}"))


def mark_live_ranges(store: Store, seconds: float) -> None:
    """Let claims skip the expired jobs for this long. This reads every ready and held job."""
    starts = defaultdict(list)
    for name, rank, due in store.read(_FIND_STARTS):
        starts[name].append((rank, due))
    for name, found in starts.items():
        store.write(_STORE_RANGES, {"name": name, "ranges": json.dumps(_ranges(sorted(found))), "seconds": seconds})


def forget_live_ranges(store: Store) -> None:
    """Let claims see every job again."""
    store.write("DELETE FROM live_ranges")


def _ranges(starts: list[tuple[int, float]]) -> list[tuple[int, float, int]]:
    """Ranges of (first rank, first due time, last rank) that cover all but what precedes each start in its rank."""
    if starts[0][0] > _FIRST_RANK:
        starts = [(_FIRST_RANK, 0), *starts]
    ends = [rank - 1 for rank, _ in starts[1:]] + [_LAST_RANK]
    return [(rank, due, end) for (rank, due), end in zip(starts, ends, strict=True)]
