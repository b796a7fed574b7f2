"""The jobs that a schedule has made."""

import logging
from collections.abc import Iterable

from ..core.jobs import WAITING, Job
from ..core.lanes import ANY_WORKER
from ..core.text import storable
from ..store.base import Store
from ..store.queries import schedules as stored
from ..store.queries.jobs import jobs_by_id
from ..store.selection import get_store
from .workers import live_workers, takers

logger = logging.getLogger("django_async_background.scheduler")

# A stranded run stops the ticks, so only runs on request can be newer.
_RUNS_SEARCHED = 100


def schedule_runs(name: str, limit: int = 50, before: str | None = None) -> list[Job]:
    """The schedule's latest jobs, newest first. For older jobs, give the last id as `before`."""
    if limit < 1:
        raise ValueError(f"limit must be 1 or more, not {limit}.")
    return stored.runs(get_store(), storable(name), limit, before and storable(before))


def last_runs(job_ids: Iterable[str | None]) -> dict[str, Job]:
    """Of the `last_job` of some schedules, those that have not been pruned or deleted, by id."""
    return jobs_by_id(get_store(), list(filter(None, job_ids)))


def move_stranded_runs(store: Store, name: str, route: int) -> None:
    """Give the schedule's present route to its runs that wait for a worker that is not running.

    Such a run was made before the pin changed, and would make the schedule skip every tick.
    """
    runs = stored.runs(store, name, _RUNS_SEARCHED)
    elsewhere = [job for job in runs if job.state in WAITING and job.lane.route not in (route, ANY_WORKER)]
    live = live_workers() if elsewhere else []
    for job in elsewhere:
        if not takers(job.lane, live) and stored.move_run(store, job.id, job.lane._replace(route=route)):
            logger.info("Job %s of schedule %r no longer waits for worker %d.", job.id, name, abs(job.lane.route))
