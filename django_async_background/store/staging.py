"""Adding jobs in several short writes, all or none. `queries/pending.py` explains pending jobs."""

import _thread
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..core.jobs import NewJob
from ..exceptions import QueueBusy, QueueError
from .base import LOCK_TIMEOUT, BatchState, PendingBatch, Store
from .queries import pending
from .queries.jobs import folds_of
from .queries.sql import give_way

logger = logging.getLogger(__name__)

# The work that one write may do, in units of one small plain job. It takes about a tenth of a second.
MAX_WEIGHT = 10_000


def _weight(job: NewJob) -> int:
    weight = 1 + (len(job.payload) + len(job.spec)) // 500
    return weight + 10 + 2 * len(job.constraints.after) if job.constraints else weight


def split(jobs: Sequence[NewJob]) -> Iterator[Sequence[NewJob]]:
    """Divide the jobs into parts that one short write can handle, keeping their order."""
    start = total = 0
    for index, weight in enumerate(map(_weight, jobs)):
        total += weight
        if total > MAX_WEIGHT and index > start:
            yield jobs[start:index]
            start, total = index, weight
    yield jobs[start:]


def add_all(store: Store, jobs: Sequence[NewJob]) -> dict[str, str]:
    """Like `Store.add`, for any number of new jobs."""
    if len(next(split(jobs))) == len(jobs):
        return store.add(jobs)
    batch = StagedBatch(store, jobs, BatchState.COMMITTED, LOCK_TIMEOUT)
    try:
        return batch.release(jobs)
    except QueueError as error:
        # The caller must not enqueue them again, so this is not an error for it.
        logger.warning("%s jobs are stored, and a worker will release them: %s", len(jobs), error)
        return {}


def add_each(store: Store, jobs: Sequence[NewJob]) -> dict[str, str]:
    """Add jobs that have a copy elsewhere, so that it does no harm if only some are added."""
    folds: dict[str, str] = {}
    for index, part in enumerate(split(jobs)):
        if index:
            give_way()
        folds |= store.add(part)
    return folds


class StagedBatch:
    """Pending jobs of this process. If it cannot finish with them, for any reason, it leaves them to the workers."""

    _unreleased = 0

    def __init__(
        self, store: Store, jobs: Sequence[NewJob], state: BatchState, lock_timeout: float, receipt: str | None = None
    ) -> None:
        """Write the jobs. The last write gives the batch its `state`, so an error before that leaves no job to run."""
        self._store, self._jobs, self._pid = store, jobs, os.getpid()
        step = max(1, MAX_WEIGHT // max(map(_weight, jobs)))
        self._batch = PendingBatch(pending.new_batch_id(), state, store.owner_token(), step, receipt)
        self.is_certain = receipt is not None  # whether a worker can learn of the commit without this process
        self._unreleased, written = len(jobs), 0
        try:
            for part in split(jobs):
                is_last = written + len(part) == len(jobs)
                batch = self._batch if is_last else self._batch._replace(state=BatchState.STAGING)
                store.stage(batch, part, is_first=not written, lock_timeout=lock_timeout)
                written += len(part)
                if not is_last:
                    give_way()
        except BaseException as error:
            self._unreleased = 0
            # A write that timed out may still happen, after any write of ours. Only a new token covers that case.
            if written or not isinstance(error, QueueBusy):
                store.abandon_batches()
            raise

    def mark_committed(self) -> None:
        """Record the commit, so that the jobs are certain to run even if this process dies before it releases them."""
        self.is_certain |= self._store.release(self._batch.id, 0, (), durable=False)

    def release(self, jobs: Sequence[NewJob]) -> dict[str, str]:
        """Release the next jobs, in the order in which they were written. Returns the folds, as `Store.add` does."""
        try:
            left = len(jobs)
            for part in split(jobs):
                left -= len(part)
                if not self._store.release(self._batch.id, len(part), {job.lane for job in part}, durable=not left):
                    self._overrule_workers(jobs)
                    break
                if left:
                    give_way()
        except BaseException:
            self.abandon()
            raise
        self._unreleased -= len(jobs)
        return folds_of(self._store, jobs)

    def _overrule_workers(self, jobs: Sequence[NewJob]) -> None:
        """A worker took this process for dead. It may have failed the jobs, but this process knows of the commit."""
        pending.change_state(self._store, self._batch._replace(state=BatchState.UNKNOWN), BatchState.COMMITTED)
        pending.release_all(self._store, self._batch)
        pending.retry_unknown(self._store, [job.id for job in jobs])

    def roll_back(self) -> None:
        """Delete the jobs, also those that a worker has failed meanwhile."""
        if self._unreleased <= 0:
            return  # The batch has been deleted already, or has been left to the workers.
        try:
            for state in (BatchState.PREPARED, BatchState.UNKNOWN):
                pending.change_state(self._store, self._batch._replace(state=state), BatchState.ROLLED_BACK)
            if pending.delete_all(self._store, self._batch) < len(self._jobs):
                pending.delete_unknown(self._store, [job.id for job in self._jobs])
            self._unreleased = 0
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Leave any jobs that are still pending to the workers."""
        if self._unreleased > 0 and self._pid == os.getpid():
            self._unreleased = 0
            # The caller must not wait for the queue. A finalizer must not even take the locks of `threading`.
            with suppress(RuntimeError):  # The process is ending, which abandons its batches.
                _thread.start_new_thread(pending.abandon, (self._store, self._batch.id))

    __del__ = abandon
