"""Sleeps on the event loop until a tick is due, and fires the tick on a separate thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from math import inf

from ..config.settings import get_settings
from ..config.workers import WorkersConfig
from ..exceptions import QueueError
from ..registry.registry import get_registry, pin_problem
from ..store.base import Store
from .clock import Clock
from .enqueuer import ScheduleEnqueuer, logger

MAX_DESCRIPTIONS = 20
RETRY_PAUSE = 1.0
_LONGEST_REREAD_PAUSE = 300.0


class Scheduler:
    """Runs the schedules of one worker."""

    def __init__(self, store: Store, workers_config: WorkersConfig, number: int, *, takes_over: bool = False) -> None:
        """A worker that `takes_over` from a running one was never down, so it has missed no tick."""
        self._workers_config = workers_config
        self._number = number
        self._enqueuer = ScheduleEnqueuer(store, workers_config, number, Clock(inf if takes_over else 0))
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stale = asyncio.Event()

    @property
    def problems(self) -> tuple[str, ...]:
        """Why each disabled entry is disabled, as this worker sees it."""
        registry = get_registry()
        pins = (pin_problem(entry, self._workers_config, self._number) for entry in registry.entries.values())
        return tuple(map(str, [*registry.problems, *filter(None, pins)]))

    @cached_property
    def descriptions(self) -> tuple[str, ...]:
        """The lines about schedules in the worker's start-up message."""
        watched = [
            entry for entry in get_registry().entries.values() if entry.enabled and self._enqueuer.concerns(entry)
        ]
        own = [entry for entry in watched if self._enqueuer.home_of(entry) == self._number]
        lines = [f"{entry.name}: {entry.words}{', pinned' if entry.worker else ''}" for entry in own[:MAX_DESCRIPTIONS]]
        if len(own) > MAX_DESCRIPTIONS:
            lines.append(f"and {len(own) - MAX_DESCRIPTIONS:,} more")
        if len(watched) > len(own):
            lines.append(f"backup for {len(watched) - len(own):,} of the other workers' schedules")
        return tuple(lines)

    def refresh(self) -> None:
        """Read the schedules from the store again. Safe from any thread."""
        if loop := self._loop:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._stale.set)

    async def run(self, find_task: Callable[[str], object] | None = None) -> None:
        """Fire ticks until cancelled. A queue error is logged, and the scheduler tries again.

        `find_task` imports the task of a schedule that was added at run time.
        """
        if find_task:
            self._enqueuer.find_task = find_task
        loop = self._loop = asyncio.get_running_loop()
        thread = ThreadPoolExecutor(1, thread_name_prefix="background-scheduler")
        self._stale.set()
        reread: asyncio.TimerHandle | None = None
        reread_pause = RETRY_PAUSE
        try:
            while True:
                try:
                    if self._stale.is_set():
                        self._stale.clear()
                        await loop.run_in_executor(thread, self._enqueuer.load)
                        if reread:
                            reread.cancel()
                        if self._enqueuer.has_invalid:  # The schedule's task may import later.
                            reread = loop.call_later(reread_pause, self._stale.set)
                            reread_pause = min(2 * reread_pause, _LONGEST_REREAD_PAUSE)
                        else:
                            reread_pause = RETRY_PAUSE
                    await loop.run_in_executor(thread, self._enqueuer.fire_due)
                except QueueError as error:
                    logger.warning("The scheduler cannot reach the queue, and will try again: %s", error)
                    self._stale.set()
                    await asyncio.sleep(RETRY_PAUSE)
                await self._sleep()
        finally:
            self._loop = None
            thread.shutdown(wait=False)

    async def _sleep(self) -> None:
        seconds = self._enqueuer.until_due()
        # The kernel may extend a timeout by 0.1%. End a long sleep early, and let a short and
        # therefore accurate sleep follow.
        seconds = seconds * 0.99 if seconds > 0.5 else seconds
        with suppress(TimeoutError):
            # Wake at least once a poll, to notice a jump of the wall clock or a suspend.
            async with asyncio.timeout(min(seconds, get_settings().poll)):
                await self._stale.wait()
