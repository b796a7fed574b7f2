"""An operator's actions on jobs. Each takes a batch of ids, and returns how many it changed."""

from collections.abc import Sequence
from typing import Any

from ...core.jobs import FINISHED, WAITING, State
from ..base import Store
from . import pending
from .deletion import delete_jobs
from .sql import give_way, literals, placeholders

RETRYABLE = (State.FAILED, State.CANCELLED)
POSTPONED = (State.BLOCKED, State.SCHEDULED)
CANCELLABLE = (*WAITING, State.RUNNING)
DELETABLE = (*WAITING, *FINISHED)

# A job that is already due would move to the end of the list, so a pass over the list would never end.
# A job that is blocked in a step has no time to bring forward, and would only wait again.
_IS_POSTPONED = "CASE state WHEN 'blocked' THEN waits_for IS NULL ELSE due > :now END"
_STEPS_AT_A_TIME = 1000


def can_change(action: str, states: Sequence[State], *, even_unknown: bool) -> str:
    """The condition for the jobs in these states on which the action would have an effect."""
    conditions = {
        "retry": "true" if even_unknown else f"NOT {pending.IS_COMMIT_UNKNOWN}",
        "run_now": _IS_POSTPONED,
        "cancel": "cancelling = 0",
    }
    return f"{_in_states(states)} AND {conditions.get(action, 'true')}"


def retry(store: Store, ids: Sequence[str], states: Sequence[State] = RETRYABLE, *, keep_time: bool = False) -> int:
    """A dependent goes back to waiting for its parents, so that retrying both keeps their order.

    A job that failed with CommitUnknown is left alone, since it may belong to a transaction that rolled back.
    """
    due = "CASE WHEN due > :now THEN due ELSE :now END" if keep_time else ":now"
    return _change(
        store,
        f"""UPDATE jobs SET due = {due}, started = NULL, finished = NULL, failures = 0, losses = 0, deferred = 0,
               exception = NULL, error = NULL, cancel_requested = NULL,
               expires = NULL, expires_after = NULL, waits_for = NULL, streak_start = attempts,
               state = CASE WHEN EXISTS (SELECT 1 FROM edges WHERE child = seq AND awaited = 0)
                   THEN 'blocked' ELSE 'scheduled' END""",
        states,
        ids,
        f" AND NOT {pending.IS_COMMIT_UNKNOWN}",
    )


def retry_even_unknown(
    store: Store, ids: Sequence[str], states: Sequence[State] = RETRYABLE, *, keep_time: bool = False
) -> int:
    return retry(store, ids, states, keep_time=keep_time) + pending.retry_unknown(store, ids)


def ignore_failed_parents(store: Store, ids: Sequence[str]) -> int:
    """Let these jobs start once they are retried, however their parents have ended."""
    return _change(store, "UPDATE jobs SET regardless = 1", RETRYABLE, ids)


def forget_steps(store: Store, ids: Sequence[str], states: Sequence[State] = RETRYABLE) -> None:
    """Make these jobs start from the top once they are retried. Messages that they have not received stay."""
    if not ids:
        return
    where, params = _selection(states, ids)
    jobs = f"SELECT seq FROM jobs WHERE {where}"
    some_steps = f"SELECT job, key FROM steps WHERE job IN ({jobs}) LIMIT {_STEPS_AT_A_TIME}"
    while store.write(f"DELETE FROM steps WHERE (job, key) IN ({some_steps})", params) == _STEPS_AT_A_TIME:
        give_way()
    store.write(f"DELETE FROM edges WHERE child IN ({jobs}) AND awaited = 1", params)


def run_now(store: Store, ids: Sequence[str], states: Sequence[State] = POSTPONED) -> int:
    """A job that waits in a step comes to the end of its sleep or its timeout."""
    if not ids:
        return 0
    where, params = _selection(states, ids)
    in_a_step = f"SELECT seq FROM jobs WHERE {where} AND {_IS_POSTPONED} AND waits_for IS NOT NULL"
    store.write(
        f"UPDATE steps SET until = :now WHERE until > :now AND finished IS NULL AND job IN ({in_a_step})", params
    )
    # Without its key a debounced job cannot be put off again.
    statement = "UPDATE jobs SET state = 'scheduled', due = :now, fold_key = NULL"
    return _change(store, statement, states, ids, f" AND {_IS_POSTPONED}")


def cancel(store: Store, ids: Sequence[str], states: Sequence[State] = CANCELLABLE) -> int:
    """A running job is only marked: its worker ends it. `linked` makes routines/endings.sql announce the ending."""
    return _change(
        store,
        """UPDATE jobs SET linked = 1, fold_key = NULL, cancel_requested = coalesce(cancel_requested, :now),
               cancelling = CASE state WHEN 'running' THEN 1 ELSE 0 END,
               finished = CASE state WHEN 'running' THEN NULL ELSE :now END,
               state = CASE state WHEN 'running' THEN state ELSE 'cancelled' END""",
        states,
        ids,
    )


def count_asked_to_stop(store: Store, ids: Sequence[str]) -> int:
    """How many of these jobs were running when they were cancelled."""
    marks, params = placeholders(ids)
    query = f"SELECT count(*) FROM jobs WHERE id IN ({marks}) AND cancel_requested IS NOT NULL AND started IS NOT NULL"
    return int(store.read(query, params)[0][0]) if ids else 0


def delete(store: Store, ids: Sequence[str], states: Sequence[State] = DELETABLE) -> int:
    return sum(delete_jobs(store, *_selection(states, ids), durable=True)) if ids else 0


def _change(store: Store, statement: str, states: Sequence[State], ids: Sequence[str], condition: str = "") -> int:
    where, params = _selection(states, ids)
    return store.write(f"{statement} WHERE {where}{condition}", params, durable=True) if ids else 0


def _selection(states: Sequence[State], ids: Sequence[str]) -> tuple[str, dict[str, Any]]:
    marks, params = placeholders(ids)
    return f"id IN ({marks}) AND {_in_states(states)}", params


def _in_states(states: Sequence[State]) -> str:
    # The concatenation makes the planner use the index of ids.
    return f"state || '' IN ({literals(states)})" if states else "false"
