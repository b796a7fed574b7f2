"""The trial's workers, and the trial's side of the gate and the stamps in project/work.py."""

import fcntl
import os
import select
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import psutil
from django.conf import settings

from .. import adapters
from ..plan import Crew
from ..processes import BenchmarkError, running, wait_until
from ..project import work

adapter = adapters.current()
crew = Crew(**settings.TRIAL["crew"])
LOG = settings.FOLDER / "trial.log"
SETTLE = 0.15  # for a worker that has run its first job to finish starting

Processes = list[psutil.Popen]


@contextmanager
def started() -> Iterator[Processes]:
    _stamps()
    command = [sys.executable, *adapter.WORKER, *crew.flags.split()]
    with ExitStack() as stack:
        yield [stack.enter_context(running(command, LOG)) for _ in range(crew.copies)]


@contextmanager
def warmed_up() -> Iterator[Processes]:
    """Workers that have run a job, and a producer that has enqueued since it started them.

    Starting them is a fork, which closes some queues' connections.
    """
    adapter.enqueue(adapter.stamp)
    with started() as processes:
        next_stamp(processes)
        start_latency(processes)
        yield processes


@contextmanager
def released() -> Iterator[tuple[Processes, float]]:
    """Workers let loose on the backlog once each process has reached the gate, and the time of that.

    What a worker has claimed or prefetched by then was fetched off the clock, so a backlog must be many times that.
    """
    shutil.rmtree(work.ARRIVALS, ignore_errors=True)
    with work.GATE.open("a") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        with started() as processes:
            wait_until(lambda: len(list(work.ARRIVALS.glob("*"))) >= crew.processes, "the first jobs", processes)
            time.sleep(SETTLE)
            start = time.monotonic()
            fcntl.flock(gate, fcntl.LOCK_UN)
            yield processes, start


def finish_time(count: int, processes: Processes) -> float:
    """When the last of `count` completions was stored."""
    return wait_until(lambda: adapter.has_finished(count), f"{count} jobs", processes, timeout=30 + count / 500)


def drain_seconds(count: int) -> float:
    with released() as (processes, start):
        return finish_time(count, processes) - start


def next_stamp(processes: Processes) -> float:
    """When the next `stamp` job started."""
    for _ in range(60):
        if select.select([_stamps()], [], [], 1)[0]:
            return float(os.read(_stamps(), 64))
        if any(process.poll() is not None for process in processes):
            break
    raise BenchmarkError("No worker ran the job.")


def start_latency(processes: Processes) -> float:
    start = time.monotonic()
    adapter.enqueue(adapter.stamp)
    return next_stamp(processes) - start


@cache
def _stamps() -> int:
    os.mkfifo(work.STAMPS)
    # Open for writing too, or each job's close would read as the end of the file.
    return os.open(work.STAMPS, os.O_RDWR)
