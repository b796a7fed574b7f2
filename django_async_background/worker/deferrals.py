"""Jobs that go back to the queue because this worker does not have the code for them."""

import logging
import math
import time

from ..config.settings import get_settings
from ..core import outcomes
from ..core.dotted_paths import path_of
from ..core.jobs import Outcome
from ..exceptions import InvalidOption

logger = logging.getLogger(__name__)

# Each try costs a claim and a write. At this rate a backlog of any size leaves time for other jobs.
TRIES_PER_SECOND = 500
_MAX_REMEMBERED = 4096


class Deferrals:
    """Spreads out the next tries of a backlog, and logs each cause once."""

    def __init__(self) -> None:
        self._longest_wait = get_settings().unknown_task_wait
        self._next_try = 0.0
        self._logged: set[tuple[str, str, str]] = set()

    def spread(self, outcome: Outcome) -> Outcome:
        """The outcome of a job that did not start, with a longer delay if many jobs are waiting."""
        if outcome.delay is None:
            return outcome
        now = time.monotonic()
        self._next_try = max(self._next_try, now) + 1 / TRIES_PER_SECOND
        # Jobs that come back together share their writes, so round up to a tenth of a second.
        delay = max(outcome.delay, math.ceil(self._next_try * 10) / 10 - now)
        if outcome.exception:
            self._log(outcome, outcome.exception)
            delay = min(delay, self._longest_wait - outcome.job.deferred)
        return outcome._replace(delay=delay)

    def _log(self, outcome: Outcome, exception: str) -> None:
        cause = outcome.job.task, outcome.job.spec, exception
        if cause in self._logged:
            return
        if len(self._logged) >= _MAX_REMEMBERED:
            self._logged.clear()
        self._logged.add(cause)
        message = outcomes.summary(exception, outcome.traceback or "")
        if exception == path_of(InvalidOption):
            logger.warning("A job waits for a newer worker: %s", message)
        else:
            logger.warning(
                "A job waits for a worker that has its code: %s If the code is new, restart this worker.", message
            )
