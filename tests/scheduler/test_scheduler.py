import asyncio
import time

from django_async_background import control
from django_async_background.config.settings import get_settings
from django_async_background.exceptions import QueueBusy
from django_async_background.scheduler import scheduler as module
from django_async_background.scheduler.clock import Clock
from django_async_background.scheduler.scheduler import Scheduler
from django_async_background.timing import home

PING = "tests.registry.targets.ping"


def run_until(scheduler, *steps):
    """Run the scheduler on a loop until each step in turn has returned true."""

    async def main():
        running = asyncio.create_task(scheduler.run())
        async with asyncio.timeout(30):
            for step in steps:
                while not await asyncio.to_thread(step):
                    assert not running.done(), running.exception()
                    await asyncio.sleep(0.01)
        running.cancel()

    asyncio.run(main())


def make(bench, jobs, **more):
    bench.skew = time.time()
    bench.configure(jobs, **more)
    return Scheduler(bench.store, get_settings().workers, 1)


def test_a_refresh_ends_the_sleep(bench):
    scheduler = make(bench, {"a": {"task": PING}, "first": {"task": PING, "every": "1h", "jitter": 0}}, POLL=3600)

    def add():
        control.set_schedule("mine", "a", every="1h", jitter=0)
        scheduler.refresh()
        return True

    run_until(scheduler, lambda: bench.runs("first"), add, bench.runs)
    assert bench.runs() == 1


def test_a_jump_of_the_wall_clock_is_noticed_during_a_long_sleep(bench, monkeypatch):
    jobs = {"a": {"task": PING, "cron": "@yearly"}, "first": {"task": PING, "every": "1h", "jitter": 0}}
    scheduler = make(bench, jobs, POLL=0.05)

    def jump():
        monkeypatch.setattr(Clock, "wall", lambda self: time.time() + 10 * 365 * 86400)
        return True

    run_until(scheduler, lambda: bench.runs("first"), jump, bench.runs)
    assert (bench.runs(), bench.runs("first")) == (1, 1)


def test_the_scheduler_survives_a_queue_that_cannot_be_written(bench, monkeypatch, caplog):
    scheduler = make(bench, {"a": {"task": PING, "every": "1h", "jitter": 0}})
    fire, failures = bench.store.fire, [QueueBusy("locked")] * 2

    def flaky(ticks):
        if failures:
            raise failures.pop()
        fire(ticks)

    monkeypatch.setattr(module, "RETRY_PAUSE", 0.01)
    monkeypatch.setattr(bench.store, "fire", flaky)
    run_until(scheduler, bench.runs)
    assert caplog.text.count("will try again: locked") == 2


def test_the_scheduler_describes_its_own_schedules_and_lists_what_is_disabled(bench):
    away = next(name for name in "abcdefgh" if home(name, (1, 2)) == 2)
    jobs = {
        "mine": {"task": PING, "every": 60, "worker": 1},
        away: {"task": PING, "every": 60},
        "far": {"task": PING, "every": 60, "worker": 3},
        "leap": {"task": PING, "cron": "0 0 30 2 *"},
    }
    scheduler = make(bench, jobs, WORKERS=2)
    assert scheduler.descriptions == ("mine: every minute, pinned", "backup for 1 of the other workers' schedules")
    leap, far = scheduler.problems
    assert "never comes" in leap
    assert "pinned to worker 3" in far
