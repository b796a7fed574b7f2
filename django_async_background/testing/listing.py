"""Listing the jobs that a test has enqueued."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .. import control
from ..client import in_tests
from ..client.results import earliest_start
from ..core.jobs import WAITING, Job
from ..core.payload import decode_value
from ..core.spec import Spec
from ..store.queries import browse
from ..store.queries.jobs import get_stored_job
from ..store.selection import get_store


@dataclass(frozen=True, slots=True, kw_only=True)
class Enqueued:
    """A waiting job, as `enqueued` returns it."""

    id: str
    task: str  # its dotted path, or its name in the registry
    args: list[Any]
    kwargs: dict[str, Any]
    queue_name: str
    priority: int
    run_after: datetime | None
    options: dict[str, Any]  # the other task options, where they differ from the defaults


def enqueued(task: Any = None) -> list[Enqueued]:
    """Return the waiting jobs, oldest first: all of them, or only those of `task`."""
    store = get_store()
    in_tests.release_for_test(store)
    found = []
    for listed in sorted(_waiting(task), key=lambda job: job.enqueued):
        job = get_stored_job(store, listed.id)
        assert job and job.payload
        args, kwargs = decode_value(job.payload)
        found.append(
            Enqueued(
                id=job.id,
                task=job.task,
                args=args,
                kwargs=kwargs,
                queue_name=job.lane.queue,
                priority=job.priority,
                run_after=earliest_start(job.run_after),
                options=dict(Spec.decode(job.spec).options),
            )
        )
    return found


def _waiting(task: Any) -> Iterator[Job]:
    cursor = None
    while True:
        jobs, cursor = control.jobs(state=WAITING, task=task, limit=browse.SCAN_LIMIT, cursor=cursor)
        yield from jobs
        if cursor is None:
            return
