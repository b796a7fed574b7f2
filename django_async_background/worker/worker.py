"""One worker: a session in the store, a consumer, a scheduler and maintenance."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from ..compat.connections import reset_connections
from ..config.settings import get_settings
from ..config.workers import WorkersConfig
from ..core.jobs import Outcome
from ..exceptions import QueueError
from ..process import spawn
from ..process.fork_signals import default_signals_in_forks
from ..process.wakeup import Wakeup
from ..scheduler.scheduler import Scheduler
from ..store.base import Vitals, WorkerSession
from ..store.queries import workers
from ..store.selection import get_store
from .announcements import announce_start
from .consumer import Consumer, Hooks
from .host import Host, Identity
from .maintenance import Maintenance
from .recovery import Failover
from .runners.child_pool import ChildPool
from .shutdown import Exit, Shutdown
from .slots import Slots
from .startup import Startup
from .subprocesses import Subprocesses
from .task_loader import TaskLoader

logger = logging.getLogger(__name__)

_SUCCESSOR_CHECK_INTERVAL = 0.5


class Worker:
    """Claims and runs jobs under one worker number, on the caller's event loop."""

    def __init__(
        self,
        workers_config: WorkersConfig,
        numbers: Sequence[int],
        host: Host,
        *,
        burst: bool = False,
        starting: Sequence[int] = (),
        replaces: Identity | None = None,
    ) -> None:
        """The worker takes the first of `numbers` that is free.

        `starting` lists the workers that start at the same time, which must not be counted as down.
        A worker that `replaces` another waits until that one gives up its number, and prefers that number.
        """
        self._workers_config, self._host = workers_config, host
        self._burst, self._starting = burst, tuple(starting)
        self._settings = get_settings()
        self._store = get_store()
        self._startup = Startup(
            self._store, workers_config, numbers, host, burst=burst, replaces=replaces, is_wanted=self._is_wanted
        )
        self._consumer: Consumer | None = None
        self._grace: float | None = None  # None until `stop` is called
        self._told_to_finish = False
        self._heartbeat_at = time.monotonic()

    def stop(self, grace: float | None = None) -> None:
        """Stop claiming, and give the running jobs `grace` seconds, or the GRACE setting.

        Safe from any thread and from a signal handler.
        """
        self._grace = self._settings.grace if grace is None else grace
        if self._consumer:
            self._consumer.stop(self._grace)

    def finish(self) -> None:
        """Leave the number to a successor, and end when the running jobs have. Call this on the loop."""
        self._told_to_finish = True
        if self._consumer:
            self._consumer.finish()

    async def run(self) -> Exit:
        """Work until stopped, and return the reason. Raises if the worker cannot start."""
        heartbeat = asyncio.create_task(self._send_heartbeats())
        try:
            opened = await self._startup.run()
            if opened is None:
                return Exit.STOPPED
            try:
                with default_signals_in_forks(*spawn.STOP_SIGNALS):
                    return await self._work(*opened)
            except Exception:
                # `_work` raises only before the consumer runs. After that, the consumer closes the session.
                opened.session.close()
                raise
        finally:
            heartbeat.cancel()

    def _is_wanted(self) -> bool:
        return self._grace is None and not self._told_to_finish

    async def _work(self, session: WorkerSession, scheduler: Scheduler, recovered: list[Outcome]) -> Exit:
        loop = asyncio.get_running_loop()
        config = self._workers_config.worker(session.number)
        ending: asyncio.Future[Exit] = loop.create_future()

        def ended(reason: Exit) -> None:
            if reason is Exit.WORKED:
                maintenance.catch_up_on_endings()
            if slots.runs:
                if reason is not Exit.FAILED:
                    children.close()
                self._host.ended_with_running_jobs(reason)
            self._host.ended(reason)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: None if ending.done() else ending.set_result(reason))

        def repaired() -> None:
            scheduler.refresh()
            with suppress(QueueError):
                workers.update(self._store, session.number, problems=scheduler.problems)

        def finishing() -> None:
            # The successor takes over these duties.
            maintenance.stop()
            loader.close()
            if scheduling:
                with suppress(RuntimeError):  # the loop has closed
                    asyncio.run_coroutine_threadsafe(self._schedule_until_replaced(scheduling, session.number), loop)
            self._host.finishing()

        homes = self._workers_config.schedulers if config.schedules else None
        failover = Failover(self._store, session.number, homes)
        wakeup = Wakeup()
        children = ChildPool(self._host.launch, config, session)
        loader = TaskLoader(children, wakeup.set, repaired)
        slots = Slots(config, children, loader, wakeup.set)
        shutdown = Shutdown(config, burst=self._burst, replaceable=self._host.replaceable)
        hooks = Hooks(ended=ended, finishing=finishing, schedules_changed=scheduler.refresh, vitals=self._vitals)
        subprocesses = Subprocesses(self._store, session, owns_process=self._host.owns_process)
        consumer = self._consumer = Consumer(
            self._store, session, slots, wakeup, failover, shutdown, subprocesses, hooks
        )
        if self._grace is not None:  # `stop` was called before there was a consumer.
            consumer.stop(self._grace)
        if self._told_to_finish:
            consumer.finish()

        maintenance = Maintenance(self._store, session, failover, loader, consumer.wake)
        scheduling = None if self._burst else asyncio.create_task(self._run_scheduler(scheduler, loader, consumer))
        try:
            self._host.started(Identity(session.number, session.id))
            threading.Thread(
                target=self._consume,
                args=(consumer, maintenance, loader, recovered),
                name="background-consumer",
                daemon=True,
            ).start()
            return await ending
        finally:
            maintenance.stop()
            consumer.stop(0)
            if scheduling:
                scheduling.cancel()

    def _consume(
        self, consumer: Consumer, maintenance: Maintenance, loader: TaskLoader, recovered: list[Outcome]
    ) -> None:
        try:
            announce_start("worker")
            loader.announce(recovered)
            reset_connections()
            # Recover before the first claim, so that a burst finds the jobs of dead workers.
            maintenance.recover_lost_work(self._starting)
            if self._burst:
                maintenance.prepare_burst()
            threading.Thread(target=maintenance.run, name="background-maintenance", daemon=True).start()
            loader.keep_repairing()
        except BaseException:  # Only the consumer can end the worker, so it must run all the same.
            logger.exception("The worker could not prepare for its first job, so it stops.")
            consumer.stop(0, Exit.FAILED)
        consumer.run()

    @staticmethod
    async def _run_scheduler(scheduler: Scheduler, loader: TaskLoader, consumer: Consumer) -> None:
        try:
            await scheduler.run(loader.find)
        except Exception:
            logger.exception("The scheduler has failed, so the worker stops.")
            consumer.stop(get_settings().grace, Exit.FAILED)

    async def _schedule_until_replaced(self, scheduling: "asyncio.Task[None]", number: int) -> None:
        """A recycled worker fires ticks until its successor starts, which may have to wait.

        After a reload the schedules may have changed, so the old worker fires no more.
        """
        while not (self._told_to_finish or scheduling.done()):
            await asyncio.sleep(_SUCCESSOR_CHECK_INTERVAL)
            with suppress(QueueError):
                if await asyncio.to_thread(self._store.is_alive, number):
                    break
        scheduling.cancel()

    async def _send_heartbeats(self) -> None:
        while True:
            self._heartbeat_at = time.monotonic()
            self._host.heartbeat()
            await asyncio.sleep(self._settings.poll)

    def _vitals(self) -> Vitals:
        silence = max(0, time.monotonic() - self._heartbeat_at - self._settings.poll)
        return Vitals(psutil.Process().memory_info().rss, silence)
