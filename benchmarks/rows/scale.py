"""Cost must not grow with the queue."""

from ..plan import Case, Row, Target
from ..systems import OURS

SMALL = 1000


def rows(large: int) -> list[Row]:
    return [_row(state, large) for state in ("ready", "future", "held", "finished")]


def _row(state: str, large: int) -> Row:
    few, many = (Case(OURS, {"state": state, "rows": rows}, variant=f"{rows:,} {state}") for rows in (SMALL, large))
    flat = ("enqueue ms", "claim and run ms", "get_result ms")
    return Row(
        f"scale-{state}",
        f"Costs in a queue of {SMALL:,} and of {large:,} {state} jobs",
        "scale:costs",
        (few, many),
        (
            *(Target(many.label, metric, (few.label,), at_most=1.5) for metric in flat),
            Target(many.label, "slowest page ms", at_most=100),
        ),
        runs=1,
        admin=True,
        tall=True,
    )
