"""A worker's session on SQLite: kernel locks that show it is alive, a socket that wakes it, and its claims."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...core.jobs import Outcome
from ...exceptions import SessionLost
from .. import encoding, session_ids
from ..base import Capacity, ClaimResult, Vitals, WorkerInfo, WorkerSession
from ..queries import workers
from .connection import Connection
from .errors import explain
from .notifier import Listener
from .session_locks import SessionLocks, inode

if TYPE_CHECKING:
    from .store import SqliteStore

logger = logging.getLogger(__name__)

COMPLETE_AND_CLAIM = "INSERT INTO complete_and_claim VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
# This is one row, because APSW releases the GIL for each row, and a busy job thread then keeps it for 5 ms.
READ_BACK = f"""
    SELECT
        (SELECT json_group_array(json_array({encoding.CLAIMED_COLUMNS})) FROM jobs_with_payload
         WHERE state = 'running' AND at = ?1 AND claim = ?2),
        (SELECT at FROM next_due),
        (SELECT group_concat(id) FROM jobs WHERE cancelling = 1 AND worker = ?3),
        schedules_version,
        promoted_by = ?2
    FROM meta
"""


class SqliteSession(WorkerSession):
    def __init__(self, store: "SqliteStore", worker: WorkerInfo, locks: SessionLocks) -> None:
        self.id, self.number = worker.session, worker.number
        self._store = store
        self._worker = worker
        self._locks = locks
        self._queues = None if worker.queues is None else json.dumps(worker.queues)
        self._claim = session_ids.claims(worker.session).start
        self._unread: float | None = None  # the time of a claim that has been written but not read back
        workers.record(store, worker)
        self._inode = store.pool.path.stat().st_ino
        self._listener = Listener(store.workers_folder, worker)

    def complete_and_claim(self, outcomes: Sequence[Outcome], capacity: Capacity) -> ClaimResult:
        report = encoding.report(outcomes)
        started, (claimed, next_due, cancelling, version, promoted) = self._store.pool.use(
            self._write_and_read_back, report, capacity
        )
        jobs = encoding.claimed_jobs(self._store, json.loads(claimed), self._claim, started, self.number)
        self._unread = None
        if promoted or report.others:
            self._store.notifier.notify(skip=self.id)
        wait = None if math.isinf(next_due) else max(0, next_due - self._store.clock())
        return ClaimResult(jobs, wait, cancelling.split(",") if cancelling else [], version)

    def _write_and_read_back(
        self, connection: Connection, report: encoding.Report, capacity: Capacity
    ) -> tuple[float, Any]:
        if connection.inode != self._inode:
            raise self._file_gone()
        now = self._store.clock()
        if self._unread is None:
            self._claim = session_ids.next_claim(self._claim)
            slots = capacity.threads, capacity.coroutines
        else:
            slots = 0, 0
        if any(report) or any(slots):
            routes = str(list(capacity.routes))
            connection.run(COMPLETE_AND_CLAIM, (now, self._claim, *report, self.number, *slots, self._queues, routes))
        if self._unread is None:
            self._unread = now
        answer = connection.run(READ_BACK, (self._unread, self._claim, self.number))[0]
        connection.trim_wal(eagerly=report.stats is not None)
        return self._unread, answer

    def sync(self) -> None:
        self._store.pool.use(Connection.sync)

    def fileno(self) -> int:
        return self._listener.fileno()

    def receive(self, vitals: Callable[[], Vitals]) -> None:
        self._listener.receive(vitals)

    def maintain(self) -> None:
        if inode(self._store.pool.path) != self._inode:
            raise self._file_gone()
        self._locks.check()
        if not self._listener.is_in_place():
            logger.warning("The wake-up socket was removed. Making it again.")
            self._listener.close()
            self._listener = Listener(self._store.workers_folder, self._worker)

    def release_number(self) -> None:
        self._worker = workers.record_finishing(self._store, self._worker)
        try:
            listener = Listener(self._store.workers_folder, self._worker)
        except OSError as error:
            raise explain(error, self._store.pool.path) from error
        self._listener.close()
        self._listener = listener
        self._locks.release_number()

    def lock_fds(self) -> list[int]:
        return self._locks.descriptors()

    def close(self) -> None:
        self._listener.close()
        self._locks.close()

    def _file_gone(self) -> SessionLost:
        return SessionLost(f"The queue {self._store.location} was deleted or replaced, with the jobs that were in it.")
