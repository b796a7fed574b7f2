"""Expiring jobs, and announcing the jobs that have ended while they waited."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextvars import copy_context

from ..client.backend import BackgroundBackend
from ..client.results import AnyTask, stored_result
from ..compat.connections import reset_connections
from ..compat.receivers import may_block, without_djangos_log
from ..compat.tasks import signals
from ..config.settings import get_settings
from ..core.dotted_paths import path_of
from ..core.jobs import State
from ..core.reports import Failure, has_sentry
from ..exceptions import JobExpired, ParentFailed, UnknownTask
from ..store.base import Store
from ..store.queries import endings
from ..store.queries.jobs import get_stored_job
from .announcements import send_finished
from .expiry import Expirer
from .logs import logging_errors
from .reporting import report

logger = logging.getLogger(__name__)

_CANCELLED = "ended as cancelled"


class Endings:
    """Has a thread of its own in a worker, because a receiver of `task_finished` may be slow."""

    def __init__(self, store: Store, find_task: Callable[[str], AnyTask]) -> None:
        self._store = store
        self._find_task = find_task
        self._expirer = Expirer(store)
        self._stopped = threading.Event()

    def run(self) -> None:
        """Catch up once a poll, until `stop` is called."""
        while not self._stopped.is_set():
            with logging_errors():
                self.catch_up()
            reset_connections()
            self._stopped.wait(get_settings().poll)

    def stop(self) -> None:
        """End `run`. Safe from any thread."""
        self._stopped.set()

    def catch_up(self) -> None:
        """Expire every job that is due to, and then announce every ending."""
        # Expiry comes first, because each claim has to step over the expired jobs that remain.
        while not self._stopped.is_set() and (self._expire_some() or self._announce_some()):
            pass

    def _expire_some(self) -> bool:
        began = time.monotonic()
        if not self._expirer.expire_some():
            return False
        self._stopped.wait(time.monotonic() - began)  # The write lock stays free half the time.
        return True

    def _announce_some(self) -> bool:
        if not (ended := endings.unannounced(self._store)):
            return False
        self._store.wake()  # Their dependents and handlers are due.
        if may_block(signals.task_finished, BackgroundBackend):
            taken = [job for job in ended if not self._stopped.is_set() and self._take_and_send(job)]
        else:
            taken = ended if endings.take(self._store, ended) else []
        _log(taken)
        if has_sentry():
            self._report(taken)
        return True

    def _report(self, jobs: list[endings.Ended]) -> None:
        for ended in jobs:
            # A failed parent has its own report, and may have thousands of dependents.
            is_own_failure = ended.state is State.FAILED and ended.exception != path_of(ParentFailed)
            if is_own_failure and (job := get_stored_job(self._store, ended.id)):
                report(Failure(job, ended.exception or "", ended.error or ""))

    def _take_and_send(self, ended: endings.Ended) -> bool:
        job = get_stored_job(self._store, ended.id)
        if not endings.take(self._store, [ended]):
            return False
        try:
            if job and job.state in (State.FAILED, State.CANCELLED):
                result = stored_result(self._find_task(job.task), job)
                # Django would log an error for each job, and mail every one of them to the admins.
                with without_djangos_log():
                    copy_context().run(send_finished, result)
        except UnknownTask as error:
            logger.error("task_finished could not be sent for job %s: %s", ended.id, error)
        return True


def _log(jobs: list[endings.Ended]) -> None:
    """One line for the jobs of each task that have ended in the same way."""
    groups = defaultdict(list)
    for job in jobs:
        if job.state is State.FAILED:
            groups[job.task, "failed without running"].append(job)
        elif job.state is State.CANCELLED:
            groups[job.task, "expired" if job.exception == path_of(JobExpired) else _CANCELLED].append(job)
    for (task, how), (first, *others) in groups.items():
        level = logging.INFO if how == _CANCELLED else logging.WARNING
        more = f" and {len(others):,} more" if others else ""
        cause = f" {first.error}" if first.state is State.FAILED else ""
        logger.log(level, "Job %s (%s)%s %s.%s", first.id, task, more, how, cause)
