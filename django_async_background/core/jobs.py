"""A job at each stage of its life. Times are epoch seconds.

The values on the hot path are named tuples. They are the cheapest immutable values to build, and
they encode as JSON without conversion.
"""

import os
from enum import StrEnum
from typing import NamedTuple

from .lanes import Lane


class State(StrEnum):
    """Where a job is in its life."""

    PENDING = "pending"  # waits for its transaction, or the rest of its bulk enqueue
    SCHEDULED = "scheduled"  # waits for its time
    BLOCKED = "blocked"  # waits for its parents, or in a step
    HELD = "held"  # waits for room under `max_running` or `rate`
    READY = "ready"  # waits for a worker
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


WAITING = (State.READY, State.HELD, State.BLOCKED, State.SCHEDULED)
FINISHED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class Ending(StrEnum):
    """How one attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    POSTPONED = "postponed"  # the job raised Retry
    SUSPENDED = "suspended"  # it waits in a step. The attempt goes on later, so this is not recorded.
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # its worker was stopped
    LOST = "lost"  # its process died


def new_job_id(now: float) -> str:
    """A new id: the time in milliseconds, and then 84 random bits.

    Starting with the time keeps inserts at one end of the index.
    """
    return f"{int(now * 1000):011x}{os.urandom(11).hex()[1:]}"


def next_job_id(previous: str) -> str:
    """An id that sorts right after another, and has 64 random bits of its own.

    Jobs that are enqueued together are claimed together, and are then neighbours in the index too.
    """
    return f"{int(previous[:16], 16) + 1:016x}{os.urandom(8).hex()}"


class Constraints(NamedTuple):
    """What the store must do for a new job, besides making it ready. A plain job has none."""

    run_after: float | None = None
    delay: float = 0  # counted from the write, on the store's clock
    fold_key: str | None = None  # the job folds into a waiting job with the same key
    longest_delay: float | None = None  # how long debouncing may postpone the first job
    gate: str | None = None  # jobs with the same gate share the limits
    max_running: int | None = None
    rate: int | None = None  # starts in any `period` seconds
    period: float | None = None
    after: tuple[str, ...] = ()
    regardless: bool = False  # start even if a parent fails
    succeeded: tuple[str, ...] = ()  # parents that are known to have succeeded, and may have been pruned
    expires_at: float | None = None
    expires_after: float | None = None  # counted from when the job is first due
    on_failure: str | None = None  # JSON: see `handler_row` in store/encoding.py
    recipient: str | None = None  # makes this a message for that job, and not a job
    message: str | None = None  # the message's name


class NewJob(NamedTuple):
    """A job that is ready to be written to the store."""

    id: str
    task: str
    lane: str
    priority: int
    spec: str  # JSON: see spec.Spec
    payload: str  # JSON: [args, kwargs]
    enqueued: float
    constraints: Constraints | None = None


class Attempt(NamedTuple):
    """One run of a job, as the store records it."""

    worker: int
    started: float
    finished: float | None
    ending: Ending | None  # None while it runs
    exception: str | None = None
    traceback: str | None = None
    number: int = 1


class Progress(NamedTuple):
    """What a job last reported with `progress()`."""

    done: float
    total: float | None = None
    message: str = ""


class ClaimedJob(NamedTuple):
    """A running job, as its worker knows it."""

    seq: int  # the store's row number
    claim: int  # the store ignores an outcome that has any other claim number
    id: str
    task: str
    lane: str
    priority: int
    spec: str
    payload: str
    enqueued: float
    run_after: float | None
    due: float
    started: float
    worker: int
    failures: int  # attempts spent
    losses: int  # attempts whose own process died
    deferred: float = 0  # seconds that it has been put off since its last attempt, for lack of its code
    streak_start: int = 0  # how many attempts there were up to the last saved step
    earlier: tuple[Attempt, ...] = ()  # The store keeps the first and the latest ones.

    @property
    def attempt(self) -> int:
        """The number of this run, from 1."""
        return self.earlier[-1].number + 1 if self.earlier else 1

    @property
    def streak(self) -> list[Attempt]:
        """The earlier attempts since the job last saved a step."""
        return [each for each in self.earlier if each.number > self.streak_start]


class Outcome(NamedTuple):
    """What becomes of a claimed job."""

    job: ClaimedJob
    state: State  # a finished state, or SCHEDULED to wait again
    ending: Ending | None  # None if the attempt never began
    seconds: float = 0
    result: str | None = None  # JSON
    exception: str | None = None
    traceback: str | None = None
    delay: float | None = None  # None keeps the job's place in the queue
    lane: str | None = None  # None keeps the lane
    progress: Progress | None = None
    blamed: bool = True  # whether a lost attempt counts among the job's losses
    waits_for: str | None = None  # JSON: a suspended job's step. With no delay, the wait has no deadline.


class AwaitedStep(NamedTuple):
    """The step in which a job waits."""

    kind: str  # sleep, wait or receive
    name: str


class Job(NamedTuple):
    """A stored job. Lists omit the fields that can be large: `payload` and those after it."""

    id: str
    task: str
    state: State
    lane: Lane
    priority: int
    spec: str
    enqueued: float
    run_after: float | None
    due: float
    started: float | None  # of the running or final attempt
    finished: float | None
    worker: int | None
    attempt_count: int
    cancelling: bool
    gate: str | None
    exception: str | None  # the class of the latest error
    error: str | None  # the one-line message of the latest error
    progress: Progress | None
    cancel_requested: float | None = None  # It stays if the job finishes anyway.
    waits_for: AwaitedStep | None = None  # set while the job waits in a step
    expires: float | None = None  # If the job has not started by then, it never will.
    payload: str | None = None
    result: str | None = None
    attempts: tuple[Attempt, ...] = ()
    meta: str | None = None  # JSON
    scope: str = ""
