"""The threads that run sync jobs."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue

from ...compat.asgiref import unlock_local_reads
from ...core.current_job import Run
from ...core.jobs import Outcome
from ..announcements import announce_end
from ..failures import give_up
from .django_state import DjangoState
from .environment import JobEnvironment

logger = logging.getLogger(__name__)

Perform = Callable[[Run], Outcome]
Work = tuple[Perform, Run]


class ThreadRunner:
    """A pool of up to `size` threads, which start on demand.

    Waking a thread costs more than a short job, so only one wake-up is pending at a time. A thread
    that takes a job wakes another thread if jobs or unreported outcomes remain. Short jobs
    therefore run one after another on one thread, and a long job delays nothing.

    The runner passes each outcome to `finish`, and calls `notify` when a thread runs out of jobs.
    """

    def __init__(self, size: int, finish: Callable[[Outcome], None], notify: Callable[[], None]) -> None:
        unlock_local_reads()
        self._size = size
        self._state = DjangoState.current()
        self._finish = finish
        self._notify = notify
        self._waiting: deque[Work] = deque()
        self._wakeups: SimpleQueue[bool] = SimpleQueue()  # False tells a thread to exit.
        self._idle: deque[None] = deque()  # a counter that needs no lock
        self._wake_pending = False
        # All threads share this flag, because the thread that is woken may take a long job too.
        self._has_outcomes = False
        self._count = 0
        self._has_warned = False
        self._starting = threading.Lock()
        self._wake_thread()

    def start(self, work: Iterable[Work]) -> None:
        """Queue these jobs. The caller must never have more than `size` unfinished jobs here.

        Even with no jobs, this tries again to start a thread that the system has refused.
        """
        self._waiting.extend(work)
        if self._waiting and not self._wake_pending:
            self._wake_thread()

    def close(self) -> None:
        """Tell every thread to exit once it is idle."""
        for _ in range(self._count):
            self._wakeups.put(False)

    def _wake_thread(self) -> None:
        self._wake_pending = True
        self._wakeups.put(True)
        if not self._idle:
            with self._starting:
                if self._count < self._size:
                    self._start_thread()

    def _start_thread(self) -> None:
        try:
            # A daemon thread lets the process exit even if a job never ends.
            threading.Thread(target=self._serve, name=f"background-job-{self._count + 1}", daemon=True).start()
        except RuntimeError as error:  # The system allows no more threads.
            if not self._count:
                raise
            if not self._has_warned:
                logger.warning("Jobs must wait for one of %s threads, since no more will start: %s", self._count, error)
            self._has_warned, self._wake_pending = True, False
        else:
            self._count += 1

    def _serve(self) -> None:
        waiting, environment = self._waiting, JobEnvironment(self._state)
        self._idle.append(None)
        while self._wakeups.get():
            self._idle.pop()
            self._wake_pending = False
            while waiting:
                try:
                    perform, run = waiting.popleft()
                except IndexError:
                    break
                if (waiting or self._has_outcomes) and not self._wake_pending:
                    self._wake_thread()
                try:
                    outcome = environment.run(perform, run)
                except BaseException as error:
                    outcome = give_up(run, error)
                    with suppress(BaseException):  # The environment may be what has raised.
                        environment.run(announce_end, outcome)
                self._finish(outcome)
                self._has_outcomes = True
            self._idle.append(None)
            self._has_outcomes = False
            self._notify()
