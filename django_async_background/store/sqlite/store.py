"""The SQLite store."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import apsw

from ...core.jobs import NewJob, Outcome
from ...exceptions import QueueError
from .. import encoding
from ..base import Params, PendingBatch, Row, Store, Tick, Transaction, Vitals, WorkerInfo, WorkerSession
from ..queries.jobs import folds_of
from . import files, session, session_locks
from .connection import Connection
from .errors import explain
from .notifier import Notifier
from .owners import Owners
from .pool import Pool
from .transaction import transact

_T = TypeVar("_T")
_INLINE_PAYLOAD = 2000  # `stage_job` in routines/pending.sql has this number too.

_JOB_FIELDS = ", ".join(f"value ->> {index}" for index in range(7))
_INSERT_PLAIN = "INSERT OR IGNORE INTO jobs (id, task, lane, priority, spec, payload, enqueued, due, state)"
_ADD_PLAIN_JOB = f"{_INSERT_PLAIN} VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, 'ready')"
_ADD_PLAIN_JOBS = f"{_INSERT_PLAIN} SELECT {_JOB_FIELDS}, value ->> 6, 'ready' FROM jsonb_each(?)"
_ADD_ALIKE_JOBS = f"{_INSERT_PLAIN} SELECT key, ?1, ?2, ?3, ?4, value, ?5, ?5, 'ready' FROM json_each(?6)"
_ADD_JOB = "INSERT INTO add_job VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
_ADD_JOBS = f"INSERT INTO add_job SELECT {_JOB_FIELDS}, value ->> 7, ?2 FROM jsonb_each(?1)"
_STAGE = "INSERT INTO stage_jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_RELEASE = "INSERT INTO release_jobs VALUES (?, ?, ?)"
_FIRE = "INSERT INTO fire_tick SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, ?2 FROM jsonb_each(?1)"


class SqliteStore(Store):
    def __init__(self, path: Path, *, fsync: bool = True, check_disk: Callable[[Path], None] | None = None) -> None:
        """`check_disk` is called before the file is first opened, and may raise QueueError."""
        path = path.resolve()  # SQLite keeps the -wal beside the real file
        self.location = str(path)
        self.clock: Callable[[], float] = time.time
        self.pool = Pool(path, check_disk)
        self.workers_folder = files.sibling(path, "workers")
        self.notifier = Notifier(self.workers_folder)
        self._owners = Owners(files.sibling(path, "owners"))
        self._fsync = fsync

    def add(self, jobs: Sequence[NewJob]) -> dict[str, str]:
        if len(jobs) == 1 and _is_plain(job := jobs[0]):
            self.pool.use(self._add, _ADD_PLAIN_JOB, job[:7], (job.lane,), self._fsync)
            return {}
        self.pool.use(self._add, *self._insertion(jobs), {job.lane for job in jobs}, self._fsync)
        return folds_of(self, jobs)

    def _insertion(self, jobs: Sequence[NewJob]) -> tuple[str, tuple[Any, ...]]:
        """Plain jobs go straight into the table. The rest need the `add_job` procedure."""
        first = jobs[0]
        if len(jobs) == 1:
            return _ADD_JOB, (*encoding.new_job_row(first), self.clock())
        if not all(map(_is_plain, jobs)):
            return _ADD_JOBS, (encoding.jobs_json(jobs), self.clock())
        shared = first[1:5], first.enqueued
        if all((job[1:5], job.enqueued) == shared for job in jobs):
            return _ADD_ALIKE_JOBS, (
                *first[1:5],
                first.enqueued,
                encoding.to_json({job.id: job.payload for job in jobs}),
            )
        return _ADD_PLAIN_JOBS, (encoding.to_json(jobs),)

    def _add(self, connection: Connection, sql: str, params: Any, lanes: Collection[str] | None, durable: bool) -> None:
        connection.run(sql, params)
        self.notifier.notify(lanes)  # before the sync, so that the job's start does not wait for the disk
        if durable:
            connection.sync()
        connection.trim_wal()

    def stage(self, batch: PendingBatch, jobs: Sequence[NewJob], *, is_first: bool, lock_timeout: float) -> None:
        rows = encoding.jobs_json(jobs)
        durable = self._fsync and batch.must_be_durable
        self.pool.use(self._stage, (*batch, is_first, rows, self.clock()), lock_timeout, durable)

    def _stage(self, connection: Connection, params: Any, lock_timeout: float, durable: bool) -> None:
        # The pool closes a connection after an error, so the short timeout cannot stay behind.
        connection.lock_timeout = lock_timeout
        self._write(connection, _STAGE, params, durable)
        connection.lock_timeout = None

    def release(self, batch_id: int, count: int, lanes: Collection[str] | None, *, durable: bool) -> bool:
        return self.pool.use(self._release, (batch_id, count, self.clock()), lanes, durable and self._fsync)

    def _release(self, connection: Connection, params: Any, lanes: Collection[str] | None, durable: bool) -> bool:
        changes_before = connection.db.total_changes()
        self._add(connection, _RELEASE, params, lanes, durable)
        return connection.db.total_changes() > changes_before

    def owner_token(self) -> int:
        if token := self._owners.current_token():
            return token
        self.read("SELECT 1")  # makes the folder and the file
        with self._explained():
            return self._owners.new_token()

    def is_owner_alive(self, token: int) -> bool:
        with self._explained():
            return self._owners.is_alive(token)

    def abandon_batches(self) -> None:
        self._owners.abandon()

    def fire(self, ticks: Sequence[Tick]) -> None:
        lanes = {tick.job.lane for tick in ticks if tick.job}
        # The scheduler repeats a tick that a power cut undoes, but nothing would repeat a run on request.
        durable = self._fsync and any(tick.number is None for tick in ticks)
        self.pool.use(self._add, _FIRE, (encoding.ticks_json(ticks), self.clock()), lanes, durable)

    def complete(self, outcomes: Sequence[Outcome] = ()) -> bool:
        params = (self.clock(), 0, *encoding.report(outcomes), 0, 0, 0, None, None)
        self.pool.use(self._write, session.COMPLETE_AND_CLAIM, params, False)
        self.wake()
        return bool(self.read("SELECT at <= :now FROM next_due")[0][0])

    def read(self, sql: str, params: Params | None = None) -> list[Row]:
        return self.pool.use(Connection.run, sql, {"now": self.clock(), **(params or {})})

    def write(self, sql: str, params: Params | None = None, *, durable: bool = False) -> int:
        return self.pool.use(self._write, sql, {"now": self.clock(), **(params or {})}, durable and self._fsync)

    @staticmethod
    def _write(connection: Connection, sql: str, params: Any, durable: bool) -> int:
        connection.run(sql, params)
        changed = connection.db.changes()
        if durable:
            connection.sync()
        connection.trim_wal()
        return changed

    def call(self, routine: str, *values: object, durable: bool) -> bool:
        statement = f"INSERT INTO {routine} VALUES (?{', ?' * (len(values) - 1)})"
        return self.pool.use(self._call, statement, values, durable and self._fsync)

    def _call(self, connection: Connection, sql: str, params: Any, durable: bool) -> bool:
        changes_before = connection.db.total_changes()
        self._write(connection, sql, params, durable)
        return connection.db.total_changes() > changes_before

    def exclusive_transaction(self, work: Callable[[Transaction], _T]) -> _T:
        return self.pool.use(lambda connection: transact(connection, work, _INLINE_PAYLOAD))

    def wake(self) -> None:
        self.notifier.notify()

    def open_session(self, worker: WorkerInfo) -> WorkerSession | None:
        self.read("SELECT 1")  # makes the folder and the file
        with self._explained():
            locks = session_locks.take(self.workers_folder, worker)
            return session.SqliteSession(self, worker, locks) if locks else None

    def is_alive(self, number: int) -> bool:
        with self._explained():
            return files.is_locked(session_locks.number_path(self.workers_folder, number))

    def is_session_alive(self, number: int, session: int) -> bool:
        with self._explained():
            return files.is_locked(session_locks.session_path(self.workers_folder, number, session))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise explain(error, self.pool.path) from error

    def ask_workers(self, timeout: float) -> dict[int, Vitals]:
        return self.notifier.ask(timeout)

    def reclaim_space(self) -> bool:
        self._owners.remove_dead()
        # A steady queue soon reuses its free pages, so the file shrinks only after a burst.
        [(spare,)] = self.read(
            "SELECT freelist_count > max(2000, page_count / 4) FROM pragma_freelist_count, pragma_page_count"
        )
        if spare:
            self.pool.use(self._vacuum)
        return bool(spare)

    @staticmethod
    def _vacuum(connection: Connection) -> None:
        # The pragma yields a row for each page, and each row waits for the GIL while the write lock is held.
        for _ in range(100):
            connection.run("PRAGMA incremental_vacuum(1)")
        connection.trim_wal()

    def backup(self, target: Path) -> None:
        self.pool.use(self._copy, target)

    @staticmethod
    def _copy(connection: Connection, target: Path) -> None:
        target.touch(mode=0o600, exist_ok=False)
        try:
            copy = apsw.Connection(str(target))
            try:
                with copy.backup("main", connection.db, "main") as backup:
                    backup.step()  # All at once, from one snapshot: in steps it would start over at each write.
            finally:
                copy.close()
        except apsw.Error as error:
            target.unlink()
            raise QueueError(f"Cannot write the backup {target}: {error}") from error

    def close(self) -> None:
        self.pool.close()
        self._owners.abandon()


def _is_plain(job: NewJob) -> bool:
    return job.constraints is None and len(job.payload) <= _INLINE_PAYLOAD
