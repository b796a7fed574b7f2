"""One attempt's record of its job's steps: reading it and adding to it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..core.current_job import Run, check_cancelled, current_run
from ..core.jobs import ClaimedJob
from ..core.payload import decode_value, encode_value
from ..exceptions import Fail, QueueError
from ..store.base import DataRefused, Store
from ..store.queries import steps
from ..store.queries.steps import Step
from ..store.selection import get_store
from .exits import StepExit, refuse_transaction
from .limits import Usage
from .scopes import Scope

logger = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

SYNC_INTERVAL = 1.0  # A save that need not be durable still syncs, once the last sync is this old.
_RETRY_INTERVAL = 0.5

_opening = threading.Lock()


class Journal:
    """The steps of the running job."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._store = get_store()
        self.job = run.job
        self.root = Scope()
        self.finished = self.query(steps.finished_values)  # only those of earlier runs
        self.async_steps: dict[Scope, Future[None]] = {}  # those that are running, and their ends
        self.exit = StepExit(run, self.root, lambda: self.query(steps.reason_to_stop))
        self._usage = Usage(self.finished.values(), lambda: self.query(steps.usage))
        self._sync_at = time.monotonic() + SYNC_INTERVAL
        self._has_saved = False

    def now(self) -> float:
        """The time on the store's clock."""
        return self._run.now

    def query(self, query: Callable[Concatenate[Store, ClaimedJob, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Call one of `store.queries.steps`. The job waits out a failure of the queue, as its worker does."""
        has_logged = False
        while True:
            try:
                return query(self._store, self.job, *args, **kwargs)
            except DataRefused:
                raise
            except QueueError as error:
                if not has_logged:
                    logger.warning("Job %s waits at a step until the queue can be reached: %s", self.job.id, error)
                    has_logged = True
            check_cancelled()
            time.sleep(_RETRY_INTERVAL)

    def begin(self, name: str) -> None:
        """Check that a new step may begin."""
        refuse_transaction(name)
        self.exit.stop_if_asked(name)
        self._usage.add(name, steps=1)

    def encode(self, name: str, value: object) -> str:
        """The step's result as it is stored. Raises Fail, since a retry would only repeat the step."""
        try:
            text = encode_value(value, f"The result of step {name!r}")
        except TypeError as error:
            raise Fail(str(error)) from None
        self._usage.add(name, size=len(text))
        return text

    def decode(self, name: str, text: str) -> Any:
        """The step's stored result, as the job gets it."""
        self._run.note_received(name, text)
        return decode_value(text)

    def save(self, step: Step, *, durable: bool = True, forget_inner: bool = False, message: str | None = None) -> None:
        """Store the step. An attempt that has lost its claim leaves instead."""
        durable = durable or time.monotonic() >= self._sync_at
        if not self.query(steps.save, step, durable=durable, forget_inner=forget_inner, message=message):
            self.exit.leave_lost_job()
        if durable:
            self._sync_at = time.monotonic() + SYNC_INTERVAL
        if not self._has_saved:
            self._has_saved = True
            self._run.job = self.job = self.job._replace(losses=0, streak_start=self.job.attempt)


def current_journal() -> Journal | None:
    """The running job's journal, or None outside a job. The first call reads the store."""
    if (run := current_run.get()) is None or not run.job.claim:  # Only a queued job has a claim.
        return None
    if run.steps is None:
        opened = Journal(run)
        with _opening:
            run.steps = run.steps or opened
    journal: Journal = run.steps
    return journal
