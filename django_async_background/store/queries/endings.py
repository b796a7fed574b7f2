"""Finding the jobs that have ended while they waited, and that nobody has announced."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.jobs import State
from ..base import Store
from .sql import BATCH


class Ended(NamedTuple):
    """A job that has ended outside an attempt."""

    seq: int
    id: str
    task: str
    state: State  # The job may have been retried since.
    exception: str | None
    error: str | None


def unannounced(store: Store) -> list[Ended]:
    if not (rows := store.read(f"SELECT job FROM unannounced ORDER BY job LIMIT {BATCH}")):
        return []
    seqs = ", ".join(str(seq) for (seq,) in rows)
    rows = store.read(f"SELECT seq, id, task, state, exception, error FROM jobs WHERE seq IN ({seqs})")
    return [Ended(seq, job_id, task, State(state), *rest) for seq, job_id, task, state, *rest in rows]


def take(store: Store, jobs: Sequence[Ended]) -> bool:
    """Mark the jobs as announced. Returns False, and does nothing, if another worker has just taken any of them."""
    chosen = f"FROM unannounced WHERE job IN ({', '.join(str(job.seq) for job in jobs)})"
    return bool(store.write(f"DELETE {chosen} AND (SELECT count(*) {chosen}) = {len(jobs)}"))
