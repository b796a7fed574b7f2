"""Leaving a job at a step: to wait, or because the job must stop."""

import json
import time
from collections.abc import Callable
from typing import NoReturn

from ..compat.commit import is_test_wrapper, open_transactions
from ..core import outcomes
from ..core.current_job import Run, check_cancelled
from ..core.jobs import Ending, Outcome, State
from ..exceptions import JobCancelled, JobSuspended
from ..store.queries.steps import Step
from .scopes import Scope, innermost

CHECK_INTERVAL = 0.01  # Quick steps share one look at whether the job should stop.

# `testing.interrupt` adds to this. Each is called with a step's name, a tuple that has its item if
# it has one, and whether its work is done but not yet saved. It may answer how the attempt ends.
interruptions: list[Callable[[str, tuple[object, ...], bool], Ending | None]] = []


class StepExit:
    """Whether and why one attempt leaves. The job's row tells it when to stop, also in a child process."""

    def __init__(self, run: Run, root: Scope, read_reason: Callable[[], Ending | None]) -> None:
        self._run = run
        self._root = root
        self._read_reason = read_reason
        self.exception: BaseException | None = None  # set once a step has made the job leave
        self._ending = Ending.SUSPENDED
        self._waits_for = "{}"
        self._until: float | None = None
        self._check_at = 0.0

    def stop_if_asked(self, name: str, item: tuple[object, ...] = ()) -> None:
        """Leave the job if it has been cancelled, or if its worker is stopping."""
        if self.exception:
            self._leave(self.exception)
        check_cancelled()
        self._interrupt_for_test(name, item, False)
        if time.monotonic() < self._check_at:
            return
        ending = self._read_reason()
        self._check_at = time.monotonic() + CHECK_INTERVAL
        if ending is Ending.LOST:
            self.leave_lost_job()
        # A job that must not be repeated keeps its grace period, in which it may still finish.
        if ending and not (ending is Ending.INTERRUPTED and outcomes.must_not_repeat(self._run.job)):
            self._stop(ending)

    def check_done(self, name: str, scope: Scope, item: tuple[object, ...] = ()) -> None:
        """Check that the step or the item that has just ended may be saved."""
        if self.exception and scope.is_cut_off:
            self._leave(self.exception)  # Its code has caught this exception, so its work is not complete.
        refuse_transaction(name)
        self._interrupt_for_test(name, item, True)

    def leave_lost_job(self) -> NoReturn:
        """Another attempt has the job, so the store will ignore this attempt's outcome."""
        self._leave(JobCancelled())

    def suspend(self, name: str, step: Step) -> NoReturn:
        """Leave the job until what this step waits for has come, or its time is up."""
        self._waits_for, self._until = json.dumps({"kind": step.kind, "name": name}), step.until
        self._leave(JobSuspended(f"The job waits in step {name!r}."))

    def outcome(self) -> Outcome:
        """What becomes of a job that has left at a step."""
        if self._ending is not Ending.SUSPENDED:
            return outcomes.cut_off(self._run.job, self._ending, self._run.seconds)
        delay = None if self._until is None else max(0, self._until - self._run.now)
        return Outcome(
            self._run.job, State.SCHEDULED, self._ending, self._run.seconds, delay=delay, waits_for=self._waits_for
        )

    def _interrupt_for_test(self, name: str, item: tuple[object, ...], is_done: bool) -> None:
        for interruption in interruptions:
            if ending := interruption(name, item, is_done):
                self._stop(ending)

    def _stop(self, ending: Ending) -> NoReturn:
        self._ending = ending
        self._leave(JobCancelled())

    def _leave(self, exception: BaseException) -> NoReturn:
        self.exception = exception
        innermost(self._root).cut_off()
        raise exception


def refuse_transaction(name: str) -> None:
    """Raise if a transaction is open, because a rollback would leave the step recorded."""
    for connection in open_transactions():
        if not is_test_wrapper(connection):
            raise RuntimeError(
                f"Step {name!r} is inside a transaction on {connection.alias!r}, and a rollback could not undo its "
                "record. Put atomic() inside the step or the loop."
            )
