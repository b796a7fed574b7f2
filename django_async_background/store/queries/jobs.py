"""Reading jobs by id, and counting them."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...core.jobs import Attempt, AwaitedStep, Ending, Job, NewJob, Progress, State
from ...core.lanes import Lane
from ...core.metadata import read_metadata
from ...core.payload import decode, plain_json
from ..base import Params, Store
from .sql import batches, placeholders

JOB_COLUMNS = """id, task, state, lane, priority, spec, enqueued, run_after, due, started, finished, worker, attempts,
    cancelling, gate, exception, error, progress, cancel_requested, waits_for, expires"""
# The job with this id, or the job that it was folded into.
SEQ_OF_ID = "coalesce((SELECT seq FROM jobs WHERE id = :id), (SELECT job FROM aliases WHERE id = :id))"

_IN_OWN_ROW = (State.RUNNING, State.SUCCEEDED)  # the states whose attempt has no row in `attempts`
_PAYLOADS_AT_A_TIME = 32
_RESULTS_AT_A_TIME = 200
_ID = re.compile(r"[0-9a-f]{32}")


def is_job_id(text: object) -> bool:
    """Whether the text has the form of a job's id. Such a job need not exist."""
    return isinstance(text, str) and _ID.fullmatch(text) is not None


def get_job(store: Store, job_id: str) -> Job | None:
    """Like `get_stored_job`, with only the plain JSON of the payload and the result."""
    job = get_stored_job(store, job_id)
    return job and with_plain_json(job)


def with_plain_json(job: Job) -> Job:
    """Drop the types from a stored job's payload and result, and move its metadata to their own fields."""
    meta, scope, _ = read_metadata(job.payload or "", decode)
    return job._replace(
        payload=job.payload and plain_json(job.payload),
        result=job.result and plain_json(job.result),
        meta=json.dumps(meta) if meta else None,
        scope=scope,
    )


def get_stored_job(store: Store, job_id: str) -> Job | None:
    """The whole job. The id of a job that was folded gives the job that does its work."""
    if not is_job_id(job_id):
        return None
    rows = store.read(
        f"SELECT seq, {JOB_COLUMNS}, arguments, result FROM jobs_with_payload WHERE seq = {SEQ_OF_ID}", {"id": job_id}
    )
    if not rows:
        return None
    seq, *row = rows[0]
    job = job_from_row(row)
    recorded = job.attempt_count - (job.state in _IN_OWN_ROW)
    stored = read_attempts(store, [seq]).get(seq, ()) if recorded else ()
    history = tuple(each for each in stored if each.number <= recorded)  # The job may have moved on since.
    if job.state in _IN_OWN_ROW and job.worker is not None and job.started is not None:
        ending = Ending.SUCCEEDED if job.finished else None
        history += (Attempt(job.worker, job.started, job.finished, ending, number=job.attempt_count),)
    return job._replace(attempts=history) if history else job


def jobs_by_id(store: Store, ids: Sequence[str], longest_payload: int = 0) -> dict[str, Job]:
    """Those of the jobs that the queue has, as a list has them. Each has its payload unless that is longer."""
    column = "CASE WHEN octet_length(arguments) <= :longest THEN arguments END" if longest_payload else "NULL"
    found = {}
    for marks, params in map(placeholders, batches(ids)):
        query = f"SELECT {JOB_COLUMNS}, {column} FROM jobs_with_payload WHERE id IN ({marks})"
        for row in store.read(query, {**params, "longest": longest_payload}):
            found[row[0]] = with_plain_json(job_from_row(row))
    return found


def count_jobs(store: Store, where: str, cap: int | None, params: Params | None = None) -> int:
    """How many jobs meet the condition, counted no further than `cap`."""
    jobs = f"SELECT 1 FROM jobs WHERE {where}" + ("" if cap is None else f" LIMIT {int(cap)}")
    return int(store.read(f"SELECT count(*) FROM ({jobs}) AS counted", params)[0][0])


def job_from_row(row: Sequence[Any]) -> Job:
    """From JOB_COLUMNS, and then optionally the payload and the result."""
    values = list(row)
    values[2] = state = State(row[2])
    values[3] = Lane.decode(row[3])
    values[12] += state in _IN_OWN_ROW
    values[13] = bool(row[13])
    values[17] = row[17] and Progress(*json.loads(row[17]))
    # The column keeps its value after the wait has ended.
    step = json.loads(row[19]) if row[19] and state in (State.BLOCKED, State.SCHEDULED) else None
    values[19] = AwaitedStep(step["kind"], step["name"]) if step else None
    return Job(*values)


def read_attempts(store: Store, seqs: Sequence[int]) -> dict[int, tuple[Attempt, ...]]:
    found = defaultdict(list)
    for batch in batches(seqs):
        marks, params = placeholders(batch)
        for seq, worker, started, finished, ending, *rest in store.read(
            f"""SELECT job, worker, started, finished, ending, exception, traceback, number FROM attempts
                WHERE job IN ({marks}) ORDER BY job, number""",
            params,
        ):
            found[seq].append(Attempt(worker, started, finished, Ending(ending), *rest))
    return {seq: tuple(each) for seq, each in found.items()}


def read_payloads(store: Store, seqs: Sequence[int]) -> dict[int, str]:
    found: dict[int, str] = {}
    for batch in batches(seqs, _PAYLOADS_AT_A_TIME):
        marks, params = placeholders(batch)
        found.update(store.read(f"SELECT seq, arguments FROM jobs_with_payload WHERE seq IN ({marks})", params))
    return found


def read_results(store: Store, ids: Sequence[str]) -> dict[str, str | None]:
    """The stored result for each of these ids that the queue has, as a job or as a folded job."""
    found: dict[str, str | None] = {}
    for batch in batches(list(set(ids)), _RESULTS_AT_A_TIME):
        marks, params = placeholders(batch)
        query = f"""SELECT id, result FROM jobs WHERE id IN ({marks})
                    UNION ALL SELECT id, (SELECT result FROM jobs WHERE seq = job) FROM aliases WHERE id IN ({marks})"""
        found.update(store.read(query, params))
    return found


def known_ids(store: Store, ids: Sequence[str]) -> set[str]:
    """Those of a few hundred ids that the queue has, as jobs or as folded jobs."""
    marks, params = placeholders(ids)
    query = f"SELECT id FROM jobs WHERE id IN ({marks}) UNION ALL SELECT id FROM aliases WHERE id IN ({marks})"
    return {job_id for (job_id,) in store.read(query, params)}


def folds_of(store: Store, jobs: Sequence[NewJob]) -> dict[str, str]:
    """Like `surviving_ids`, for jobs that have just been added. This reads nothing unless one of them could fold."""
    foldable = [job.id for job in jobs if job.constraints and job.constraints.fold_key]
    return surviving_ids(store, foldable) if foldable else {}


def surviving_ids(store: Store, ids: Sequence[str]) -> dict[str, str]:
    """For those of these jobs that were folded, the id of the job that does the work."""
    found: dict[str, str] = {}
    for batch in batches(ids):
        marks, params = placeholders(batch)
        found.update(
            store.read(
                f"SELECT aliases.id, jobs.id FROM aliases JOIN jobs ON seq = job WHERE aliases.id IN ({marks})", params
            )
        )
    return found
