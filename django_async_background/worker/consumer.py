"""A worker's main loop: store outcomes, claim jobs for the free slots, and sleep until woken.

The loop has its own thread. Waiting for the store therefore never blocks the event loop, and a job
that blocks the event loop never blocks the consumer.
"""

import logging
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf

from ..config.settings import get_settings
from ..core.current_job import PROGRESS_INTERVAL, Run
from ..core.jobs import Ending, Outcome, Progress
from ..exceptions import QueueError, SessionLost
from ..masking import masker_for
from ..process.wakeup import Wakeup
from ..store.base import Capacity, DataRefused, Store, Vitals, WorkerSession
from ..store.queries import claims, workers
from .deferrals import Deferrals
from .recovery import Failover
from .shutdown import Exit, Shutdown
from .slots import Slots
from .subprocesses import Subprocesses
from .switch_interval import SwitchInterval
from .unstored import Unstored, take_batch

logger = logging.getLogger(__name__)

_STUCK_CHECK_INTERVAL = 0.5
_AWAITING_CODE_INTERVAL = 0.1
_LONGEST_PAUSE = 2.0
# A worker with more slots claims in parts, and runs one part while the store works on the next.
_LARGEST_CLAIM = 250


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    """The consumer's callbacks to the rest of the worker."""

    ended: Callable[[Exit], None]  # Jobs that could not be stopped may still be running.
    finishing: Callable[[], None]  # The worker has given up its number, and still has jobs.
    schedules_changed: Callable[[], None]
    vitals: Callable[[], Vitals]


class Consumer:
    """Moves jobs from the store to the slots, and their outcomes back to the store."""

    def __init__(
        self,
        store: Store,
        session: WorkerSession,
        slots: Slots,
        wakeup: Wakeup,
        failover: Failover,
        shutdown: Shutdown,
        subprocesses: Subprocesses,
        hooks: Hooks,
    ) -> None:
        """The slots set `wakeup` when they have outcomes or progress to store."""
        self._store, self._session, self._slots, self._wakeup = store, session, slots, wakeup
        self._failover, self._shutdown, self._hooks = failover, shutdown, hooks
        self._subprocesses = subprocesses
        self._poll = get_settings().poll
        self._unstored = Unstored()
        self._deferrals = Deferrals()
        self._switch_interval = SwitchInterval()
        self._schedules_version: int | None = None
        self._failures = 0
        self._recorded_stop = self._recorded_exit_reasons = self._has_released_number = self._has_ended = False
        # When each duty is next due, on the monotonic clock.
        self._claim_at = self._progress_at = self._stuck_check_at = self._paused_until = 0.0
        self._poll_at = time.monotonic() + self._poll

    def wake(self) -> None:
        """Make the consumer claim now. Safe from any thread."""
        self._claim_at = 0
        self._wakeup.set()

    def stop(self, grace: float, reason: Exit = Exit.STOPPED) -> None:
        """Stop claiming, and give the running jobs `grace` seconds to finish.

        Safe from any thread and from a signal handler.
        """
        self._shutdown.begin(grace, reason)
        self._wakeup.set()

    def finish(self) -> None:
        """Stop claiming, give up the number, and end when the jobs have. Safe from any thread."""
        self._shutdown.finish()
        self._wakeup.set()

    def run(self) -> None:
        """Run the loop until the worker stops.

        Returns only when every job has ended. The session must stay open until then, or another
        worker would recover a job that is still running.
        """
        self._session.watch(self._abort)
        try:
            while self._step():
                self._sleep()
            if not self._failures:  # A queue that cannot be reached must not delay the exit.
                with suppress(QueueError):
                    self._record_stop()
        except Exception as error:
            self._abort(error)
            self._slots.resume(self._sync_claims)  # The jobs were stopped, so none starts.
            unstored = sum(map(len, self._unstored.batches))
            while len(self._slots.finished) + len(self._subprocesses.held) + unstored < len(self._slots.runs):
                time.sleep(0.05)
        self._switch_interval.restore()
        self._slots.close()
        self._subprocesses.close()
        self._session.close()
        self._wakeup.close()
        self._report_end()

    def _abort(self, error: Exception) -> None:
        """Stop every job at once, because the worker cannot go on.

        The session's thread may call this while the consumer's thread is waiting for the store.
        """
        logger.error("The worker has to stop: %s", error, exc_info=not isinstance(error, SessionLost))
        self._shutdown.begin(0, Exit.FAILED)
        self._slots.stop_all()
        self._report_end()

    def _step(self) -> bool:
        """Do whatever is due. Returns whether the loop should go on."""
        if self._slots.awaiting_code:
            self._slots.resume(self._sync_claims)
        now = time.monotonic()
        if now >= self._switch_interval.restore_at:
            self._switch_interval.restore()
        if now >= self._paused_until:
            with self._pausing_on_errors():
                self._run_due_duties(now)
        if self._shutdown.reason is None:
            return True
        if now >= self._shutdown.grace_ends:
            self._slots.stop_all()
        if self._slots.runs and not self._shutdown.waits_for(self._slots.runs.keys(), now):
            self._report_end()
        return bool(self._slots.runs)

    def _run_due_duties(self, now: float) -> None:
        slots = self._slots
        if now >= self._poll_at:
            self._session.maintain()
            self._poll_at, self._claim_at = now + self._poll, 0
            slots.children.retire()
        if slots.finished or self._unstored.batches or now >= self._claim_at:
            self._complete_and_claim()
        if self._shutdown.is_finishing and slots.runs and not self._has_released_number:
            self._record_stop()
            self._release_number()
        if self._shutdown.is_stopping and not self._recorded_exit_reasons:
            self._record_exit_reasons(now)
        if self._shutdown.is_stopping:
            self._record_stop()
        if slots.progressed and now >= self._progress_at:
            self._save_progress()
        if slots.has_deadlines and now >= self._stuck_check_at:
            self._report_stuck_jobs(now)
        if self._failures:
            self._failures = 0
            logger.warning("The queue can be reached again.")

    def _complete_and_claim(self) -> None:
        slots, unstored = self._slots, self._unstored
        is_retry = bool(unstored.batches and unstored.batches[0])
        if not is_retry:
            if self._shutdown.is_stopping:
                self._subprocesses.hold_back_interrupted(slots.finished, len(slots.runs))
            unstored.batches.clear()
            unstored.batches.append(self._take_outcomes())
        outcomes = unstored.batches[0]
        if outcomes:
            self._shutdown.note_finished_jobs()
        self._claim_at = 0 if is_retry or slots.finished else inf
        try:
            capacity = self._capacity(outcomes)
            answer = self._session.complete_and_claim(outcomes, capacity)
        except QueueError as error:
            self._claim_at = 0
            if not isinstance(error, DataRefused):
                raise
            unstored.note_refused(error)
            return
        unstored.note_stored()

        slots.release(outcomes)
        slots.start(answer.jobs, self._sync_claims)
        self._switch_interval.note_claim(bool(answer.jobs))
        self._shutdown.claimed += len(answer.jobs)
        if len(answer.jobs) >= _LARGEST_CLAIM:
            self._claim_at = 0
        # The last jobs before `max_jobs` may all be long, so recycling does not wait for one to end.
        # It does wait while they fill the threads, or might still turn out not to count.
        if not (self._shutdown.claims_left() or slots.finished or slots.awaiting_code) and slots.free_after(())[0]:
            self._shutdown.note_claims()
        for job_id in answer.cancelling:
            if run := slots.runs.get(job_id):
                run.stop(Ending.CANCELLED)

        if answer.schedules_version != self._schedules_version:
            self._schedules_version = answer.schedules_version
            self._hooks.schedules_changed()
        # A call with no outcomes and no capacity promotes no due job, so a full worker that woke
        # for `next_due` would spin.
        if answer.next_due is not None and (capacity.threads or capacity.coroutines):
            self._claim_at = min(self._claim_at, time.monotonic() + answer.next_due)
        if not slots.runs and answer.next_due != 0 and not is_retry:
            if time.monotonic() < slots.expects_jobs_until:
                self._claim_at = min(self._claim_at, slots.expects_jobs_until)
            else:
                self._shutdown.note_idle()

    def _take_outcomes(self) -> list[Outcome]:
        outcomes = take_batch(self._slots.finished)
        for index, outcome in enumerate(outcomes):
            if outcome.ending is None and outcome.delay:
                outcomes[index] = self._deferrals.spread(outcome)
                self._shutdown.claimed -= 1  # A job that only waits does not count toward `max_jobs`.
        return outcomes

    def _capacity(self, outcomes: list[Outcome]) -> Capacity:
        if self._unstored.was_refused or not (left := self._shutdown.claims_left()):
            return Capacity(0, 0, ())
        threads, coroutines = self._slots.free_after(outcomes)
        most = min(left, _LARGEST_CLAIM)
        return Capacity(min(threads, most), min(coroutines, most), self._failover.routes())

    def _release_number(self) -> None:
        self._session.release_number()
        self._has_released_number = True
        self._claim_at = 0  # A wake-up for a cancel may have been missed during the change.
        logger.info("Leaving the number to a new worker, and finishing the running jobs (%s).", len(self._slots.runs))
        self._hooks.finishing()

    def _record_stop(self) -> None:
        """Record that the worker ends on purpose, so that it is not reported as dead."""
        if not self._recorded_stop and self._shutdown.reason is not Exit.FAILED:
            workers.update(self._store, self._session.number, stopping_since=time.time())
            self._recorded_stop = True

    def _record_exit_reasons(self, now: float) -> None:
        """Record that the running jobs are being interrupted on purpose.

        This happens at the start of the grace period, so that a SIGKILL at its end does not count
        as a crash of the jobs.
        """
        jobs = [run.job for run in self._slots.runs.values() if run.job.id not in self._shutdown.stuck]
        claims.record_exit_reason(self._store, jobs, Ending.INTERRUPTED)
        self._recorded_exit_reasons = True
        if jobs:
            seconds_left = self._shutdown.grace_ends - now
            logger.info("Stopping. Running jobs (%s) have %.0f s to finish.", len(jobs), seconds_left)

    def _sync_claims(self) -> bool:
        """Make the claims durable. Returns whether that succeeded."""
        try:
            self._session.sync()
        except QueueError as error:
            logger.error("A job with on_interrupt='fail' must wait, since its claim could not be synced: %s", error)
            return False
        return True

    def _save_progress(self) -> None:
        began = time.monotonic()
        for run in [self._slots.progressed.pop() for _ in range(len(self._slots.progressed))]:
            if run.progress:
                claims.save_progress(self._store, run.job, _masked_progress(run, run.progress))
        # However many jobs report progress, saving takes at most a tenth of the consumer's time.
        self._progress_at = began + max(PROGRESS_INTERVAL, 10 * (time.monotonic() - began))

    def _report_stuck_jobs(self, now: float) -> None:
        self._stuck_check_at = now + _STUCK_CHECK_INTERVAL
        for run in self._slots.find_stuck(now):
            self._shutdown.note_stuck(run)
            claims.record_exit_reason(self._store, [run.job], Ending.TIMED_OUT)

    @contextmanager
    def _pausing_on_errors(self) -> Iterator[None]:
        """After a queue error, pause before the next try. Each further error doubles the pause."""
        try:
            yield
        except SessionLost:
            raise
        except QueueError as error:
            if not self._failures:
                logger.error("%s The worker keeps its jobs' outcomes, and will try again.", error)
            self._failures += 1
            pause = min(0.025 * 2 ** min(self._failures, 10), _LONGEST_PAUSE)
            self._paused_until = time.monotonic() + pause

    def _sleep(self) -> None:
        """Wait for the next duty, for the slots, or for a notification from the store."""
        now = time.monotonic()
        timeout = max(0, self._next_duty_at(now) - now)
        poller = select.poll()
        poller.register(self._wakeup, select.POLLIN)
        if not self._failures:
            poller.register(self._session.fileno(), select.POLLIN)
        for descriptor, _ in poller.poll(timeout * 1000):
            if descriptor == self._wakeup.fileno():
                self._wakeup.clear()
            else:
                if self._slots.has_busy_and_free_threads:
                    self._switch_interval.shorten()
                self._claim_at = 0
                with self._pausing_on_errors():
                    self._session.receive(self._hooks.vitals)

    def _next_duty_at(self, now: float) -> float:
        if self._failures:
            due = self._paused_until
        else:
            due = min(
                self._claim_at,
                self._poll_at,
                self._progress_at if self._slots.progressed else inf,
                self._stuck_check_at if self._slots.has_deadlines else inf,
            )
        if self._slots.awaiting_code:
            due = min(due, now + _AWAITING_CODE_INTERVAL)
        if self._shutdown.is_stopping and not self._has_ended:
            # Once the grace period is over, check often whether to stop waiting for the jobs.
            due = min(due, max(self._shutdown.grace_ends, now + 0.02))
        return min(due, self._switch_interval.restore_at)

    def _report_end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._hooks.ended(self._shutdown.reason or Exit.STOPPED)


def _masked_progress(run: Run, progress: Progress) -> Progress:
    if not progress.message:
        return progress
    run.mask = run.mask or masker_for(run.job).known
    return progress._replace(message=run.mask(progress.message))
