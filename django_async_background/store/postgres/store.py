"""The PostgreSQL store."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS

from ...config.settings import DEFAULT_SCHEMA
from ...core.jobs import NewJob, Outcome
from ...exceptions import QueueError
from .. import encoding
from ..base import Params, PendingBatch, Row, Store, Tick, Transaction, Vitals, WorkerInfo, WorkerSession
from ..queries import transfer, workers
from ..sqlite import SqliteStore
from . import notifier, portable, vitals
from .address import Address, Timeouts
from .connection import FLUSH, Connection
from .lease import Lease, process_name
from .names import Names
from .owners import Owners
from .pool import Pool
from .schema import connect
from .session import PostgresSession

_T = TypeVar("_T")

_ADD_PLAIN_JOB = "CALL add_plain_job($1, $2, $3, $4, $5, $6, $7, $8, $9)"
_STAGE = "CALL stage_jobs($1, $2, $3, $4, $5, $6, $7, $8, $9)"
_RELEASE = "CALL release_jobs($1, $2, $3, $4, NULL)"
_COMPLETE = "CALL complete($1, $2, $3)"
_ANSWER_TIME = 0.5
_EXCLUSIVE = "SELECT lock_constraints(); LOCK TABLE jobs IN EXCLUSIVE MODE"
_PROMOTE = "SELECT promote_due(clock()) FROM lock_constraints() WHERE (SELECT next_due() <= clock())"
# Jobs that were inserted with their own numbers have not moved the sequence on.
_COMMIT_EXCLUSIVE = """
    SELECT setval('jobs_seq_seq', greatest(nextval('jobs_seq_seq'), (SELECT max(seq) FROM jobs))), flush(); COMMIT
"""


class PostgresStore(Store):
    """`database` is an entry of Django's DATABASES. Worker sessions use `worker_database`, if there is one."""

    def __init__(
        self,
        database: Mapping[str, Any],
        *,
        alias: str = DEFAULT_DB_ALIAS,
        schema: str = DEFAULT_SCHEMA,
        worker_database: Mapping[str, Any] | None = None,
        worker_alias: str | None = None,
        one_to_one_proxy: bool = False,
        fsync: bool = True,
        timeouts: Timeouts | None = None,
    ) -> None:
        self._timeouts = timeouts or Timeouts()
        self._fsync = fsync
        self._flush = fsync and FLUSH
        self._has_worker_database = worker_database is not None
        self.names = Names(schema)
        address = Address(database=database, alias=alias, names=self.names, timeouts=self._timeouts)
        self.worker_address = replace(
            address,
            database=worker_database or database,
            alias=worker_alias or alias,
            needs_session=True,
            one_to_one_proxy=one_to_one_proxy,
        )
        self.location = str(address)
        self.pool = Pool(address)
        self._owners = Owners(self.pool, self._timeouts)

    def add(self, jobs: Sequence[NewJob]) -> dict[str, str]:
        if len(jobs) == 1 and (job := jobs[0]).constraints is None:
            woken = notifier.channels_of_lanes(self.names, frozenset([job.lane]))
            self.pool.run(_ADD_PLAIN_JOB, *job[:7], woken, self._flush)
            return {}
        if not any(job.constraints for job in jobs):
            woken = notifier.channels_of_lanes(self.names, frozenset([job.lane for job in jobs]))
            self.pool.run("CALL add_plain_jobs($1, $2, $3)", encoding.to_json(jobs), woken, self._flush)
            return {}
        rows = encoding.jobs_json(jobs)
        [(surviving_ids,)] = self.pool.run("CALL add_jobs($1, $2, NULL)", rows, self._flush)
        return {
            job.id: surviving_id
            for job, surviving_id in zip(jobs, surviving_ids, strict=True)
            if surviving_id != job.id
        }

    def stage(self, batch: PendingBatch, jobs: Sequence[NewJob], *, is_first: bool, lock_timeout: float) -> None:
        rows = encoding.jobs_json(jobs)
        durable = self._fsync and batch.must_be_durable

        def write(connection: Connection) -> None:
            stored = batch._replace(owner=self._owners.stored_token(connection, batch.owner))
            values = (*stored, is_first, rows, round(lock_timeout * 1000), durable)
            # The server gives up first if it can, because then the jobs are known not to be stored.
            connection.run(_STAGE, *values, timeout=lock_timeout + _ANSWER_TIME)
            if connection.is_pooled:
                self._owners.keep_renewing()

        self.pool.use(write, timeout=lock_timeout)

    def release(self, batch_id: int, count: int, lanes: Collection[str] | None, *, durable: bool) -> bool:
        everyone = f"{{{self.names.everyone}}}"
        woken = everyone if lanes is None else notifier.channels_of_lanes(self.names, frozenset(lanes))
        [(found,)] = self.pool.run(_RELEASE, batch_id, count, woken, durable and self._flush)
        return bool(found)

    def owner_token(self) -> int:
        return self.pool.owner_token()

    def is_owner_alive(self, token: int) -> bool:
        return self._owners.is_alive(token)

    def abandon_batches(self) -> None:
        self.pool.change_token()

    def fire(self, ticks: Sequence[Tick]) -> None:
        # The scheduler outlives a crash of the server, and would not offer a forgotten tick again.
        self.pool.run("CALL fire($1, $2)", encoding.ticks_json(ticks), self._flush)

    def complete(self, outcomes: Sequence[Outcome] = ()) -> bool:
        if not self.pool.use(lambda connection: connection.is_pooled):
            self.pool.run(_COMPLETE, *encoding.report(outcomes))
        elif outcomes:  # The procedure commits, so it needs a session. Only workers have outcomes.
            with closing(connect(self.worker_address)) as connection:
                connection.run(_COMPLETE, *encoding.report(outcomes))
        else:
            self.pool.run(_PROMOTE)
        [(more, _)] = self.pool.run("SELECT next_due() <= clock(), pg_notify($1, '')", self.names.everyone)
        return bool(more)

    def read(self, sql: str, params: Params | None = None) -> list[Row]:
        return self.pool.run(*portable.arguments(sql, params))

    def write(self, sql: str, params: Params | None = None, *, durable: bool = False) -> int:
        [(changed,)] = self.pool.run(
            "CALL write($1, $2, $3, NULL)", *portable.bind(sql, params), durable and self._flush
        )
        return int(changed)

    def call(self, routine: str, *values: object, durable: bool) -> bool:
        marks = "".join(f"${number + 1}, " for number in range(len(values) + 1))
        return bool(self.pool.run(f"CALL {routine}({marks}NULL)", *values, durable and self._flush)[0][0])

    def exclusive_transaction(self, work: Callable[[Transaction], _T]) -> _T:
        def run(connection: Connection) -> _T:
            connection.begin()
            connection.run(_EXCLUSIVE)
            return _finish(connection, work, _COMMIT_EXCLUSIVE)

        return self.pool.use(run)

    def wake(self) -> None:
        with suppress(QueueError):
            self.pool.run(f"NOTIFY {self.names.everyone}")

    def open_session(self, worker: WorkerInfo) -> WorkerSession | None:
        lease = Lease(self.worker_address, self._timeouts, worker.number, worker.session)
        # This asks first, so that a worker on standby does not open a connection for each try.
        if self.is_alive(worker.number) or not lease.take(worker.pid):
            return None
        try:
            self._require_same_queue(lease)
            workers.record(self, worker)
            return PostgresSession(self, worker, lease)
        except BaseException:
            lease.release()
            raise

    def _require_same_queue(self, lease: Lease) -> None:
        if self._has_worker_database and not self.pool.run("SELECT FROM seats WHERE token = $1", lease.token):
            raise QueueError(
                f"WORKER_DATABASE leads to the queue {self.worker_address}, and DATABASE to another queue, "
                f"{self.location}. They must be two addresses of the same database."
            )

    def is_alive(self, number: int) -> bool:
        return bool(self.pool.run("SELECT is_alive($1, $2)", number, self._timeouts.grace)[0][0])

    def is_session_alive(self, number: int, session: int) -> bool:
        return bool(self.pool.run("SELECT is_session_alive($1, $2, $3)", number, session, self._timeouts.grace)[0][0])

    def mark_dead(self, number: int, pid: int) -> None:
        self.pool.run("SELECT mark_dead($1, $2)", number, process_name(pid))

    def ask_workers(self, timeout: float) -> dict[int, Vitals]:
        return self.pool.use(vitals.ask, self.names, timeout)

    def reclaim_space(self) -> bool:
        return False  # Autovacuum does it.

    def backup(self, target: Path) -> None:
        """The copy is a SQLite queue, which `move` can bring back. It appears only when it is complete."""
        with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as folder:
            draft = Path(folder, "queue.sqlite3")
            with closing(SqliteStore(draft)) as file:

                def copy(snapshot: Transaction) -> None:
                    file.exclusive_transaction(lambda taking: transfer.copy(snapshot, taking, lambda jobs: None))

                def read(connection: Connection) -> None:
                    connection.begin("ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    _finish(connection, copy, "COMMIT")

                self.pool.use(read)
            draft.chmod(0o600)
            target.touch(exist_ok=False)
            draft.replace(target)

    def close(self) -> None:
        self._owners.close()
        self.pool.close()


def _finish(connection: Connection, work: Callable[[Transaction], _T], commit: str) -> _T:
    """Do the work in the transaction that is open, and commit."""
    transaction = portable.PostgresTransaction(connection)
    result = work(transaction)
    transaction.run(commit)
    return result
