"""A worker with nothing to do: what it consumes, and how soon it starts a job."""

import json
import os
import random
import sys
import time

from django.conf import settings

from ..plan import Figures
from ..processes import cpu_seconds, pss_megabytes, running, wait_until
from . import workers
from .timing import lasting, spread


def start_latency() -> Figures:
    # Uneven pauses, so that enqueues do not fall into step with a worker that polls.
    pauses = random.Random(0)
    samples: list[float] = []
    with workers.warmed_up() as processes:
        time.sleep(workers.SETTLE)
        end = time.monotonic() + lasting(1.6)
        while not samples or time.monotonic() < end:
            time.sleep(pauses.uniform(0.005, 0.025))
            samples.append(workers.start_latency(processes))
    return {**spread(samples), "samples": len(samples)}


def consumption(seconds: float) -> Figures:
    with workers.warmed_up() as processes:
        time.sleep(0.5)
        files = _queue_files()
        cpu = cpu_percent(processes, seconds)
        changed = len(_queue_files() - files)
        memory = pss_megabytes(processes)
        latency = workers.start_latency(processes)
    return {
        "CPU %": cpu,
        "queue files written": changed,
        "PSS MB": memory,
        "MB over bare Django": memory - _bare_django_megabytes(),
        "next start ms": latency * 1000,
    }


def cpu_percent(processes: workers.Processes, seconds: float) -> float:
    before = cpu_seconds(processes)
    time.sleep(lasting(seconds))
    return (cpu_seconds(processes) - before) / lasting(seconds) * 100


def _queue_files() -> set[tuple[str, int]]:
    return {(path.name, path.stat().st_mtime_ns) for path in settings.QUEUE_FILE.parent.rglob("*") if path.is_file()}


def _bare_django_megabytes() -> float:
    """This project, set up with no job queue."""
    ready = settings.FOLDER / "bare-django-ready"
    code = "import django, signal, sys; django.setup(); open(sys.argv[1], 'w'); signal.pause()"
    environment = os.environ | {"BENCH_TRIAL": json.dumps(settings.TRIAL | {"adapter": "bare"})}
    with running([sys.executable, "-c", code, ready], workers.LOG, env=environment) as process:
        wait_until(ready.exists, "a bare Django process", [process])
        return pss_megabytes([process])
