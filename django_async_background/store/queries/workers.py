"""What the queue knows of workers and of the jobs that they are running."""

import json
import os
import socket
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from ...core.jobs import ClaimedJob, Ending, Progress
from .. import lane_sql, session_ids, versions
from ..base import Store, WorkerInfo
from .sql import batches


def require_known_format(store: Store) -> None:
    """Raises if a newer release has upgraded the queue, which this release may then only enqueue to."""
    versions.require_known(store.read("SELECT format FROM versions")[0][0], store.location)


def record(store: Store, worker: WorkerInfo) -> None:
    """Raises as `require_known_format` does."""
    require_known_format(store)
    store.write(
        "INSERT INTO workers VALUES (:number, :info) ON CONFLICT (number) DO UPDATE SET info = excluded.info",
        {"number": worker.number, "info": encode(worker)},
    )


def update(store: Store, number: int, **changes: Any) -> None:
    """Change the record of worker `number`, unless it now describes another process."""
    while rows := store.read("SELECT info FROM workers WHERE number = :number", {"number": number}):
        [(old,)] = rows
        worker = decode(old)
        if (worker.host, worker.pid) != (socket.gethostname(), os.getpid()) or store.write(
            "UPDATE workers SET info = :new WHERE number = :number AND info = :old",
            {"number": number, "old": old, "new": encode(replace(worker, **changes))},
        ):
            return


def forget(store: Store, number: int) -> None:
    """Delete the record of worker `number`. The caller must still hold that number."""
    store.write("DELETE FROM workers WHERE number = :number", {"number": number})


def record_finishing(store: Store, worker: WorkerInfo) -> WorkerInfo:
    """Record that the worker gives up its number, and return its new description."""
    worker = replace(worker, finishing_since=time.time())
    store.write(
        "INSERT INTO finishing_workers VALUES (:session, :info) ON CONFLICT DO NOTHING",
        {"session": worker.session, "info": encode(worker)},
    )
    return worker


def finishing(store: Store) -> list[WorkerInfo]:
    """The live workers that have given up their numbers, oldest first."""
    live = [each for each in _recorded_finishing(store) if store.is_session_alive(each.number, each.session)]
    return sorted(live, key=lambda each: each.started)


def forget_finished(store: Store) -> None:
    """Delete the records of the finishing workers that have ended."""
    for each in _recorded_finishing(store):
        if not store.is_session_alive(each.number, each.session):
            store.write("DELETE FROM finishing_workers WHERE session = :session", {"session": each.session})


def _recorded_finishing(store: Store) -> list[WorkerInfo]:
    return [decode(info) for (info,) in store.read("SELECT info FROM finishing_workers ORDER BY session")]


def has_number(store: Store, number: int, session: int) -> bool:
    """Whether this session is alive and has not given up its number."""
    return store.is_alive(number) and any(each.session == session for each in recorded(store))


def recorded(store: Store) -> list[WorkerInfo]:
    """The latest worker to have had each number, alive or not."""
    return [decode(info) for (info,) in store.read("SELECT info FROM workers ORDER BY number")]


def encode(worker: WorkerInfo) -> str:
    return json.dumps({**asdict(worker), "format": versions.FORMAT})


def decode(text: str) -> WorkerInfo:
    """In a rolling upgrade the worker may be of a newer release, with fields that this one does not have."""
    known = {name: value for name, value in json.loads(text).items() if name in WorkerInfo.__dataclass_fields__}
    known.update({name: tuple(value) for name, value in known.items() if isinstance(value, list)})
    known.setdefault("session", known["number"])
    return WorkerInfo(**known)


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
