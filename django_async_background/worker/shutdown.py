"""When a worker stops claiming, why, and how long its jobs have left."""

import logging
import time
from collections.abc import Set
from enum import IntEnum
from math import inf

import psutil

from ..config.settings import get_settings
from ..config.workers import WorkerConfig
from ..core.current_job import UNWIND_TIME, Run

logger = logging.getLogger(__name__)

# After the grace period, the time for interrupted jobs to end and for their outcomes to be stored.
LAST_WAIT = UNWIND_TIME + 0.25


def longest_stop() -> float:
    """How long to wait for a worker that was told to stop: its grace period, LAST_WAIT and a margin."""
    return get_settings().grace + LAST_WAIT + 0.25


class Exit(IntEnum):
    """Why a worker ended, which is also its process's exit code."""

    STOPPED = 0
    FAILED = 1
    REPLACE = 75  # recycled, reloaded, or stuck
    WORKED = 76  # a burst that ran jobs


class Shutdown:
    """Decides when a worker stops: on request, at the end of a burst, or to be replaced.

    A worker that claims no more is in one of two states. A *stopping* worker has a deadline, and
    wants its jobs to leave. A *finishing* worker has none, and leaves its jobs undisturbed. A
    finishing worker can still become a stopping one.
    """

    def __init__(self, config: WorkerConfig, *, burst: bool, replaceable: bool) -> None:
        """A `replaceable` worker has a supervisor, which starts a new process when it exits."""
        self.reason: Exit | None = None  # Once this is set, nothing more is claimed.
        self.grace_ends = inf
        self.stuck: set[str] = set()  # jobs that only the end of the process will stop
        self.claimed = 0
        self._burst = burst
        self._replaceable = replaceable
        self._max_jobs = config.max_jobs if replaceable else None
        self._max_memory = config.max_memory if replaceable else None

    @property
    def is_stopping(self) -> bool:
        return self.grace_ends < inf

    @property
    def is_finishing(self) -> bool:
        return self.reason is not None and not self.is_stopping

    def finish(self) -> None:
        """Stop claiming, and let the running jobs finish however long they take."""
        if self.reason is None:
            self.reason = Exit.REPLACE

    def begin(self, grace: float, reason: Exit) -> None:
        """Stop claiming. A later call can shorten the grace period, but cannot extend it."""
        self.grace_ends = min(self.grace_ends, time.monotonic() + grace)
        if self.reason in (None, Exit.REPLACE) or reason is Exit.FAILED:
            self.reason = reason

    def claims_left(self) -> int:
        """How many more jobs the worker may claim."""
        if self.reason is not None:
            return 0
        return max(0, self._max_jobs - self.claimed) if self._max_jobs else 2**31

    def waits_for(self, running: Set[str], now: float) -> bool:
        """Whether the worker should keep waiting for the jobs with these ids."""
        return now < self.grace_ends + LAST_WAIT and not running <= self.stuck

    def note_idle(self) -> None:
        """End a burst, now that no job is running or due."""
        if self._burst:
            self.begin(0, Exit.WORKED if self.claimed else Exit.STOPPED)

    def note_claims(self) -> None:
        """Recycle the worker if it has reached `max_jobs`."""
        if self.reason is None and self._max_jobs and self.claimed >= self._max_jobs:
            logger.info("Recycling after %s jobs.", self.claimed)
            self.finish()

    def note_finished_jobs(self) -> None:
        """Recycle the worker if it has reached `max_jobs` or `max_memory`."""
        self.note_claims()
        if (
            self.reason is None
            and self._max_memory
            and (memory := psutil.Process().memory_info().rss) > self._max_memory
        ):
            logger.info("Recycling at %s MB.", memory // 2**20)
            self.finish()

    def note_stuck(self, run: Run) -> None:
        """Log a job that its timeout could not stop, and replace the worker if possible."""
        logger.error(
            "Job %s (%s) is past its timeout, and blocks the event loop or ignores its cancellation. %s",
            run.job.id,
            run.job.task,
            "The worker will be replaced." if self._replaceable else "Give it process=True so that it can be killed.",
        )
        if self._replaceable:
            self.stuck.add(run.job.id)
            self.begin(get_settings().grace, Exit.REPLACE)
