"""Recovering the jobs of dead workers, and taking over their scheduled runs."""

import time
from collections.abc import Collection

from ..core import outcomes
from ..core.jobs import ClaimedJob, Ending, Outcome, State
from ..store.base import Store, WorkerSession
from ..store.queries import browse, claims
from ..store.queries.jobs import read_attempts, read_payloads
from .failures import log_cut_off
from .subprocesses import kill_left_behind
from .unstored import store_outcomes

_RECHECK_INTERVAL = 0.05


def recover(store: Store, own: WorkerSession | None = None) -> list[Outcome]:
    """Requeue or fail the running jobs of every dead session. `own` is the caller's session.

    Returns the outcomes for which `task_finished` is due. Recovery itself runs no task's code.
    """
    return [
        outcome
        for number, session in claims.running_sessions(store)
        if not (own and session == own.id)
        for outcome in recover_session(store, number, session)
    ]


def recover_predecessors(store: Store, own: WorkerSession) -> list[Outcome]:
    """Like `recover`, for the earlier sessions of the number that the caller has just taken."""
    return [
        outcome
        for number, session in claims.running_sessions(store)
        if number == own.number
        # The only lock of a 0.1.0 session is that of its number, which the caller now holds.
        for outcome in recover_session(store, number, session, is_dead=session == number)
    ]


def recover_session(
    store: Store, number: int, session: int, *, is_dead: bool = False, default_ending: Ending | None = None
) -> list[Outcome]:
    """Like `recover`, for one session of worker `number`. It does nothing if that session is alive.

    `default_ending` applies to jobs with no recorded exit reason. Without either, a job counts as lost.
    """
    # Read the jobs before checking the session. On PostgreSQL, a disconnected session that has no
    # jobs does not count as alive, but it may connect again and claim some.
    running = claims.running_jobs(store, session)
    if not running or (not is_dead and store.is_session_alive(number, session)):
        return []
    kill_left_behind(store, session)
    attempts = read_attempts(store, [job.seq for job, _, _ in running])
    alone = len(running) == 1
    decided = [
        _decide(job._replace(earlier=attempts.get(job.seq, ())), exit_reason or default_ending, seconds, alone)
        for job, seconds, exit_reason in running
    ]
    # Read the arguments first, because a job may be pruned as soon as it has ended.
    payloads = read_payloads(store, [each.job.seq for each in decided if each.state is not State.SCHEDULED])
    ended = []
    for outcome in store_outcomes(store, decided):
        if payload := payloads.get(outcome.job.seq):
            outcome = outcome._replace(job=outcome.job._replace(payload=payload))
        log_cut_off(outcome)
        if payload and outcome.ending is not Ending.FAILED:
            ended.append(outcome)
    return ended


def _decide(job: ClaimedJob, ending: Ending | None, seconds: float, alone: bool) -> Outcome:
    try:
        return outcomes.cut_off(job, ending, seconds) if ending else outcomes.worker_died(job, seconds, alone=alone)
    except Exception as error:  # The row is unreadable, which must not keep the other jobs running.
        return outcomes.beyond_retry(job, error, seconds)


class Failover:
    """Which routes a worker claims: its own, and those of the schedule homes that are down."""

    def __init__(self, store: Store, number: int, homes: Collection[int] | None) -> None:
        """`homes` is None for a worker that takes no schedules."""
        self._store = store
        self._number = number
        self._homes = homes
        self._down: frozenset[int] = frozenset()
        self._checked_at = 0.0

    def routes(self) -> tuple[int, ...]:
        """The routes to claim from. See `Lane.route`."""
        if self._down and time.monotonic() - self._checked_at > _RECHECK_INTERVAL:
            # Check often, so that a home gets its runs back as soon as it returns.
            self._update(self._down)
        return (self._number, -self._number, *(-number for number in self._down))

    def find_down_homes(self, starting: Collection[int] = ()) -> bool:
        """Check every home that is not in `starting`. Returns whether any has newly gone down."""
        if self._homes is None:
            return False
        before = self._down
        # A waiting run may name a home that an earlier configuration had.
        named = {-lane.route for lane in browse.ready_lanes(self._store) if lane.route < 0}
        self._update({*self._homes, *named} - {self._number, *starting})
        return not self._down <= before

    def _update(self, candidates: Collection[int]) -> None:
        self._down = frozenset(number for number in candidates if not self._store.is_alive(number))
        self._checked_at = time.monotonic()
