"""One worker: a seat at the queue, with a consumer, a scheduler and upkeep around one event loop."""

import asyncio
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil
from django.conf import settings

from ..config.queue import get_store
from ..config.settings import get_settings
from ..config.workers import Fleet
from ..exceptions import QueueBusy
from ..store.base import Seat, Vitals, WorkerInfo
from . import logs, processes
from .bell import Bell
from .children import Children, Launch
from .consumer import Consumer, Hooks
from .departure import Departure, Exit
from .forking import plain_forks
from .recovery import StandIn, recover
from .scheduler import Scheduler
from .slots import Slots
from .upkeep import Upkeep

logger = logging.getLogger(__name__)

_STANDBY_CHECK = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """What a worker needs of whoever runs it: a supervisor, a web server, or the command itself."""

    say: Callable[[str], object]
    launch: Launch = processes.spawn
    replaceable: bool = False  # the process can exit to be started afresh
    seated: Callable[[int | None], None] = lambda number: None  # with None when it has to stand by
    heartbeat: Callable[[], None] = lambda: None
    ended: Callable[[Exit], None] = lambda reason: None  # from another thread, so even if the loop is stuck
    stranded: Callable[[Exit], None] = lambda reason: None  # likewise, if it ends with jobs that would not stop


class Worker:
    def __init__(
        self, fleet: Fleet, numbers: Sequence[int], host: Host, *, burst: bool = False, starting: Sequence[int] = ()
    ) -> None:
        """It takes the first of `numbers` that is free. `starting` are workers that start at the same time."""
        self._fleet, self._numbers, self._host = fleet, numbers, host
        self._burst, self._starting = burst, tuple(starting)
        self._settings = get_settings()
        self._store = get_store()
        self._consumer: Consumer | None = None
        self._grace: float | None = None  # set once it is to stop
        self._beat_at = time.monotonic()

    def stop(self, grace: float | None = None) -> None:
        """Safe from any thread and from a signal handler."""
        self._grace = self._settings.grace if grace is None else grace
        if self._consumer:
            self._consumer.stop(self._grace)

    async def run(self) -> Exit:
        """Raises if the worker cannot start."""
        heartbeat = asyncio.create_task(self._beat())
        try:
            seated = await self._wait_for_seat()
            with plain_forks(*processes.STOP_SIGNALS):
                return await self._work(*seated) if seated else Exit.STOPPED
        finally:
            heartbeat.cancel()

    async def _wait_for_seat(self) -> tuple[Seat, Scheduler] | None:
        told = False
        while self._grace is None:
            try:
                if seated := await asyncio.to_thread(self._take_seat):
                    return seated
            except QueueBusy as error:
                logger.warning("%s", error)
            if not told:
                told = True
                which = ", ".join(map(str, self._numbers[:10]))
                self._host.say(f"Worker {which} is in use by another process. Waiting to take over when it is free.")
                self._host.seated(None)
            await asyncio.sleep(_STANDBY_CHECK)
        return None

    def _take_seat(self) -> tuple[Seat, Scheduler] | None:
        for number in self._numbers:
            if self._store.is_alive(number):
                continue
            config, scheduler = self._fleet.worker(number), Scheduler(self._store, self._fleet, number)
            info = WorkerInfo(
                number=number,
                host=socket.gethostname(),
                pid=os.getpid(),
                started=time.time(),
                queues=config.queues,
                threads=config.threads,
                coroutines=config.coroutines,
                schedules=config.schedules and not self._burst,
                schedulers=self._fleet.schedulers,
                problems=scheduler.problems,
                settings=settings.SETTINGS_MODULE,
            )
            if seat := self._store.take_seat(info):
                logs.set_worker(number)
                try:
                    recover(self._store, number, own=True)
                except BaseException:
                    seat.close()
                    raise
                self._introduce(info, scheduler)
                return seat, scheduler
        return None

    async def _work(self, seat: Seat, scheduler: Scheduler) -> Exit:
        loop, config = asyncio.get_running_loop(), self._fleet.worker(seat.number)
        ending: asyncio.Future[Exit] = loop.create_future()

        def ended(reason: Exit) -> None:
            self._host.ended(reason)
            if slots.runs:
                self._host.stranded(reason)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: None if ending.done() else ending.set_result(reason))

        stand_in = StandIn(self._store, seat.number, self._fleet.schedulers if config.schedules else None)
        bell = Bell()
        slots = Slots(config, Children(self._host.launch, seat.number, seat.keepsake()), bell.ring)
        departure = Departure(config, burst=self._burst, replaceable=self._host.replaceable)
        hooks = Hooks(ended=ended, schedules_changed=scheduler.refresh, vitals=self._vitals)
        consumer = self._consumer = Consumer(self._store, seat, slots, bell, stand_in, departure, hooks)
        if self._grace is not None:
            consumer.stop(self._grace)
        upkeep = Upkeep(self._store, seat.number, stand_in, consumer.wake)
        threading.Thread(target=self._consume, args=(consumer, upkeep), name="background-consumer", daemon=True).start()
        self._host.seated(seat.number)
        ticking = None if self._burst else asyncio.create_task(self._keep_ticking(scheduler, consumer))
        try:
            return await ending
        finally:
            upkeep.stop()
            consumer.stop(0)
            if ticking:
                ticking.cancel()

    def _consume(self, consumer: Consumer, upkeep: Upkeep) -> None:
        # Before the first claim, so that a burst finds the jobs of dead workers.
        upkeep.mend(self._starting)
        if self._burst:
            upkeep.prune()  # It may be over before the thread has done any.
        threading.Thread(target=upkeep.run, name="background-upkeep", daemon=True).start()
        consumer.run()

    @staticmethod
    async def _keep_ticking(scheduler: Scheduler, consumer: Consumer) -> None:
        try:
            await scheduler.run()
        except Exception:
            logger.exception("The scheduler has failed, so the worker stops.")
            consumer.stop(get_settings().grace, Exit.FAILED)

    async def _beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            self._host.heartbeat()
            await asyncio.sleep(self._settings.poll)

    def _vitals(self) -> Vitals:
        silence = max(0, time.monotonic() - self._beat_at - self._settings.poll)
        return Vitals(psutil.Process().memory_info().rss, silence)

    def _introduce(self, info: WorkerInfo, scheduler: Scheduler) -> None:
        queues = "all" if info.queues is None else ", ".join(info.queues) or "none"
        schedules = ("none in a burst",) if self._burst else scheduler.descriptions or ("none",)
        lines = [
            f"Worker {info.number} started (pid {info.pid})",
            f"  Settings:  {info.settings or 'configured in code'}",
            f"  Queue:     {self._store.location}",
            f"  Queues:    {queues}",
            f"  Slots:     {info.threads} threads, {info.coroutines} coroutines",
            "  Schedules: " + "\n             ".join(schedules),
        ]
        if info.number not in self._fleet.numbers:
            lines.append(
                f"  This is an extra worker, beyond the {len(self._fleet.numbers)} configured. It takes jobs, and "
                "schedules whose worker is down. To share the schedules, set --workers or BACKGROUND['WORKERS']."
            )
        self._host.say("\n".join(lines))
        for problem in info.problems:
            logger.error("Disabled: %s", problem)
