"""Jobs and outcomes as JSON, so that one statement can write or read any number of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..compat.json_encoder import compact_encoder
from ..core.jobs import ClaimedJob, Ending, NewJob, Outcome, State
from ..core.outcomes import summary
from ..masking import masker_for
from .base import Store, Tick
from .queries import stats
from .queries.jobs import read_attempts, read_payloads

to_json = compact_encoder()

# What a store reads back for each job that it has claimed, from `jobs_with_payload`. Rows sort in start order.
# Large arguments are read afterwards, a few at a time, because a database limits the size of one answer.
CLAIMED_COLUMNS = """rank, due, seq, id, task, lane, spec,
    CASE WHEN octet_length(arguments) <= 100000 THEN arguments END,
    enqueued, run_after, failures, losses, deferred, streak_start, attempts"""


class Report(NamedTuple):
    """A batch of outcomes. A part with nothing in it is None."""

    stats: str | None
    successes: str | None  # [seq, claim, seconds, result] each: the common case, kept small
    others: str | None


def new_job_row(job: NewJob) -> tuple[Any, ...]:
    return (*job[:7], _constraints_json(job)) if job.constraints else job


def jobs_json(jobs: Sequence[NewJob]) -> str:
    return to_json([new_job_row(job) for job in jobs])


def ticks_json(ticks: Sequence[Tick]) -> str:
    return to_json([(*tick[:3], tick.job and new_job_row(tick.job)) for tick in ticks])


def handler_row(job: NewJob, metadata: str) -> str:
    """An `on_failure` job, without what the store adds later: its id, its time, and its one argument."""
    return to_json([job.task, job.lane, job.priority, job.spec, metadata, _constraints_json(job)])


def _constraints_json(job: NewJob) -> str | None:
    if job.constraints is None:
        return None
    return to_json({name: value for name, value in job.constraints._asdict().items() if value is not None})


def report(outcomes: Sequence[Outcome]) -> Report:
    if not outcomes:
        return Report(None, None, None)
    successes, others = [], []
    for outcome in outcomes:
        if outcome.state is State.SUCCEEDED and outcome.progress is None:
            successes.append((outcome.job.seq, outcome.job.claim, outcome.seconds, outcome.result))
        else:
            others.append(_in_full(outcome))
    counted = stats.count(outcomes)
    return Report(
        to_json(counted) if counted else None,
        to_json(successes) if successes else None,
        to_json(others) if others else None,
    )


def _in_full(outcome: Outcome) -> dict[str, Any]:
    job, ending, progress, error = outcome.job, outcome.ending, outcome.progress, None
    # Lists show and search these two texts without the job's arguments, so they are stored masked.
    if outcome.exception:
        error = summary(outcome.exception, outcome.traceback or "", masker_for(job).text)
    if progress and progress.message:
        progress = progress._replace(message=masker_for(job).known(progress.message))
    return {
        "seq": job.seq,
        "claim": job.claim,
        "state": outcome.state,
        "ending": ending,
        "recorded": ending not in (None, Ending.SUCCEEDED, Ending.SUSPENDED),
        "seconds": outcome.seconds,
        "delay": outcome.delay,
        "lane": outcome.lane,
        "failures": job.failures + (ending in (Ending.FAILED, Ending.TIMED_OUT)),
        # None keeps the stored count, which a saved step may have reset.
        "losses": job.losses + 1 if ending is Ending.LOST and outcome.blamed else None,
        "waits_for": outcome.waits_for,
        "deferred": _deferred(outcome),
        "progress": progress and to_json(progress),
        "exception": outcome.exception,
        "error": error,
        "result": outcome.result,
        "traceback": outcome.traceback,
    }


def _deferred(outcome: Outcome) -> float:
    if outcome.ending:
        return 0
    # An error without an attempt means that the worker did not have the code for the job.
    return outcome.job.deferred + ((outcome.delay or 0) if outcome.exception else 0)


def claimed_jobs(store: Store, rows: list[list[Any]], claim: int, started: float, worker: int) -> list[ClaimedJob]:
    """The jobs in the order in which they should start."""
    rows.sort()
    tried = [row[2] for row in rows if row[14]]
    earlier = read_attempts(store, tried) if tried else {}
    large = [row[2] for row in rows if row[7] is None]
    payloads = read_payloads(store, large) if large else {}
    make = tuple.__new__  # This skips the named tuple's own constructor, which is slow.
    return [
        make(
            ClaimedJob,
            (seq, claim, id, task, lane, -rank, spec, payload or payloads.get(seq, ""), enqueued, run_after, due,
             started, worker, failures, losses, deferred, streak_start,
             earlier[seq] if attempts and seq in earlier else ()),
        )
        for (rank, due, seq, id, task, lane, spec, payload, enqueued, run_after, failures, losses, deferred,
             streak_start, attempts) in rows
    ]  # fmt: skip
