"""Our ways to run a job: on the loop, in a child process, inside the web server."""

import time

from django_async_background import control, enqueue_many

from ..plan import Figures
from ..processes import pss_megabytes, wait_until
from ..project import features
from ..project.models import Order
from . import web, workers
from .timing import lasting, sized, spread
from .workers import adapter


def sleepers(count: int) -> Figures:
    count = sized(count)
    with workers.warmed_up() as processes:
        control.pause("default")
        enqueue_many(features.nap, [(1,)] * count)
        start = time.monotonic()
        control.resume("default")
        # The latest moment at which none has finished.
        time.sleep(0.95)
        memory = pss_megabytes(processes)
        seconds = workers.finish_time(count + 1, processes) - start
        return {"seconds": seconds, "PSS MB": max(memory, pss_megabytes(processes))}


def process_overhead(count: int) -> Figures:
    """With one slot, jobs run one after another, so the time of a drain is the sum of their costs."""
    count, costs = sized(count), []
    for total, task in ((count, adapter.noop), (2 * count, features.noop_in_process)):
        adapter.enqueue_many(task, count)
        costs.append(workers.drain_seconds(total) / count * 1000)
    thread, process = costs
    return {"thread ms a job": thread, "process ms a job": process, "added ms": process - thread}


def two_cpu_bound(seconds: float) -> Figures:
    """Two jobs, each of this much CPU time, once a first pair has started the children."""
    with workers.warmed_up() as processes:
        for total, each in ((3, 0.2), (5, lasting(seconds))):
            start = time.monotonic()
            enqueue_many(features.spin_in_process, [(each,)] * 2)
            elapsed = workers.finish_time(total, processes) - start
    return {"seconds": elapsed, "cores used": 2 * each / elapsed}


def embedded(server: str, busy: bool = False) -> Figures:
    """A view that enqueues nothing. When busy, the server's 100 coroutines get through 1,000 jobs a second."""
    Order.objects.create()
    with web.serving(server) as port:
        if busy:
            enqueue_many(features.nap, [(0.1,)] * 4000)
            wait_until(lambda: control.counts(cap=1)["succeeded"], "the embedded worker")
        return spread(web.visit(port, ["/plain"], 2)[0])
