"""Claiming chosen jobs one at a time, for `testing`. A worker's claim cannot choose its jobs."""

import json
import os
import threading
import time
from contextlib import closing

from ...core.jobs import ClaimedJob, Outcome
from ...core.lanes import MAX_WORKER_NUMBER, Lane
from ..base import Capacity, WorkerInfo, WorkerSession
from ..job_choice import Choice
from ..lane_sql import expand
from ..queries import workers
from .store import SqliteStore

_CHOSEN = """(
    (:tasks IS NULL OR task IN (SELECT value FROM json_each(:tasks)))
    AND (seq > :after OR id IN (SELECT value FROM json_each(:ids)))
)"""
# A job can be ready before its time if an earlier run has skipped ahead.
_NEXT = expand(f"""
    SELECT seq, jobs.lane FROM ready_lanes AS open CROSS JOIN jobs ON jobs.lane = open.lane AND state = 'ready'
    WHERE {_CHOSEN} AND NOT lane_is_paused(open.lane)
        AND (NOT :due_only OR due <= max(:now, enqueued))
    ORDER BY rank, due, seq LIMIT 1
""")
# A job that waits for other jobs or a message, and is due only when that step times out.
_IS_HELD_BACK = "(NOT :timeouts AND state = 'scheduled' AND coalesce(waits_for ->> 'kind', '') IN ('receive', 'wait'))"
_WAITS_FOR_TIME = f"""
    SELECT 1 FROM jobs WHERE (state = 'scheduled' OR state = 'held') AND {_CHOSEN} AND NOT {_IS_HELD_BACK} LIMIT 1
"""
_TIME_TO_SKIP = f"""
    SELECT min(due) - :now FROM (
        SELECT * FROM (SELECT due FROM jobs WHERE state = 'scheduled' AND NOT {_IS_HELD_BACK} ORDER BY at LIMIT 1)
        UNION ALL SELECT min(check_at) FROM gates WHERE check_at IS NOT NULL
    )
"""
_PUT_OFF_TIMEOUTS = (
    f"UPDATE jobs SET due = due + :seconds WHERE state = 'scheduled' AND {_IS_HELD_BACK}",
    f"""UPDATE steps SET until = until + :seconds
        WHERE finished IS NULL AND kind <> 'sleep' AND job IN (SELECT seq FROM jobs WHERE {_IS_HELD_BACK})""",
)
_MOVE = "UPDATE jobs SET lane = :lane WHERE seq = :seq"

_claiming = threading.Lock()


class Stepper:
    """A worker's session that claims only chosen jobs, and skips over the time that they wait."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._clock = store.clock
        self._skipped = 0.0
        # A job may run other jobs, each time with a session of its own. Asking for a number in use would wait.
        free = (number for number in range(MAX_WORKER_NUMBER, 0, -1) if not store.is_alive(number))
        sessions = (store.open_session(_as_worker(number)) for number in free)
        self._session: WorkerSession = next(filter(None, sessions))

    def last_row(self) -> int:
        """A number that is below that of any job that is added from now on."""
        return int(self._store.read("SELECT coalesce(max(seq), 0) FROM jobs")[0][0])

    def claim(self, choice: Choice) -> ClaimedJob | None:
        """Claim the first of the chosen jobs that is ready."""
        with _claiming:
            self._promote()
            while rows := self._store.read(_NEXT, _params(choice)):
                if job := self._claim_row(*rows[0]):
                    return job
                if self._store.read(_NEXT, _params(choice)) == rows:
                    break
        return None

    def complete(self, outcome: Outcome) -> None:
        """Store the outcome of a claimed job."""
        self._session.complete_and_claim([outcome], Capacity(0, 0, ()))

    def skip_ahead(self, choice: Choice) -> bool:
        """Move the queue's clock to the next due time. Returns False if no chosen job waits for one."""
        params = _params(choice)
        [(wait,)] = self._store.read(_TIME_TO_SKIP, params)
        if choice.due_only or wait is None or not self._store.read(_WAITS_FOR_TIME, params):
            return False
        seconds = max(0, wait) + 0.001
        for statement in _PUT_OFF_TIMEOUTS:
            self._store.write(statement, {**params, "seconds": seconds})
        self._skipped += seconds
        self._store.clock = lambda: self._clock() + self._skipped
        return True

    def close(self) -> None:
        """End the session, and put the clock back. The session leaves no record, which would show as a dead worker."""
        if self._skipped:
            self._store.clock = self._clock
        with closing(self._session):
            workers.forget(self._store, self._session.number)

    def _promote(self) -> None:
        """Make every due job ready."""
        while True:
            self._store.complete()
            if self._session.complete_and_claim([], Capacity(0, 0, ())).next_due != 0:
                return

    def _claim_row(self, seq: int, lane: str) -> ClaimedJob | None:
        """Use the real claim, with its checks, on a lane that has only this job."""
        route = -self._session.number
        self._store.write(_MOVE, {"seq": seq, "lane": Lane("", False, route).encode()})
        try:
            claimed = self._session.complete_and_claim([], Capacity(1, 0, (route,))).jobs
        finally:
            self._store.write(_MOVE, {"seq": seq, "lane": lane})
        return claimed[0]._replace(lane=lane) if claimed else None


def _params(choice: Choice) -> dict[str, object]:
    tasks = None if choice.tasks is None else json.dumps(list(choice.tasks))
    return choice._asdict() | {"tasks": tasks, "ids": json.dumps(list(choice.ids))}


def _as_worker(number: int) -> WorkerInfo:
    return WorkerInfo(
        number=number,
        host="test",
        pid=os.getpid(),
        started=time.time(),
        queues=(),
        threads=1,
        coroutines=1,
        schedules=False,
    )
