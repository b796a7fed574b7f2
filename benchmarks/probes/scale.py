"""Costs at a given size of queue."""

import random
from datetime import timedelta

from django_async_background import control, enqueue_many

from ..plan import Figures
from ..project import features
from . import operating, workers
from .timing import sized
from .workers import adapter

BATCH = 10_000
CLAIMS = 5_000
TOMORROW = timedelta(days=1)
_FILLERS = {
    "ready": adapter.noop,
    "future": adapter.noop.using(run_after=TOMORROW),
    "held": features.daily,
    "finished": adapter.anoop,
}


def costs(state: str, rows: int) -> Figures:
    # Syncs are slower while the WAL still grows, which would flatter the large queue. These grow it.
    control.delete(*enqueue_many(features.echo, [("x" * 1_000_000,)] * 16))
    task, ids = _FILLERS[state], _fill(state, sized(rows))
    pages = operating.pages(ids[0])
    calls = {"get_result": lambda: task.get_result(random.choice(ids)), "enqueue": adapter.noop.enqueue}
    return operating.median_milliseconds(calls, 300) | {"claim and run ms": _claim_milliseconds()} | pages


def _fill(state: str, rows: int) -> list[str]:
    """Returns ids from all over the queue, so that looking them up is not served by a few cached pages."""
    ids = []
    for done in range(0, rows, BATCH):
        ids += [result.id for result in enqueue_many(_FILLERS[state], [()] * min(BATCH, rows - done))[::10]]
    if state == "finished":
        workers.drain_seconds(rows)
    return ids


def _claim_milliseconds() -> float:
    """For each of some urgent jobs. The stamp is next in line, and marks their end."""
    enqueue_many(adapter.noop.using(priority=2), [()] * sized(CLAIMS))
    adapter.stamp.using(priority=1).enqueue()
    with workers.released() as (processes, start):
        return (workers.next_stamp(processes) - start) / sized(CLAIMS) * 1000
