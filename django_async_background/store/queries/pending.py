"""Pending jobs: stored, but waiting for a decision that covers their whole batch.

A batch is the jobs of one transaction, or of one enqueue that is too large for a single write. A pending job does not
fold, take folds or count at a gate. The process that wrote the batch, its owner, normally finishes it (see
`store/staging.py`). If the owner dies, a worker does. Every function here works in short writes and is safe to repeat.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from ...core.dotted_paths import path_of
from ...exceptions import CommitUnknown
from ..base import LOCK_TIMEOUT, BatchState, PendingBatch, Store
from .sql import batches, give_way, placeholders

COMMIT_UNKNOWN = path_of(CommitUnknown)
IS_COMMIT_UNKNOWN = f"(started IS NULL AND coalesce(exception, '') = '{COMMIT_UNKNOWN}')"

_NEXT_JOBS = "seq IN (SELECT seq FROM jobs WHERE batch = :id ORDER BY batch, seq LIMIT :step)"
_STEP_OF_A_RETRY = 20  # small, because the sizes of the jobs are not known
_ADVICE = (
    "The process that enqueued this job stopped while its transaction was committing. Check whether that "
    "transaction's changes are in the database. If they are, retry this job. If they are not, delete it."
)


def new_batch_id() -> int:
    return secrets.randbits(62)


def ownerless_batches(store: Store) -> list[tuple[PendingBatch, float]]:
    """The batches that no live process looks after, oldest first, each with its age in seconds."""
    rows = store.read(
        "SELECT id, state, owner, step, receipt, abs(:now - written) FROM pending_batches ORDER BY written"
    )
    return [
        (PendingBatch(id, BatchState(state), owner, step, receipt), age)
        for id, state, owner, step, receipt, age in rows
        if not store.is_owner_alive(owner)
    ]


def change_state(store: Store, batch: PendingBatch, state: BatchState) -> bool:
    """Returns False if the batch is no longer in the state that the caller knows."""
    statement = "UPDATE pending_batches SET state = :state WHERE id = :id AND state = :known"
    return bool(store.write(statement, {"id": batch.id, "state": state.value, "known": batch.state.value}))


def abandon(store: Store, batch_id: int) -> None:
    """Leave one batch to the workers, by giving it an owner that does not exist. Never raises."""
    try:
        store.write("UPDATE pending_batches SET owner = :id WHERE id = :id", {"id": batch_id})
    except Exception:
        store.abandon_batches()


def release_all(store: Store, batch: PendingBatch) -> None:
    while store.release(batch.id, batch.step, None, durable=True):
        give_way()


def delete_all(store: Store, batch: PendingBatch) -> int:
    """Delete the jobs of a batch that is marked as rolled back. Returns how many there were."""
    return _empty(store, batch, BatchState.ROLLED_BACK, "DELETE FROM jobs", {})


def fail_all(store: Store, batch: PendingBatch) -> int:
    """Fail the jobs of a batch that is marked as unknown. They keep their constraints, for a retry."""
    statement = (
        "UPDATE jobs SET state = 'failed', batch = NULL, finished = :now, linked = 1, "
        "exception = :exception, error = :error"
    )
    return _empty(store, batch, BatchState.UNKNOWN, statement, {"exception": COMMIT_UNKNOWN, "error": _ADVICE})


def _empty(store: Store, batch: PendingBatch, state: BatchState, statement: str, values: dict[str, str]) -> int:
    params = {"id": batch.id, "step": batch.step, "state": state.value, **values}
    # The owner may turn out to be alive, and change the state between two writes.
    unchanged = "(SELECT state FROM pending_batches WHERE id = :id) = :state"
    total = 0
    while changed := store.write(f"{statement} WHERE {_NEXT_JOBS} AND {unchanged}", params):
        total += changed
        give_way()
    store.write("DELETE FROM pending_batches WHERE id = :id AND state = :state", params)
    return total


def retry_unknown(store: Store, ids: Sequence[str]) -> int:
    """Release those of these jobs that failed with CommitUnknown, as if their commit had just happened."""
    retried = 0
    for unknown, params in _unknown_among(store, ids):
        batch = PendingBatch(new_batch_id(), BatchState.COMMITTED, store.owner_token(), _STEP_OF_A_RETRY, None)
        try:
            store.stage(batch, [], is_first=True, lock_timeout=LOCK_TIMEOUT)
            retried += store.write(
                f"""UPDATE jobs SET state = 'pending', batch = :batch, due = :now, finished = NULL, exception = NULL,
                        error = NULL
                    WHERE {unknown} AND EXISTS (SELECT 1 FROM pending_batches WHERE id = :batch)""",
                {**params, "batch": batch.id},
            )
            release_all(store, batch)
        except BaseException:
            store.abandon_batches()
            raise
    return retried


def delete_unknown(store: Store, ids: Sequence[str]) -> None:
    """Delete those of these jobs that failed with CommitUnknown."""
    for unknown, params in _unknown_among(store, ids):
        store.write(f"DELETE FROM jobs WHERE {unknown}", params)


def _unknown_among(store: Store, ids: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A condition and its parameters for each group of the ids that has such jobs."""
    for group in batches(ids):
        marks, params = placeholders(group)
        unknown = f"id IN ({marks}) AND {IS_COMMIT_UNKNOWN}"
        if store.read(f"SELECT 1 FROM jobs WHERE {unknown} LIMIT 1", params):
            yield unknown, params
