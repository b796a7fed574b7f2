"""The heart of a worker: hand in outcomes, claim for the free slots, sleep until there is a reason to do it again.

It has a thread of its own, so no wait for the store ever holds the event loop, and no job on the loop holds it.
"""

import logging
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from math import inf

import psutil

from ..config.settings import get_settings
from ..config.workers import WorkerConfig
from ..exceptions import QueueError, SeatLost
from ..forks import private
from ..jobs import Ending, Outcome
from ..running import PROGRESS_INTERVAL, UNWIND_TIME
from ..store import workers
from ..store.base import Seat, Store, Vitals, Wanted
from .children import Children
from .recovery import StandIn
from .slots import Slots

logger = logging.getLogger(__name__)

LAST_WAIT = UNWIND_TIME + 0.25  # after the grace period, for what was stopped to be stored
_STUCK_CHECK = 0.5
_LONGEST_PAUSE = 2.0


class Exit(IntEnum):
    """Why a worker ended, which is also its process's exit code."""

    STOPPED = 0
    FAILED = 1
    REPLACE = 75  # recycled, or stuck
    WORKED = 76  # a burst that ran jobs


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    ended: Callable[[Exit], None]  # Jobs that could not be stopped may still be running.
    schedules_changed: Callable[[], None]
    vitals: Callable[[], Vitals]


class Consumer:
    def __init__(
        self,
        store: Store,
        seat: Seat,
        config: WorkerConfig,
        stand_in: StandIn,
        children: Children,
        hooks: Hooks,
        *,
        burst: bool,
        replaceable: bool,
    ) -> None:
        self._store, self._seat, self._config, self._stand_in, self._hooks = store, seat, config, stand_in, hooks
        self._burst, self._replaceable = burst, replaceable
        self._settings = get_settings()
        self._bell, self._bell_pull = (private(each) for each in socket.socketpair())
        self._rung = False
        self._slots = Slots(config, children, self.ring)
        self._unstored: list[Outcome] = []
        self._claimed = 0
        self._schedules_version: int | None = None
        self._failures = 0
        self._stuck: set[str] = set()
        self._exit: Exit | None = None  # once set, nothing more is claimed
        self._left_word = self._has_ended = False
        # When each duty is next due, on the monotonic clock.
        self._exchange_at = self._progress_at = self._stuck_check_at = self._paused_until = 0.0
        self._poll_at = time.monotonic() + self._settings.poll
        self._grace_ends = inf

    def ring(self) -> None:
        if not self._rung:
            self._rung = True
            with suppress(OSError):
                self._bell_pull.send(b"!")

    def wake(self) -> None:
        self._exchange_at = 0
        self.ring()

    def stop(self, grace: float, reason: Exit = Exit.STOPPED) -> None:
        """Safe from any thread and from a signal handler."""
        self._grace_ends = min(self._grace_ends, time.monotonic() + grace)
        self._exit = reason if self._exit in (None, Exit.REPLACE) else self._exit
        self.ring()

    def run(self) -> None:
        """Returns only when every job has really ended, since until then the seat must stay taken."""
        self._seat.watch(self._abandon)
        try:
            while self._turn():
                self._sleep()
        except Exception as error:
            self._abandon(error)
            while len(self._slots.finished) + len(self._unstored) < len(self._slots.runs):
                time.sleep(0.05)
        self._slots.close()
        self._seat.close()
        self._bell.close()
        self._bell_pull.close()
        self._end()

    def _abandon(self, error: Exception) -> None:
        """Also from the seat's own thread, while this one waits for a queue that does not answer."""
        logger.error("The worker has to stop: %s", error, exc_info=not isinstance(error, SeatLost))
        self._exit = Exit.FAILED
        self._slots.stop_all()
        self._end()

    def _turn(self) -> bool:
        now = time.monotonic()
        if now >= self._paused_until:
            try:
                self._visit_store(now)
            except SeatLost:
                raise
            except QueueError as error:
                self._pause(error)
        if self._exit is None:
            return True
        if now >= self._grace_ends:
            self._slots.stop_all()
        if self._slots.runs and (now >= self._grace_ends + LAST_WAIT or self._slots.runs.keys() <= self._stuck):
            self._end()
        return bool(self._slots.runs)

    def _visit_store(self, now: float) -> None:
        slots = self._slots
        if now >= self._poll_at:
            self._seat.maintain()
            self._poll_at, self._exchange_at = now + self._settings.poll, 0
            slots.children.retire()
        if slots.finished or self._unstored or now >= self._exchange_at:
            self._exchange()
        if self._grace_ends < inf and not self._left_word:
            jobs = [run.job for run in slots.runs.values() if run.job.id not in self._stuck]
            workers.leave_word(self._store, jobs, Ending.INTERRUPTED)
            self._left_word = True
            if jobs:
                logger.info("Stopping. %s running jobs have %.0f s to finish.", len(jobs), self._grace_ends - now)
        if slots.progressed and now >= self._progress_at:
            self._save_progress()
        if slots.has_deadlines and now >= self._stuck_check_at:
            self._give_up_on_stuck_jobs(now)
        if self._failures:
            self._failures = 0
            logger.warning("The queue can be reached again.")

    def _exchange(self) -> None:
        slots, outcomes = self._slots, self._unstored
        outcomes += [slots.finished.popleft() for _ in range(len(slots.finished))]
        if outcomes and self._replaceable:
            self._recycle_if_due()
        wanted = self._wanted(outcomes)
        self._exchange_at = inf
        try:
            answer = self._seat.exchange(outcomes, wanted)
        except QueueError:
            self._exchange_at = 0
            raise
        self._unstored = []
        slots.release(outcomes)
        slots.start(answer.jobs, self._sync_claims)
        self._claimed += len(answer.jobs)
        for job_id in answer.cancelling:
            if run := slots.runs.get(job_id):
                run.stop(Ending.CANCELLED)
        if answer.schedules_version != self._schedules_version:
            self._schedules_version = answer.schedules_version
            self._hooks.schedules_changed()
        # An exchange that brings nothing and wants nothing moves nothing on, and would be due for ever.
        if answer.next_due is not None and (wanted.threads or wanted.coroutines):
            self._exchange_at = min(self._exchange_at, time.monotonic() + answer.next_due)
        if self._burst and not slots.runs and answer.next_due != 0:
            self.stop(0, Exit.WORKED if self._claimed else Exit.STOPPED)

    def _wanted(self, outcomes: list[Outcome]) -> Wanted:
        if self._exit is not None:
            return Wanted(0, 0, ())
        freed = sum(outcome.job.lane[0] == "a" for outcome in outcomes)
        threads = self._slots.free_threads + len(outcomes) - freed
        coroutines = self._slots.free_coroutines + freed
        if self._replaceable and self._config.max_jobs:
            left = max(0, self._config.max_jobs - self._claimed)
            threads, coroutines = min(threads, left), min(coroutines, left)
        return Wanted(threads, coroutines, self._stand_in.routes())

    def _recycle_if_due(self) -> None:
        """Running jobs finish first, however long they take."""
        config = self._config
        if self._exit is not None:
            return
        if config.max_jobs and self._claimed >= config.max_jobs:
            logger.info("Recycling after %s jobs.", self._claimed)
            self._exit = Exit.REPLACE
        elif config.max_memory and (memory := psutil.Process().memory_info().rss) > config.max_memory:
            logger.info("Recycling at %s MB.", memory // 2**20)
            self._exit = Exit.REPLACE

    def _sync_claims(self) -> bool:
        try:
            self._seat.sync()
        except QueueError as error:
            logger.error("A job with on_interrupt='fail' must wait, since its claim could not be synced: %s", error)
            return False
        return True

    def _save_progress(self) -> None:
        began = time.monotonic()
        for run in [self._slots.progressed.pop() for _ in range(len(self._slots.progressed))]:
            if run.progress:
                workers.save_progress(self._store, run.job, run.progress)
        # However many jobs report, saving it takes no more than a tenth of the time.
        self._progress_at = began + max(PROGRESS_INTERVAL, 10 * (time.monotonic() - began))

    def _give_up_on_stuck_jobs(self, now: float) -> None:
        self._stuck_check_at = now + _STUCK_CHECK
        if not (stuck := self._slots.find_stuck(now)):
            return
        for run in stuck:
            logger.error(
                "Job %s (%s) is past its timeout, and blocks the event loop or ignores its cancellation. %s",
                run.job.id,
                run.job.task,
                "The worker will be replaced."
                if self._replaceable
                else "Give it process=True so that it can be killed.",
            )
        if self._replaceable:
            self._stuck.update(run.job.id for run in stuck)
            self.stop(self._settings.grace, Exit.REPLACE)
        workers.leave_word(self._store, [run.job for run in stuck], Ending.TIMED_OUT)

    def _pause(self, error: QueueError) -> None:
        if not self._failures:
            logger.error("%s The worker keeps its jobs' outcomes, and will try again.", error)
        self._failures += 1
        self._paused_until = time.monotonic() + min(0.025 * 2 ** min(self._failures, 10), _LONGEST_PAUSE)

    def _sleep(self) -> None:
        slots, now = self._slots, time.monotonic()
        until = min(
            self._exchange_at,
            self._poll_at,
            self._progress_at if slots.progressed else inf,
            self._stuck_check_at if slots.has_deadlines else inf,
        )
        if self._failures:
            until = self._paused_until
        if self._grace_ends < inf and not self._has_ended:
            until = min(until, max(self._grace_ends, now + 0.02))
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if not self._failures:
            poller.register(self._seat.fileno(), select.POLLIN)
        for descriptor, _ in poller.poll(max(0, until - now) * 1000):
            if descriptor == self._bell.fileno():
                self._bell.recv(64)
                self._rung = False
            else:
                self._exchange_at = 0
                try:
                    self._seat.receive(self._hooks.vitals)
                except SeatLost:
                    raise
                except QueueError as error:
                    self._pause(error)

    def _end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._hooks.ended(self._exit or Exit.STOPPED)
