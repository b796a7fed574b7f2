"""A job's durable steps, and the messages that are sent to it.

A step's key is a path with tabs between its parts: its name and how many times that name has come up, after the key of
the step that it is in. Inside `each`, the item's position comes between the two.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ...core.jobs import ClaimedJob, Ending, State
from ..base import Store
from .jobs import SEQ_OF_ID

# Neither a key nor a value has these control characters.
_FIELD, _RECORD = "\x1f", "\x1e"
# This is one row, because APSW releases the GIL for each row, and a busy job thread then keeps it for 5 ms.
_READ_FINISHED = f"""
    SELECT string_agg(kind || key || '{_FIELD}' || coalesce(value, ''), '{_RECORD}') FROM steps
    WHERE job = :seq AND finished IS NOT NULL
"""
_COLUMNS = "key, kind, started, finished, until, value"


class Step(NamedTuple):
    """A stored step."""

    key: str
    kind: str  # run, each, sleep, wait or receive
    started: float
    finished: float | None = None
    until: float | None = None  # when its sleep or its timeout ends
    value: str | None = None  # its encoded result, or the position of `each`. None after a timeout.


def save(
    store: Store, job: ClaimedJob, step: Step, *, durable: bool, forget_inner: bool = False, message: str | None = None
) -> bool:
    """Store the step, and mark that message as received. Returns False if the attempt has lost its claim."""
    return store.call("save_step", job.seq, job.claim, *step, forget_inner, message, durable=durable)


def finished_values(store: Store, job: ClaimedJob) -> dict[str, str]:
    """The value of each finished step, or "" if it has none, by its kind followed by its key."""
    [(text,)] = store.read(_READ_FINISHED, {"seq": job.seq})
    fields = text.replace(_RECORD, _FIELD).split(_FIELD) if text else []
    return dict(zip(fields[::2], fields[1::2], strict=True))


def unfinished(store: Store, job: ClaimedJob, kind: str, key: str) -> Step | None:
    """The loop or the wait that an earlier run of the job has begun."""
    query = f"SELECT {_COLUMNS} FROM steps WHERE job = :seq AND key = :key AND kind = :kind"
    rows = store.read(query, {"seq": job.seq, "key": key, "kind": kind})
    return Step(*rows[0]) if rows else None


def usage(store: Store, job: ClaimedJob) -> tuple[int, int]:
    """How many steps the job has, and the size of their values."""
    query = "SELECT count(*), coalesce(sum(octet_length(value)), 0) FROM steps WHERE job = :seq"
    [(count, size)] = store.read(query, {"seq": job.seq})
    return count, int(size)


def reason_to_stop(store: Store, job: ClaimedJob) -> Ending | None:
    """Why the attempt should leave: a cancel, a stopping worker, or the loss of its claim."""
    query = "SELECT cancelling, exit_reason FROM jobs WHERE seq = :seq AND claim = :claim"
    match store.read(query, {"seq": job.seq, "claim": job.claim}):
        case [(0, exit_reason)]:
            return Ending(exit_reason) if exit_reason else None
        case [_]:
            return Ending.CANCELLED
    return Ending.LOST


def with_saved_progress(store: Store, job: ClaimedJob) -> ClaimedJob:
    """The job with the counts that a step has reset, for a worker whose child ran that step."""
    query = "SELECT losses, streak_start FROM jobs WHERE seq = :seq AND claim = :claim"
    for losses, streak_start in store.read(query, {"seq": job.seq, "claim": job.claim}):
        return job._replace(losses=losses, streak_start=streak_start)
    return job


def await_jobs(store: Store, job: ClaimedJob, ids: Sequence[str]) -> dict[str, str]:
    """Make the job follow these jobs, in place of any others. Returns one of their ids for each outcome."""
    store.call("await_jobs", job.seq, job.claim, json.dumps(ids), durable=False)
    query = "SELECT outcome, min(parent) FROM edges WHERE child = :seq AND awaited > 0 GROUP BY outcome"
    return dict(store.read(query, {"seq": job.seq}))


def next_message(store: Store, job: ClaimedJob, name: str) -> tuple[str, str] | None:
    """The id and the payload of the oldest message of this name that the job has not received."""
    rows = store.read(
        """SELECT id, payload FROM messages WHERE recipient = :id AND name = :name AND payload IS NOT NULL
           ORDER BY sent, id LIMIT 1""",
        {"id": job.id, "name": name},
    )
    return rows[0] if rows else None


def recipient(store: Store, job_id: str) -> tuple[State, str, int] | None:
    """The job's state and lane, and how many messages it has not received."""
    rows = store.read(
        f"""SELECT state, lane, (SELECT count(*) FROM messages WHERE recipient = jobs.id AND payload IS NOT NULL)
            FROM jobs WHERE seq = {SEQ_OF_ID}""",
        {"id": job_id},
    )
    return next(((State(state), lane, unread) for state, lane, unread in rows), None)
