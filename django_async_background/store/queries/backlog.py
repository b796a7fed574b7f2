"""What is due and has not started, lane by lane, at a cost that does not grow with the queue."""

from typing import NamedTuple

from ...core.jobs import State
from ...core.lanes import Lane
from ..base import Store
from .jobs import count_jobs

_SAMPLE = 500  # jobs looked at where no index answers the question
_EXPIRED_SAMPLE = 10_000

# An expired job never starts, but it keeps its state until a worker cancels it.
_UNEXPIRED = "(expires IS NULL OR expires > :now)"
_HEAD = "FROM jobs WHERE state = 'ready' AND lane = steps.lane AND rank = steps.rank ORDER BY due"
_IN_STATE = {State.READY: "state = 'ready'", State.HELD: "'' || state = 'held'"}  # as their indexes have it

# The index of ready jobs is in order of priority first, so the oldest job is the first of some priority.
_READY = f"""
    WITH RECURSIVE steps (lane, rank) AS (
        SELECT lane, (SELECT min(rank) FROM jobs WHERE state = 'ready' AND jobs.lane = ready_lanes.lane)
        FROM ready_lanes
        UNION ALL
        SELECT lane, (SELECT min(rank) FROM jobs WHERE state = 'ready' AND lane = steps.lane AND rank > steps.rank)
        FROM steps WHERE rank IS NOT NULL
    )
    SELECT
        lane,
        :now - min(coalesce(
            (SELECT due FROM (SELECT due, expires {_HEAD} LIMIT {_SAMPLE}) AS head WHERE {_UNEXPIRED} LIMIT 1),
            (SELECT due {_HEAD} LIMIT 1 OFFSET {_SAMPLE})
        )),
        :now - min((
            SELECT due FROM (SELECT due, gate, expires {_HEAD} LIMIT {_SAMPLE}) AS head
            WHERE gate IS NULL AND {_UNEXPIRED} LIMIT 1
        ))
    FROM steps WHERE rank IS NOT NULL GROUP BY lane
"""
# Scheduled jobs that are due. They become ready only when a worker promotes them.
_OVERDUE = f"""
    SELECT lane, :now - min(due), :now - min(CASE WHEN gate IS NULL THEN due END) FROM (
        SELECT lane, due, gate, expires FROM jobs WHERE state = 'scheduled' AND at <= :now ORDER BY at LIMIT {_SAMPLE}
    ) AS overdue WHERE {_UNEXPIRED} GROUP BY lane
"""
_HELD = f"""
    WITH RECURSIVE walk (lane) AS (
        SELECT min(lane) FROM jobs WHERE {_IN_STATE[State.HELD]}
        UNION ALL
        SELECT (SELECT min(lane) FROM jobs WHERE {_IN_STATE[State.HELD]} AND lane > walk.lane)
        FROM walk WHERE lane IS NOT NULL
    )
    SELECT lane, :now - (SELECT min(due) FROM jobs WHERE {_IN_STATE[State.HELD]} AND lane = walk.lane)
    FROM walk WHERE lane IS NOT NULL
"""


class Backlog(NamedTuple):
    lane: Lane
    wait: float  # seconds since its oldest job came due
    unlimited_wait: float  # the same among jobs without limits; the others may have been held until just now


def backlogs(store: Store) -> list[Backlog]:
    """A lane can come twice: for its ready jobs, and for scheduled ones whose time has come."""
    rows = store.read(_READY) + store.read(_OVERDUE)
    return [
        Backlog(Lane.decode(lane), max(0, wait), max(0, unlimited or 0))
        for lane, wait, unlimited in rows
        if wait is not None
    ]


def held_waits(store: Store) -> dict[Lane, float]:
    """For each lane with jobs that wait for room under a limit, the seconds since the oldest came due."""
    return {Lane.decode(lane): max(0, wait) for lane, wait in store.read(_HELD)}


def count(store: Store, state: State, lane: Lane, cap: int | None) -> int:
    """How many jobs of this lane are READY, or HELD. Expired jobs are included."""
    return count_jobs(store, f"{_IN_STATE[state]} AND lane = :lane", cap, {"lane": lane.encode()})


def expired(store: Store) -> dict[tuple[State, Lane], int]:
    """How many waiting jobs have expired and are not yet cancelled, by state and lane."""
    rows = store.read(
        f"""SELECT state, lane, count(*) FROM (
                SELECT state, lane FROM jobs WHERE expires <= :now AND finished IS NULL
                ORDER BY expires LIMIT {_EXPIRED_SAMPLE}
            ) AS expired WHERE state <> 'running' GROUP BY state, lane"""
    )
    return {(State(state), Lane.decode(lane)): jobs for state, lane, jobs in rows}


def recent_lanes(store: Store, state: State) -> list[Lane]:
    """The lanes of the latest jobs in this state, which must not be READY or PENDING."""
    latest = f"SELECT lane FROM jobs WHERE state = '{State(state)}' ORDER BY at DESC LIMIT {_SAMPLE}"
    return [Lane.decode(lane) for (lane,) in store.read(f"SELECT DISTINCT lane FROM ({latest}) AS latest")]
