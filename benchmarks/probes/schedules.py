"""A worker with a large registry."""

import time

from django_async_background import control

from ..plan import Figures
from ..project import features
from . import workers
from .idle import cpu_percent
from .timing import milliseconds


def firing(seconds: float) -> Figures:
    """Ticks are spread over a longer time than this, so each entry fires once at most, and its last run is that one."""
    launched = time.time()
    with workers.warmed_up():
        time.sleep(seconds)
    fired = [each for each in control.schedules(next=0) if each.last_outcome == "succeeded"]
    runs = [(each.last_tick.timestamp(), features.tick.get_result(each.last_job)) for each in fired]
    ready = min(result.return_value for _, result in runs)
    # Ticks that came due during start-up are not the scheduler's lateness.
    steady = [(due, result) for due, result in runs if due > ready + workers.SETTLE]
    started = [result.return_value - due for due, result in steady]
    return {
        "seconds to the first run": ready - launched,
        "fired late p99 ms": milliseconds([result.enqueued_at.timestamp() - due for due, result in steady], 99),
        "started late p50 ms": milliseconds(started),
        "started late p99 ms": milliseconds(started, 99),
        "ticks": len(steady),
    }


def waiting(seconds: float) -> Figures:
    with workers.warmed_up() as processes:
        # Loading the registry may go on after the first job.
        time.sleep(3)
        return {"CPU %": cpu_percent(processes, seconds)}
