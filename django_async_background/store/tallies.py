"""Counts of attempts. They are written with the outcomes that they count, and outlast the jobs.

A row with minute 0 counts for all time, by worker, task, ending and duration bucket. Any other row counts one minute
since the epoch, by worker and ending, and is kept for `MINUTES_KEPT`.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from ..jobs import Outcome

ALL_TIME = 0
MINUTES_KEPT = 25 * 60
SKIPPED = "skipped"  # stands for an ending in the rows that count skipped ticks
BUCKETS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600)  # upper bounds in seconds; one more bucket has none


def count(outcomes: Sequence[Outcome]) -> list[list[Any]]:
    """Rows of [seq, claim, minute, worker, task, ending, bucket, count, seconds, waited].

    A row is added only while its first job still has that claim, so an exchange that is repeated counts once.
    """
    rows: dict[tuple[Any, ...], list[Any]] = {}
    for outcome in outcomes:
        if outcome.ending:
            job, seconds = outcome.job, outcome.seconds
            key = (
                int(job.started + seconds) // 60,
                job.worker,
                job.task,
                outcome.ending,
                bisect_left(BUCKETS, seconds),
            )
            if (row := rows.get(key)) is None:
                row = rows[key] = [job.seq, job.claim, *key, 0, 0.0, 0.0]
            row[7] += 1
            row[8] += seconds
            row[9] += job.started - job.due
    counted = []
    for seq, claim, minute, worker, task, ending, bucket, *amounts in rows.values():
        counted.append([seq, claim, ALL_TIME, worker, task, ending, bucket, *amounts])
        counted.append([seq, claim, minute, worker, "", ending, 0, *amounts])
    return counted
