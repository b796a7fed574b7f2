"""Getting the GIL back quickly while CPU-bound jobs compete for it."""

import sys
import threading
import time
from math import inf

_SHORT_INTERVAL = 0.00025
_TIME_TO_CLAIM = 0.01
_TIME_TO_START = 0.002
_changing = threading.Lock()  # Several workers can share a process.


class SwitchInterval:
    """Shortens Python's switch interval for as long as it takes to claim and start a job.

    A claim gives up the GIL about ten times, and by default waits 5 ms or more to get it back from
    a CPU-bound job. The interval must not stay short, because frequent switches slow such jobs down.
    """

    def __init__(self) -> None:
        self.restore_at = inf  # on the monotonic clock
        self._usual = self._short = 0.0

    def shorten(self) -> None:
        if _changing.acquire(blocking=False):
            self.restore_at = time.monotonic() + _TIME_TO_CLAIM
            # A job may have saved the short interval, and have set it again later.
            if sys.getswitchinterval() != self._short:
                self._usual = sys.getswitchinterval()
            sys.setswitchinterval(min(self._usual, _SHORT_INTERVAL))
            self._short = sys.getswitchinterval()

    def note_claim(self, has_jobs: bool) -> None:
        """Keep the interval short only for as long as the claimed jobs need to start."""
        if self.restore_at < inf:
            self.restore_at = min(self.restore_at, time.monotonic() + has_jobs * _TIME_TO_START)

    def restore(self) -> None:
        if self.restore_at < inf:
            self.restore_at = inf
            if sys.getswitchinterval() == self._short:  # Otherwise a job has chosen an interval meanwhile.
                sys.setswitchinterval(self._usual)
            _changing.release()
