"""Sends jobs through one worker, and fails if its memory, descriptors or threads grow."""

import argparse
import sys
import time

import psutil

from django_async_background.core.jobs import State
from django_async_background.store.queries import browse, stats
from tests.chaos.site import site
from tests.harness import wait_until

ROUNDS = 10
# Threads and connections are made on demand, up to a bound, so a later round can still add a few.
ALLOWED_GROWTH = {"memory, MB": 10, "descriptors": 6, "threads": 2}
PRODUCER = """
from django_async_background import enqueue_many
from tests.chaos.jobs import anothing, nothing
for batch in range({batches}):
    enqueue_many([nothing, anothing][batch % 2], [()] * 1000)
"""


def soak(jobs):
    """Returns the measures that grew in the second half. In the first, pruning begins and fills SQLite's caches."""
    batches, samples = max(1, jobs // ROUNDS // 1000), []
    with site("sqlite", KEEP_SUCCEEDED=1, POLL=1) as (project, store):
        worker, began = psutil.Process(project.start().worker_pid()), time.monotonic()
        print(*[f"{title:>12}" for title in ("jobs", "seconds", *ALLOWED_GROWTH)])
        for _ in range(ROUNDS):
            assert project.python(PRODUCER.format(batches=batches)).wait() == 0
            wait_until(lambda: not any(browse.count(store, state, 1) for state in (State.READY, State.RUNNING)), 300)
            done = sum(tally.attempts for _, tally in stats.totals(store, ("task",)) if tally.ending == "succeeded")
            samples.append((worker.memory_info().rss / 2**20, worker.num_fds(), worker.num_threads()))
            print(*[f"{value:>12,.0f}" for value in (done, time.monotonic() - began, *samples[-1])], flush=True)
        assert done == batches * 1000 * ROUNDS
    growth = zip(ALLOWED_GROWTH.items(), samples[ROUNDS // 2 - 1], samples[-1], strict=True)
    return [name for (name, allowed), early, last in growth if last - early > allowed]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    if grown := soak(parser.parse_args().jobs):
        sys.exit(f"These grew: {'; '.join(grown)}")
