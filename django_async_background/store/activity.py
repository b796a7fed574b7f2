"""Reading the tallies, and counting what runs now."""

from typing import Any, Literal, NamedTuple

from .base import Store
from .tallies import ALL_TIME

Grouping = tuple[Literal["worker", "task"], ...]

# PostgreSQL's sum of integers is a decimal.
_SUMS = "CAST(sum(count) AS BIGINT), sum(seconds), sum(waited)"


class Tally(NamedTuple):
    ending: str  # an Ending, or SKIPPED
    bucket: int
    attempts: int
    seconds: float
    waited: float


def totals(store: Store, by: Grouping) -> list[tuple[tuple[Any, ...], Tally]]:
    key = f"{', '.join(by)}, ending, bucket"
    rows = store.read(f"SELECT {key}, {_SUMS} FROM tallies WHERE minute = {ALL_TIME} GROUP BY {key}")
    return [(row[: len(by)], Tally(*row[len(by) :])) for row in rows]


def steps_since(store: Store, minute: int, step: int) -> list[tuple[int, Tally]]:
    """Tallies for each `step` minutes, numbered from zero at `minute`."""
    rows = store.read(
        f"""SELECT (minute - {int(minute)}) / {int(step)}, ending, 0, {_SUMS} FROM tallies
            WHERE minute >= {int(minute)} GROUP BY 1, 2"""
    )
    return [(index, Tally(*rest)) for index, *rest in rows]


def active(store: Store, by: Grouping) -> dict[tuple[Any, ...], int]:
    key = ", ".join(by)
    return {
        row[:-1]: row[-1]
        for row in store.read(f"SELECT {key}, count(*) FROM jobs WHERE state = 'running' GROUP BY {key}")
    }


def slots_in_use(store: Store) -> dict[tuple[int, bool], int]:
    """By worker, and by whether the slots are coroutines."""
    rows = store.read("SELECT worker, substr(lane, 1, 1), count(*) FROM jobs WHERE state = 'running' GROUP BY 1, 2")
    return {(worker, kind == "a"): count for worker, kind, count in rows}
