"""Timing calls, and summing the samples up."""

import math
import multiprocessing
import time
from collections.abc import Callable, Sequence
from typing import Any

from django.conf import settings

from ..plan import Figures


def sized(count: int) -> int:
    return max(count // 10, 1) if settings.TRIAL["quick"] else count


def lasting(seconds: float) -> float:
    return seconds / 10 if settings.TRIAL["quick"] else seconds


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def repeat(call: Callable[[], object], seconds: float, *, pause: float = 0, most: float = math.inf) -> list[float]:
    """How long each call took, in making them for this long."""
    samples: list[float] = []
    end = time.monotonic() + lasting(seconds)
    while not samples or (time.monotonic() < end and len(samples) < most):
        samples.append(timed(call))
        if pause:
            time.sleep(pause)
    return samples


def at_once(call: Callable[[], Any], processes: int, prepare: Callable[[], object]) -> tuple[float, float, list[Any]]:
    """Make the call in several processes that start together. Returns the first start, the last end and the values."""
    context = multiprocessing.get_context("fork")
    barrier, reports = context.Barrier(processes, timeout=60), context.Queue()

    def take_part() -> None:
        prepare()
        barrier.wait()
        start, value = time.monotonic(), call()
        reports.put((start, time.monotonic(), value))
        # Shutting down takes CPU time from those still on the clock.
        barrier.wait()

    for _ in range(processes):
        context.Process(target=take_part, daemon=True).start()
    starts, ends, values = zip(*(reports.get(timeout=60) for _ in range(processes)), strict=True)
    return min(starts), max(ends), list(values)


def milliseconds(samples: Sequence[float], percentile: float = 50) -> float:
    return sorted(samples)[math.ceil(len(samples) * percentile / 100) - 1] * 1000


def spread(samples: Sequence[float]) -> Figures:
    return {"p50 ms": milliseconds(samples), "p99 ms": milliseconds(samples, 99)}
