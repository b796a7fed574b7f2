"""A running job's reports of its progress."""

import math

from ..core.current_job import check_cancelled, current_run
from ..core.jobs import Progress
from ..core.text import storable
from ..masking import masker_for
from ..masking.received import hide_received

MAX_MESSAGE = 1000
_MAX_MASKED = 10_000


def progress(done: float, total: float | None = None, message: str = "") -> None:
    """Report the running job's progress. This never blocks, and does nothing outside a job.

    Raises JobCancelled if the job must stop.
    """
    if run := current_run.get():
        check_cancelled()
        whole = None if total is None else _amount(total)
        if len(text := str(message)) > MAX_MESSAGE:
            # A secret that has been cut in two would no longer be recognised.
            text = masker_for(run.job).known(text[:_MAX_MASKED])
        else:
            # The worker masks the arguments' secrets later. It cannot see what a job in a child has received.
            text = hide_received(run, text)
        run.progress = Progress(_amount(done), whole, storable(text[:MAX_MESSAGE]))
        run.on_progress(run)


def _amount(value: float) -> float:
    """The value as a plain int or float, which the worker can store without running other code."""
    try:
        # `ldexp` converts any number to a float. Unlike `float`, it refuses text.
        amount = int(value) if isinstance(value, int) else math.ldexp(value, 0)
        if math.isfinite(amount):
            return amount
    except OverflowError:
        amount = math.inf
    raise ValueError(f"Progress must be a finite number, not {amount}.")
