"""Sending a message to a job. The message is stored as a job is, so it waits for a commit too."""

import time
from collections.abc import Callable
from typing import Any

from asgiref.sync import sync_to_async

from ..client import commit_hooks, transactions
from ..client.pending_commits import PendingCommit
from ..client.writer import Prepared, write
from ..compat.commit import open_transactions
from ..compat.tasks import TaskResult, TaskResultDoesNotExist
from ..core.jobs import FINISHED, Constraints, NewJob, new_job_id
from ..core.options import DEFAULT_POLICY
from ..core.payload import encode_arguments
from ..core.spec import Spec
from ..exceptions import JobFinished, QueueError
from ..store.base import Store
from ..store.queries import steps
from ..store.queries.jobs import is_job_id
from ..store.selection import get_store
from .scopes import check_name

MAX_UNREAD = 10_000

# `testing.eager` adds to this. Each is called with the recipient's id, once a message is in the queue.
after_delivery: list[Callable[[str], None]] = []

_TASK = "django_async_background.steps.send"  # shown while the message waits for its commit
_PARAMS = ("job", "name", "value")
_SPEC = Spec.encode(_PARAMS, DEFAULT_POLICY)


def send(job: "TaskResult[..., Any] | str", name: str, value: object = None) -> None:
    """Give a message to the job with this result or id. The job gets it from `receive(name)`.

    Inside `atomic()`, the message is sent at the commit. Raises TaskResultDoesNotExist for an
    unknown job, and JobFinished for a job that has ended.
    """
    check_name(name)
    job_id, store, now = getattr(job, "id", job), get_store(), time.time()
    if not isinstance(job_id, str):
        raise TypeError(f"steps.send takes the result of an enqueue, or its id, not {job!r:.80}.")
    connections = open_transactions()
    lane = _lane_of_recipient(store, job_id, in_transaction=bool(connections))
    payload = encode_arguments("steps.send", _PARAMS, (job_id, name, value), {}, json_only=False)
    constraints = Constraints(recipient=job_id, message=name)
    message = NewJob(new_job_id(now), _TASK, lane, 0, _SPEC, payload, now, constraints)
    batch = [Prepared(message, None)]  # type: ignore[arg-type]
    if connections:
        transactions.add_at_commit(PendingCommit(store, batch, lambda _: _announce(job_id)), connections)
    else:
        write(store, batch)
        _announce(job_id)


async def asend(job: "TaskResult[..., Any] | str", name: str, value: object = None) -> None:
    """Like `send`, for async code."""
    await sync_to_async(send)(job, name, value)


def _announce(job_id: str) -> None:
    for callback in after_delivery:
        callback(job_id)


def _lane_of_recipient(store: Store, job_id: str, *, in_transaction: bool) -> str:
    """The message wakes the workers of this lane. Raises if the job cannot get a message."""
    if in_transaction and (pending := commit_hooks.pending_result(job_id)):
        return str(pending.task.plan.lane)  # type: ignore[attr-defined]
    if not is_job_id(job_id) or (found := steps.recipient(store, job_id)) is None:
        raise TaskResultDoesNotExist(f"There is no job {job_id!r:.80} to send to.")
    state, lane, unread = found
    if state in FINISHED:
        raise JobFinished(f"Job {job_id} has ended ({state}), so it cannot receive a message.")
    if unread >= MAX_UNREAD:
        raise QueueError(f"Job {job_id} has {MAX_UNREAD:,} messages that it has not received, and can take no more.")
    return lane
