"""Finishing the enqueues that other processes could not: pending jobs, and jobs in the outbox."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from django.db import connections

from ..client import pending_commits, receipts
from ..client.receipts import Receipt, Verdict
from ..core.reports import no_events_from_logs
from ..store.base import BatchState, PendingBatch, Store
from ..store.queries import pending, workers
from .databases import DatabaseThread

logger = logging.getLogger(__name__)

# Seconds before jobs fail with CommitUnknown. An owner that has only lost its connection to the queue gets this long.
UNKNOWN_AFTER = 10.0

_AgedBatch = tuple[PendingBatch, float]


class Settlement:
    """Releases, deletes or fails the batches whose owner has gone, and empties the outbox."""

    def __init__(self, store: Store, number: int) -> None:
        self._store = store
        self._number = number
        self._threads: dict[str, DatabaseThread] = {}
        self._reported: dict[str, str] = {}

    def settle(self) -> None:
        """Settle what needs no other database, and start the rest on each database's thread."""
        questions: defaultdict[str, list[_AgedBatch]] = defaultdict(list)
        for batch, age in pending.ownerless_batches(self._store):
            alias = Receipt.decode(batch.receipt).alias if batch.receipt else None
            if batch.state is BatchState.PREPARED and alias and alias in connections:
                questions[alias].append((batch, age))
            else:
                self._settle(batch, age, Verdict.UNKNOWN)
        self._report_trouble()
        outbox = pending_commits.outbox
        for alias in connections:
            if alias not in self._threads and (alias in questions or (outbox and outbox.covers(alias))):
                self._threads[alias] = DatabaseThread(alias)
        for alias, thread in self._threads.items():
            thread.start(partial(self._settle_in_database, alias, questions[alias]))

    def wait(self, timeout: float) -> None:
        """Wait for the work that `settle` has started."""
        deadline = time.monotonic() + timeout
        for thread in self._threads.values():
            thread.wait(max(0, deadline - time.monotonic()))

    def close(self) -> None:
        """End the databases' threads."""
        for thread in self._threads.values():
            thread.close()

    def _settle_in_database(self, alias: str, questions: Sequence[_AgedBatch]) -> Iterator[object]:
        for batch, age in questions:
            assert batch.receipt
            self._settle(batch, age, receipts.ask(Receipt.decode(batch.receipt)))
            yield None
        if (outbox := pending_commits.outbox) and outbox.covers(alias):
            yield from outbox.sweep(self._store, alias)

    def _settle(self, batch: PendingBatch, age: float, verdict: Verdict) -> None:
        state = _next_state(batch.state, age, verdict)
        if state is not batch.state and not pending.change_state(self._store, batch, state):
            return  # Another worker, or the owner after all, has decided first.
        if state is BatchState.COMMITTED:
            logger.warning("Releasing jobs that were committed by a process that then stopped.")
            pending.release_all(self._store, batch)
        elif state is BatchState.ROLLED_BACK:
            pending.delete_all(self._store, batch)
        elif state is BatchState.UNKNOWN and (failed := pending.fail_all(self._store, batch)):
            with no_events_from_logs():  # `endings` reports each job.
                logger.error(
                    "Jobs (%s) have failed with CommitUnknown: their process stopped while it was committing. "
                    "See them with: manage.py background jobs --exception %s",
                    *(failed, pending.COMMIT_UNKNOWN),
                )

    def _report_trouble(self) -> None:
        """Tell the log and `health`, but only of a change."""
        troubles = {alias: trouble for alias, thread in self._threads.items() if (trouble := thread.trouble)}
        if troubles == self._reported:
            return
        workers.update(self._store, self._number, database_trouble=troubles)
        for alias, trouble in troubles.items() - self._reported.items():
            logger.error("Jobs that were left in the database %r cannot be recovered for now: %s.", alias, trouble)
        for alias in self._reported.keys() - troubles.keys():
            logger.warning("The database %r can be used again.", alias)
        self._reported = troubles


def _next_state(state: BatchState, age: float, verdict: Verdict) -> BatchState:
    """What becomes of a batch whose owner has gone."""
    match state, verdict:
        case (BatchState.STAGING, _) | (BatchState.PREPARED, Verdict.ROLLED_BACK):
            return BatchState.ROLLED_BACK
        case BatchState.PREPARED, Verdict.COMMITTED:
            return BatchState.COMMITTED
        case BatchState.PREPARED, Verdict.UNKNOWN if age >= UNKNOWN_AFTER:
            return BatchState.UNKNOWN
        case _:
            return state
