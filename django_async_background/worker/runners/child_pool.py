"""A worker's child processes. A job in a child also occupies one thread slot.

Everything that needs the code of such a job happens in a child too: its import, its backoff
function and its signals.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ...compat.idle_connections import idle_connections
from ...config.settings import get_settings
from ...config.workers import WorkerConfig
from ...core import outcomes
from ...core.current_job import UNWIND_TIME, Run
from ...core.jobs import Ending, Outcome, State
from ...core.spec import Spec
from ...exceptions import QueueError, UnknownTask
from ...store.base import WorkerSession
from ...store.queries.steps import with_saved_progress
from ...store.selection import get_store
from ..failures import log_cut_off, refuse
from ..loading import Loaded, fatal_imports
from . import messages
from .child import START_TIMEOUT, Child, Launch, NoAnswer

logger = logging.getLogger(__name__)

IDLE_TIME = 60.0
# A child that has refused a job may have old code. If the child is this old, a new one replaces it.
_REPLACE_AFTER = 5.0
# When a whole service is killed, the children may die first. A worker that outlives its child by
# this long was not killed with it.
_SAME_KILL = 0.1


class CannotStart(Exception):
    """No child process could be started."""


class _ChildConnection(NamedTuple):
    """The spare connection that an idle child may have.

    It counts as one of the worker's own, so that jobs in children and jobs on threads do not keep a
    connection each for the same slot.
    """

    child: Child

    def close(self) -> None:
        self.child.tell_to_disconnect()


def short_timeout() -> float:
    """How long the project's code may take in a child while other work waits for the answer."""
    return get_settings().watchdog / 2


class ChildPool:
    """A worker's child processes. They start on demand, are reused, and end when idle."""

    def __init__(
        self, launch: Launch, config: WorkerConfig | None = None, session: WorkerSession | None = None
    ) -> None:
        details = {"worker": session.number if session else None, "session": session.id if session else None}
        self._launch = partial(Child, launch, details, session.lock_fds() if session else [])
        self._max_jobs = config.child_max_jobs if config else None
        self._max_memory = config.max_memory if config else None
        self._idle: list[Child] = []
        self._leaving: list[Child] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def perform(self, run: Run) -> Outcome:
        """Run one attempt in a child, and block until it has an outcome."""
        job = run.job
        try:
            child = self._take_idle() or self._start(fatal_imports, START_TIMEOUT, run)
        except CannotStart as error:
            return outcomes.unstarted(job) if run.stopped_as else _postpone(run, error)
        try:
            outcome = messages.read_outcome(job, child.ask(job, START_TIMEOUT, run))
        except NoAnswer as cause:
            child.kill()
            if child.called_job:
                return self._outcome_without_answer(run)
            if run.stopped_as:
                return outcomes.unstarted(job)
            return refuse(job, UnknownTask(f"The child process {cause} before it could call {job.task}."))
        # An interrupted job may leave subprocesses or broken state, so its child is not reused.
        if run.stopped_as or outcome.ending is Ending.TIMED_OUT:
            child.tell_to_leave(kill_subprocesses=True)
            child.wait_and_kill()
            return outcome
        may_have_old_code = not child.called_job and time.monotonic() - child.started_at > _REPLACE_AFTER
        self._put_back(child, keep=not (may_have_old_code or self._has_reached_limit(child)))
        return outcome

    def find_fatal_imports(self, timeout: float = START_TIMEOUT) -> Loaded:
        """Load the project in a disposable child, and update `fatal_imports`. Raises CannotStart."""
        found: dict[str, str] = {}
        child = self._start(found, timeout)
        self._put_back(child, keep=False)
        fatal_imports.update(found)
        for module in fatal_imports.keys() - found.keys():
            del fatal_imports[module]
        assert child.loaded
        return child.loaded

    def try_task(self, name: str, *, keep_child: bool) -> str | None:
        """Import the task in a child. Returns the message of the import's error, if there is one.

        Raises UnknownTask if the child does not survive the import, or raises CannotStart.
        """
        child = (keep_child and self._take_idle()) or self._start(fatal_imports, START_TIMEOUT)
        try:
            error: str | None = child.ask(messages.LoadTask(name), START_TIMEOUT)
        except NoAnswer as cause:
            child.kill()
            raise UnknownTask(f"The process that was importing {name} {cause}.") from None
        self._put_back(child, keep=keep_child and not error)
        return error

    def announce(self, ended: Sequence[Outcome]) -> None:
        """Have a child send `task_finished` for these jobs."""
        failing: dict[str, Exception] = {}  # by task, so that a receiver that hangs is tried once
        for outcome in ended:
            job = outcome.job
            if job.task not in failing:
                try:
                    self._ask(messages.AnnounceEnd(outcome))
                except (CannotStart, NoAnswer) as cause:
                    failing[job.task] = cause
            if failure := failing.get(job.task):
                logger.error("task_finished may not have been sent for job %s. Child process: %s.", job.id, failure)

    def retire(self) -> None:
        """End the children that have been idle for IDLE_TIME. This waits only after `close`."""
        with self._lock:
            now = time.monotonic()
            retiring = [each for each in self._idle if self._is_closed or now - each.idle_since >= IDLE_TIME]
            self._idle = [each for each in self._idle if each not in retiring]
            for each in retiring:
                idle_connections.take(each)
                each.tell_to_leave()
            leaving = self._leaving + retiring
            self._leaving = [each for each in leaving if not self._is_closed and each.is_leaving()]
            ending = [each for each in leaving if each not in self._leaving]
        for each in ending:
            each.wait_and_kill()

    def close(self) -> None:
        """End the idle children now, and any other child when it has answered."""
        self._is_closed = True
        self.retire()

    def _has_reached_limit(self, child: Child) -> bool:
        """Whether the child has reached `child_max_jobs` or `max_memory`."""
        if self._max_jobs and child.jobs_called >= self._max_jobs:
            return True
        if self._max_memory and (memory := child.memory()) > self._max_memory:
            logger.info("Recycling a child process at %s MB.", memory // 2**20)
            return True
        return False

    def _outcome_without_answer(self, run: Run) -> Outcome:
        """Decide and report the outcome of an attempt whose child died or was killed."""
        job, ending, seconds = run.job, run.stopped_as, run.seconds
        if ending is None:
            time.sleep(_SAME_KILL)
        if job.earlier:
            with suppress(QueueError):
                job = with_saved_progress(get_store(), job)
        outcome = outcomes.cut_off(job, ending, seconds)._replace(progress=run.progress)
        log_cut_off(outcome)
        if outcome.state is not State.SCHEDULED:
            self.announce([outcome])
        elif ending is Ending.TIMED_OUT and Spec.decode(job.spec).backoff_in_code:
            with suppress(CannotStart, NoAnswer):  # The default backoff applies.
                outcome = outcome._replace(delay=self._ask(messages.ChooseDelay(job)))
        return outcome

    def _ask(self, request: messages.Request) -> Any:
        child = self._take_idle() or self._start(dict(fatal_imports), short_timeout())
        try:
            answer = child.ask(request, short_timeout())
        except NoAnswer:
            child.kill()
            raise
        self._put_back(child, keep=True)
        return answer

    def _start(self, fatal: dict[str, str], timeout: float, run: Run | None = None) -> Child:
        """A child that has loaded the project. A module that stops a child is added to `fatal`."""
        idle_connections.make_room()
        while True:
            try:
                child = self._launch()
            except OSError as error:  # The machine is out of processes or descriptors.
                raise CannotStart(error) from error
            skipped = dict(fatal)
            try:
                child.loaded = Loaded(*child.ask(messages.LoadProject(skipped), timeout, run))
            except NoAnswer as cause:
                child.kill()
                if (run and run.stopped_as) or not child.importing or child.importing in skipped:
                    raise CannotStart(f"it {cause}; see its output above") from None
                fatal[child.importing] = f"The process that was importing {child.importing} {cause}"
            else:
                return child

    def _put_back(self, child: Child, *, keep: bool) -> None:
        with self._lock:
            if keep and not self._is_closed:
                child.idle_since = time.monotonic()
                self._idle.append(child)
                if child.called_job:
                    idle_connections.put(_ChildConnection(child), child)
                return
        child.tell_to_leave()
        child.wait_and_kill()

    def _take_idle(self) -> Child | None:
        while True:
            with self._lock:
                found = self._idle.pop() if self._idle else None
            if found and not idle_connections.take(found):
                idle_connections.make_room()
            if found is None or not found.has_died():
                return found
            found.kill()


def _postpone(run: Run, cause: object) -> Outcome:
    """Put the job back without spending an attempt, because its code has not run."""
    logger.error("A child process could not start, so job %s (%s) waits: %s", run.job.id, run.job.task, cause)
    return outcomes.unstarted(run.job)._replace(delay=UNWIND_TIME)
