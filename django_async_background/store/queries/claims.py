"""The jobs that workers are running."""

import json
from collections.abc import Sequence

from ...core.jobs import ClaimedJob, Ending, Progress
from .. import lane_sql, session_ids
from ..base import Store
from .sql import batches


def running_jobs(store: Store, session: int) -> list[tuple[ClaimedJob, float, Ending | None]]:
    """Each job that this session has claimed, without its payload, with its running time and recorded exit reason."""
    rows = store.read(
        f"""SELECT seq, claim, id, task, lane, priority, spec, '[[],{{}}]', enqueued, run_after, due, started, worker,
                  failures, losses, deferred, streak_start, :now - started, exit_reason
           FROM jobs WHERE state = 'running' AND {session_ids.OF_JOB} = :session""",
        {"session": session},
    )
    return [
        (ClaimedJob(*row), max(0, seconds), exit_reason and Ending(exit_reason)) for *row, seconds, exit_reason in rows
    ]


def running_sessions(store: Store) -> list[tuple[int, int]]:
    """The worker number and the id of each session that has running jobs."""
    return store.read(f"SELECT DISTINCT worker, {session_ids.OF_JOB} FROM jobs WHERE state = 'running'")


def running_ids(store: Store, session: int) -> dict[str, bool]:
    """The ids of this session's running jobs, each with whether its slot is a coroutine."""
    query = f"SELECT id, lane_has_kind(lane, 'a') FROM jobs WHERE state = 'running' AND {session_ids.OF_JOB} = :session"
    return {job_id: bool(is_async) for job_id, is_async in store.read(lane_sql.expand(query), {"session": session})}


def record_exit_reason(store: Store, jobs: Sequence[ClaimedJob], ending: Ending) -> None:
    """Record how these attempts end if their worker exits first. The jobs stay running until it has exited."""
    for claim in {job.claim for job in jobs}:
        for batch in batches([job.seq for job in jobs if job.claim == claim]):
            store.write(
                f"UPDATE jobs SET exit_reason = :ending WHERE seq IN ({', '.join(map(str, batch))}) AND claim = :claim",
                {"ending": ending.value, "claim": claim},
            )


def save_progress(store: Store, job: ClaimedJob, progress: Progress) -> None:
    store.write(
        "UPDATE jobs SET progress = :progress WHERE seq = :seq AND claim = :claim",
        {"progress": json.dumps(progress), "seq": job.seq, "claim": job.claim},
    )
