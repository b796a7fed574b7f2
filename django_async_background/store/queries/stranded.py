"""Jobs that need someone to act, or a worker to recover them. Each read is bounded."""

from ..base import Store
from .claims import running_sessions
from .jobs import count_jobs
from .pending import COMMIT_UNKNOWN

COUNT_CAP = 1000

# Such a job is stored as running during each try to load it. One that runs for longer has found its code.
_LONGEST_TRY = 5  # seconds
_LACKS_CODE = f"deferred > 0 AND finished IS NULL AND (started IS NULL OR started > :now - {_LONGEST_TRY})"


def tasks_without_code(store: Store, limit: int) -> dict[str, str]:
    """The tasks whose jobs workers have put back because they could not load them, each with what a worker said."""
    found: dict[str, str] = {}
    following = f"SELECT task, error FROM jobs WHERE {_LACKS_CODE} AND task > :task ORDER BY task LIMIT 1"
    task = ""
    while len(found) < limit and (rows := store.read(following, {"task": task})):
        [(task, error)] = rows
        found[task] = error or ""
    return found


def jobs_without_code(store: Store, task: str) -> int:
    """How many such jobs this task has, counted no further than COUNT_CAP."""
    return count_jobs(store, f"{_LACKS_CODE} AND task = :task", COUNT_CAP, {"task": task})


def commit_unknown(store: Store) -> int:
    """How many jobs have failed with CommitUnknown, counted no further than COUNT_CAP."""
    return count_jobs(store, "exception = :class AND state || '' = 'failed'", COUNT_CAP, {"class": COMMIT_UNKNOWN})


def dead_sessions(store: Store) -> list[tuple[int, int]]:
    """The worker number and the id of each session that has ended, and whose jobs are still stored as running."""
    dead = [each for each in running_sessions(store) if not store.is_session_alive(*each)]
    # A session may have finished its jobs, and ended, between the two reads.
    return sorted(set(dead).intersection(running_sessions(store))) if dead else []
