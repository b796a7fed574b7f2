"""What each store implements itself: adding and claiming jobs, waking workers, and knowing which are alive.

Everything else is SQL that both databases accept. It is written once, in `queries/`, and runs through `Store.read` and
`Store.write`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..core.jobs import ClaimedJob, NewJob, Outcome
from ..core.lanes import Group, Lane, groups_of_lane, groups_of_worker
from ..exceptions import QueueError, SessionLost
from . import session_ids, versions

LOCK_TIMEOUT = 10.0

Row = tuple[Any, ...]
Params = Mapping[str, Any]
_T = TypeVar("_T")


class DataRefused(QueueError):
    """The store works, but will not take these values. Sending them again would fail again."""


@dataclass(frozen=True, kw_only=True)
class WorkerInfo:
    """What a worker tells the queue about itself when it starts."""

    number: int
    host: str
    pid: int
    started: float
    queues: tuple[str, ...] | None  # None is every queue
    threads: int
    coroutines: int
    schedules: bool
    schedulers: tuple[int, ...] = ()  # the workers that it believes to share the schedules
    problems: tuple[str, ...] = ()  # registry entries that it had to disable
    settings: str | None = None  # its settings module
    database_trouble: Mapping[str, str] = field(default_factory=dict, hash=False)  # what is wrong, by alias
    pool_exhausted: bool = False  # whether its jobs have long been waiting for a database connection
    session: int = field(default_factory=session_ids.new)
    finishing_since: float | None = None  # when it gave up its number, if it has
    stopping_since: float | None = None  # when it began to stop on purpose. A worker that ends without this has died.
    format: int = versions.FORMAT  # the queue format of its release

    @property
    def address(self) -> int:
        """What the worker is called in `Store.ask_workers`: its number for as long as it has that."""
        return self.number if self.finishing_since is None else self.session

    @cached_property
    def groups(self) -> frozenset[Group]:
        if self.finishing_since is not None:
            return frozenset()
        return groups_of_worker(self.number, self.queues, self.schedules)

    def can_take(self, lane: Lane) -> bool:
        return not self.groups.isdisjoint(groups_of_lane(lane))

    def serves(self, queue: str) -> bool:
        return self.can_take(Lane(queue, is_async=False))


class Vitals(NamedTuple):
    """What a live worker reports about itself when it is asked."""

    memory: int  # resident bytes
    silence: float  # seconds since its event loop was due to report


class Capacity(NamedTuple):
    """A worker's free slots, and the routes that it claims."""

    threads: int
    coroutines: int
    routes: tuple[int, ...]  # besides ANY_WORKER; a job with one of these is claimed whatever its queue


class ClaimResult(NamedTuple):
    """What a worker learns from `complete_and_claim`."""

    jobs: list[ClaimedJob]
    next_due: float | None  # seconds until the worker should call again, even if nothing wakes it
    cancelling: list[str]  # ids of this worker's running jobs that are to be cancelled
    schedules_version: int


class Tick(NamedTuple):
    """One due time of a schedule. Of all the workers that offer a tick with the same `number`, one succeeds."""

    name: str
    number: int | None  # the schedule's `ticks` + 1; None for a run on request, which is never skipped
    at: float
    job: NewJob | None  # None records the tick without a run


class BatchState(StrEnum):
    """Where a batch of pending jobs stands. See `queries/pending.py`."""

    STAGING = "staging"  # Some of its jobs are not written yet.
    PREPARED = "prepared"  # Its transaction is about to commit, or has just done so.
    COMMITTED = "committed"  # Its jobs are to be released.
    ROLLED_BACK = "rolled back"  # Its jobs are to be deleted.
    UNKNOWN = "unknown"  # Its jobs are to fail with CommitUnknown.


class PendingBatch(NamedTuple):
    """Pending jobs that stand or fall together."""

    id: int
    state: BatchState
    owner: int  # see `Store.owner_token`
    step: int  # how many of its jobs one write can safely handle
    receipt: str | None  # how to ask the main database whether the transaction committed

    @property
    def must_be_durable(self) -> bool:
        """Whether a write in this state waits for the disk. The last write covers the earlier ones."""
        return self.state is not BatchState.STAGING


class WorkerSession(ABC):
    """One run of a worker. It owns the jobs that it claims, until `close` or the death of the process.

    It also holds the worker's number, until then or until `release_number`.
    """

    id: int
    number: int

    @abstractmethod
    def complete_and_claim(self, outcomes: Sequence[Outcome], capacity: Capacity) -> ClaimResult:
        """Store outcomes, promote the jobs that are due, and claim more. It is safe to repeat after a QueueError."""

    @abstractmethod
    def sync(self) -> None:
        """Make the claims so far survive a power loss."""

    @abstractmethod
    def fileno(self) -> int:
        """Readable when the worker has been woken."""

    @abstractmethod
    def receive(self, vitals: Callable[[], Vitals]) -> None:
        """Consume the wake-ups, and answer anyone who asked for vitals."""

    @abstractmethod
    def maintain(self) -> None:
        """Called once a poll, on the thread that claims. It repairs the session, or raises SessionLost."""

    def watch(self, on_lost: Callable[[SessionLost], None]) -> None:  # noqa: B027
        """Call `on_lost`, on any thread, if the session is lost. The worker may be blocked in a call at the time."""

    @abstractmethod
    def release_number(self) -> None:
        """Let a successor have the number, and keep the running jobs. It is safe to repeat after a QueueError.

        The caller claims nothing afterwards.
        """

    @abstractmethod
    def lock_fds(self) -> list[int]:
        """Descriptors for child processes to hold, so that the session lasts until they have ended too."""

    @abstractmethod
    def close(self) -> None: ...


class Transaction(ABC):
    """Several statements as one change, for moving a whole queue. Nothing else holds a lock across calls."""

    @abstractmethod
    def run(self, sql: str, params: Params | None = None) -> list[Row]: ...

    @abstractmethod
    def insert(self, table: str, columns: str, rows: Sequence[Row], on_conflict: str = "") -> None: ...


class Store(ABC):
    """A queue. The constructor opens nothing. Every method is safe across threads and `fork()`."""

    location: str  # for people to read

    @abstractmethod
    def add(self, jobs: Sequence[NewJob]) -> dict[str, str]:
        """Store all the jobs durably or none, and wake workers. A job whose id is known is skipped.

        Returns, for each job that was folded, the id of the job that does its work.
        """

    @abstractmethod
    def stage(self, batch: PendingBatch, jobs: Sequence[NewJob], *, is_first: bool, lock_timeout: float) -> None:
        """Store new jobs as pending, and give the batch this state. It is durable unless that state is STAGING."""

    @abstractmethod
    def release(self, batch_id: int, count: int, lanes: Collection[str] | None, *, durable: bool) -> bool:
        """Mark a batch as committed, add its first `count` jobs, and wake the workers of `lanes`, or all workers.

        Returns False, and does nothing, unless the batch is PREPARED or COMMITTED.
        """

    @abstractmethod
    def owner_token(self) -> int:
        """A number that stands for this process, until it ends or calls `abandon_batches`."""

    @abstractmethod
    def is_owner_alive(self, token: int) -> bool:
        """Whether the process that got this token still looks after its batches."""

    @abstractmethod
    def abandon_batches(self) -> None:
        """Leave this process's pending batches to the workers. This needs no write, and never raises."""

    @abstractmethod
    def fire(self, ticks: Sequence[Tick]) -> None:
        """Record each new tick and add its job, unless the schedule's last run is unfinished."""

    @abstractmethod
    def complete(self, outcomes: Sequence[Outcome] = ()) -> bool:
        """Store outcomes and promote the jobs that are due, without a claim. True if more jobs are due."""

    @abstractmethod
    def read(self, sql: str, params: Params | None = None) -> list[Row]:
        """Run one SELECT. Parameters are `:named`, and `:now` is the store's clock."""

    @abstractmethod
    def write(self, sql: str, params: Params | None = None, *, durable: bool = False) -> int:
        """Run one statement as its own transaction, and return how many rows it changed itself."""

    @abstractmethod
    def call(self, routine: str, *values: object, durable: bool) -> bool:
        """Call a procedure in routines/steps.sql. Returns False if it has refused to do anything."""

    @abstractmethod
    def exclusive_transaction(self, work: Callable[[Transaction], _T]) -> _T:
        """Call `work` while no other process can change a job. Its changes are durable, all or none."""

    @abstractmethod
    def wake(self) -> None:
        """Tell every worker to look at the queue. This is only a hint, so it never raises."""

    @abstractmethod
    def open_session(self, worker: WorkerInfo) -> WorkerSession | None:
        """Become this worker and record it, or return None if its number is in use."""

    @abstractmethod
    def is_alive(self, number: int) -> bool:
        """Whether a live session has this number. A session that is finishing has none."""

    @abstractmethod
    def is_session_alive(self, number: int, session: int) -> bool:
        """Whether a process may still be running the jobs of this session of worker `number`.

        If the store cannot tell a dead worker from a disconnected one, this stays true until a disconnected worker
        would have stopped its jobs.
        """

    def mark_dead(self, number: int, pid: int) -> None:  # noqa: B027
        """Report that this process, on this host, has died, so that its jobs can be recovered at once."""

    @abstractmethod
    def ask_workers(self, timeout: float) -> dict[int, Vitals]:
        """The vitals of the workers that answer in time, by `WorkerInfo.address`."""

    @abstractmethod
    def reclaim_space(self) -> bool:
        """Give some free space back after pruning. True if there is more."""

    @abstractmethod
    def backup(self, target: Path) -> None:
        """Write a consistent copy of the queue to a new file, while it is in use."""

    @abstractmethod
    def close(self) -> None:
        """Drop this process's connections. The next call makes new ones."""
