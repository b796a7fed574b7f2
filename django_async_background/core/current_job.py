"""The job that is running in this context: what it is, its progress, and whether it must stop."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from ..exceptions import Fail, JobCancelled, TaskTimeout
from .jobs import ClaimedJob, Ending, Progress
from .lanes import Lane
from .metadata import read_metadata
from .outcomes import is_last_attempt, timeout_error
from .payload import decode_value

MAX_RECEIVED = 1000
PROGRESS_INTERVAL = 0.25
UNWIND_TIME = 1.0  # how long a job may take to stop, once its worker's grace period is over


class Run:
    """The state of one running attempt, which the job and its worker share."""

    __slots__ = (
        "began",
        "gathers",
        "in_fork",
        "interrupt",
        "job",
        "mask",
        "on_progress",
        "progress",
        "received",
        "received_secrets",
        "steps",
        "stopped_as",
        "view",
    )

    def __init__(self, job: ClaimedJob, on_progress: Callable[["Run"], None]) -> None:
        self.job = job
        self.began = time.monotonic()
        self.on_progress = on_progress
        self.progress: Progress | None = None
        self.mask: Callable[[str], str] | None = None  # hides the job's secrets in its progress message
        self.received: dict[str, str] | None = None  # see `note_received`
        self.received_secrets: Any = None  # see `masking.received`
        self.stopped_as: Ending | None = None
        self.interrupt: Callable[[], object] | None = None  # set by a runner that can interrupt
        self.in_fork = False  # true in a process that the job has forked
        self.gathers: set[Any] | None = None  # weak references; see `worker.gathers`
        self.steps: Any = None  # made by the job's first step; see `steps.journal`
        self.view: CurrentJob | None = None

    @property
    def seconds(self) -> float:
        """How long the attempt has been running."""
        return time.monotonic() - self.began

    @property
    def now(self) -> float:
        """The time on the store's clock."""
        return self.job.started + self.seconds

    def note_received(self, name: str, text: str) -> None:
        """Keep the JSON of the latest result or message of this name, since the job may quote its secrets."""
        received = self.received = self.received or {}
        if len(received) >= MAX_RECEIVED and name not in received:
            received.popitem()  # The first ones stay, because a job tends to fetch its credentials early.
        received[name] = text

    def stop(self, ending: Ending) -> None:
        """Tell the job to stop, and interrupt it if possible. Only the first call has an effect."""
        if self.stopped_as is None:
            self.stopped_as = ending
            if interrupt := self.interrupt:
                interrupt()

    def timeout_in_place_of(self, error: BaseException) -> TaskTimeout | None:
        """The TaskTimeout that replaces the job's error, if the job was stopped for its timeout."""
        if self.stopped_as is not Ending.TIMED_OUT or isinstance(error, TaskTimeout | Fail):
            return None
        timeout = timeout_error(self.job)
        timeout.__cause__ = error  # The cause shows where the job was when it timed out.
        return timeout


class CurrentJob:
    """The running job, as `current_job()` and a middleware's `around` give it."""

    def __init__(self, job: ClaimedJob) -> None:
        self._job = job
        self.id = job.id
        self.task = job.task  # its dotted path, or its name in the registry
        self.queue_name = Lane.decode(job.lane).queue
        self.attempt = job.attempt
        self.is_last_attempt = is_last_attempt(job)  # whether an error now fails the job for good
        self.meta, self.scope, self.parents = read_metadata(job.payload)

    @property
    def args(self) -> list[Any]:
        """A copy of the positional arguments."""
        return list(decode_value(self._job.payload)[0])

    @property
    def kwargs(self) -> dict[str, Any]:
        """A copy of the keyword arguments."""
        return dict(decode_value(self._job.payload)[1])

    def __repr__(self) -> str:
        return f"<Job {self.id} of {self.task}, attempt {self.attempt}>"


current_run: ContextVar[Run | None] = ContextVar("background_run", default=None)


def current_job() -> CurrentJob | None:
    """Return the job that is running here, or None outside a job."""
    if (run := current_run.get()) is None:
        return None
    run.view = run.view or CurrentJob(run.job)
    return run.view


def check_cancelled() -> None:
    """Raise JobCancelled if the running job was cancelled, or its worker's grace period is over."""
    if (run := current_run.get()) and run.stopped_as:
        raise JobCancelled
