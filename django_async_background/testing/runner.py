"""Running jobs on the test's own thread and connections, through the worker's executor."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from ..client import in_tests
from ..client.backend import BackgroundBackend
from ..client.lookup import find_queued_task
from ..client.results import stored_result
from ..compat.tasks import TaskResult, signals
from ..core import errors
from ..core.current_job import Run
from ..core.jobs import ClaimedJob, Outcome
from ..core.options import parse_count
from ..store.job_choice import Choice
from ..store.queries.jobs import get_stored_job
from ..store.selection import get_store
from ..worker.endings import Endings
from ..worker.executor import call_here, execute
from ..worker.runners.django_state import DjangoState, current_backends

if TYPE_CHECKING:
    from ..store.sqlite.stepper import Stepper
    from ..store.sqlite.store import SqliteStore

MAX_RUNS = 10_000


class JobFailed(AssertionError):
    """A job failed during a test. The message has the job's traceback."""


class Ran(NamedTuple):
    """One attempt at a job."""

    outcome: Outcome
    error: BaseException | None  # the exception that has ended the job, if there is one


# Inside a job, the runner that has started the job.
current_runner: ContextVar["Runner | None"] = ContextVar("background_test_runner", default=None)


class Runner:
    """Runs chosen jobs one after another. Use `open_runner` to make one."""

    def __init__(self, store: "SqliteStore", stepper: "Stepper", max_runs: int) -> None:
        self._store = store
        self._stepper = stepper
        self._max_runs = max_runs
        self._endings = Endings(store, find_queued_task)
        self.runs = 0
        self.last_old_row = stepper.last_row()
        outer = current_runner.get()
        self.outermost: Runner = outer.outermost if outer else self
        self.depth: int = outer.depth + 1 if outer else 1
        # Jobs use the test's connections and backends, but not the language or URLs that it has activated.
        self._context = Context().run(DjangoState.current).new_context(current_backends())
        self._context.run(current_runner.set, self)

    def run_next(self, choice: Choice) -> Ran | None:
        """Run one attempt, skipping ahead to its time if need be. Returns None if no job is left."""
        while (job := self._claim(choice)) is None:
            if not self._stepper.skip_ahead(choice):
                self._announce_endings()
                return None
        ran = self._context.copy().run(_run, job)
        self._stepper.complete(ran.outcome)
        in_tests.release_for_test(self._store)
        self.outermost.runs += 1
        return ran

    def _claim(self, choice: Choice) -> ClaimedJob | None:
        self._announce_endings()
        return self._stepper.claim(choice)

    def _announce_endings(self) -> None:
        self._context.copy().run(self._endings.catch_up)

    @property
    def is_spent(self) -> bool:
        """Whether the jobs seem to have no end."""
        return self.outermost.runs > self._max_runs

    def check_progress(self, advice: str) -> None:
        """Raise RuntimeError if the runner `is_spent`."""
        if self.is_spent:
            raise RuntimeError(
                f"Jobs were still coming after {self._max_runs:,} runs. Does one always retry or enqueue? {advice}"
            )

    def result(self, job_id: str) -> "TaskResult[..., Any] | None":
        """The job's result, or None if the job has been deleted."""
        job = get_stored_job(self._store, job_id)
        return job and stored_result(find_queued_task(job.task), job)


def check_count(name: str, value: object) -> None:
    """Raise ValueError unless this argument is a whole number of 1 or more."""
    try:
        parse_count(value)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def steppable_store() -> "SqliteStore":
    """The queue, if tests can run its jobs. Raises RuntimeError otherwise."""
    store = get_store()  # Raises a clear error on Windows, before the Unix-only import.
    from ..store.sqlite import SqliteStore

    if not isinstance(store, SqliteStore):
        raise RuntimeError("drain() and eager() work on the queue that a test gets by itself, not on PostgreSQL.")
    return store


@contextmanager
def open_runner(max_runs: int) -> Iterator[Runner]:
    """A runner on the test's queue."""
    store = steppable_store()
    from ..store.sqlite.stepper import Stepper

    stepper = Stepper(store)
    try:
        yield Runner(store, stepper, max_runs)
    finally:
        stepper.close()


def _run(job: ClaimedJob) -> Ran:
    raised: list[BaseException | None] = []

    def note_error(task_result: "TaskResult[..., Any]", **_: Any) -> None:
        if task_result.id == job.id:
            raised.append(sys.exception())  # The signal is sent while the error is being handled.

    signals.task_finished.connect(note_error, sender=BackgroundBackend)
    try:
        # No other version of the code will come during a test, so a job has nothing to wait for.
        outcome = execute(find_queued_task(job.task), Run(job, lambda run: None), call_here, can_wait=False)
    finally:
        signals.task_finished.disconnect(note_error, sender=BackgroundBackend)
    return Ran(outcome, next((each for each in raised if each and errors.class_of(each) == outcome.exception), None))
