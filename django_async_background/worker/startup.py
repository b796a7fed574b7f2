"""How a worker gets its session: it waits for the queue, for the worker it replaces, and for a free number."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..compat.settings import settings_module
from ..config.workers import WorkersConfig
from ..core.jobs import Outcome
from ..core.text import counted
from ..exceptions import QueueBusy, QueueUnreachable
from ..scheduler.scheduler import Scheduler
from ..store.base import Store, WorkerInfo, WorkerSession
from ..store.queries import workers
from . import logs
from .host import Host, Identity
from .recovery import recover_predecessors

logger = logging.getLogger(__name__)

_STANDBY_CHECK_INTERVAL = 0.1
_UNREACHABLE_CHECK_INTERVAL = 0.5
_UNREACHABLE_LOG_INTERVAL = 60.0
_TAKEOVER_CHECK_INTERVAL = 0.01


class Opened(NamedTuple):
    """What a worker has once it has taken a number."""

    session: WorkerSession
    scheduler: Scheduler
    recovered: list[Outcome]  # the predecessor's jobs that have ended with it


class Startup:
    """A worker's life until it has a number. It gives up as soon as `is_wanted` returns False."""

    def __init__(
        self,
        store: Store,
        workers_config: WorkersConfig,
        numbers: Sequence[int],
        host: Host,
        *,
        burst: bool,
        replaces: Identity | None,
        is_wanted: Callable[[], bool],
    ) -> None:
        self._store, self._workers_config, self._numbers, self._host = store, workers_config, numbers, host
        if replaces:
            self._numbers = [replaces.number, *(number for number in numbers if number != replaces.number)]
        self._burst, self._replaces, self._is_wanted = burst, replaces, is_wanted

    async def run(self) -> Opened | None:
        """Open a session. Returns None if the worker is stopped first."""
        if not self._burst:
            await self._wait_for_queue()
        if self._replaces:
            await self._wait_for_release(self._replaces)
        return await self._wait_for_session()

    async def _wait_for_queue(self) -> None:
        """The queue's server may start later than the worker, as at boot."""
        log_at = 0.0
        while self._is_wanted():
            try:
                await asyncio.to_thread(self._store.is_alive, self._numbers[0])
                return
            except QueueBusy:
                return  # It is up, and the next step waits for the lock.
            except QueueUnreachable as error:
                if time.monotonic() >= log_at:
                    log_at = time.monotonic() + _UNREACHABLE_LOG_INTERVAL
                    logger.warning("%s The worker waits until the queue is up.", error)
                    self._host.started(None)
            await asyncio.sleep(_UNREACHABLE_CHECK_INTERVAL)

    async def _wait_for_release(self, old: Identity) -> None:
        # The host waits for this call before it tells the old worker to finish.
        self._host.started(None)
        while self._is_wanted() and await asyncio.to_thread(workers.has_number, self._store, *old):
            await asyncio.sleep(_TAKEOVER_CHECK_INTERVAL)

    async def _wait_for_session(self) -> Opened | None:
        """Stand by until a number is free."""
        announced_standby = False
        while self._is_wanted():
            try:
                if opened := await asyncio.to_thread(self._open_session):
                    return opened
            except QueueBusy as error:
                logger.warning("%s", error)
            if not announced_standby:
                announced_standby = True
                numbers = ", ".join(map(str, self._numbers[:10]))
                self._host.say(f"Worker {numbers} is in use by another process. Waiting to take over when it is free.")
                self._host.started(None)
            await asyncio.sleep(_STANDBY_CHECK_INTERVAL)
        return None

    def _open_session(self) -> Opened | None:
        for number in self._numbers:
            if self._store.is_alive(number):
                continue
            scheduler = Scheduler(self._store, self._workers_config, number, takes_over=bool(self._replaces))
            info = self._describe(number, scheduler)
            if session := self._store.open_session(info):
                logs.set_worker(number)
                try:
                    recovered = recover_predecessors(self._store, session)
                    workers.forget_finished(self._store)
                    self._announce(info, scheduler)
                except BaseException:
                    session.close()
                    raise
                return Opened(session, scheduler, recovered)
        return None

    def _describe(self, number: int, scheduler: Scheduler) -> WorkerInfo:
        config = self._workers_config.worker(number)
        return WorkerInfo(
            number=number,
            host=socket.gethostname(),
            pid=os.getpid(),
            started=time.time(),
            queues=config.queues,
            threads=config.threads,
            coroutines=config.coroutines,
            schedules=config.schedules and not self._burst,
            schedulers=self._workers_config.schedulers,
            problems=scheduler.problems,
            settings=settings_module(),
        )

    def _announce(self, info: WorkerInfo, scheduler: Scheduler) -> None:
        queues = "all" if info.queues is None else ", ".join(info.queues) or "none"
        schedules = ("none in a burst",) if self._burst else scheduler.descriptions or ("none",)
        lines = [
            f"Worker {info.number} started (pid {info.pid})",
            f"  Settings:  {info.settings or 'configured in code'}",
            f"  Queue:     {self._store.location}",
            f"  Queues:    {queues}",
            f"  Slots:     {counted(info.threads, 'thread')}, {counted(info.coroutines, 'coroutine')}",
            "  Schedules: " + "\n             ".join(schedules),
        ]
        if info.number not in self._workers_config.numbers:
            lines.append(
                f"  This is an extra worker, beyond the {len(self._workers_config.numbers)} configured. It takes jobs, "
                "and schedules whose worker is down. To share the schedules, set --workers or BACKGROUND['WORKERS']."
            )
        self._host.say("\n".join(lines))
        for problem in info.problems:
            logger.error("Disabled: %s", problem)
