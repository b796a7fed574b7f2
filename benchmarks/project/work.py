"""What jobs do, the same under every system."""

import fcntl
import os
import time
from functools import cache

from django.conf import settings

GATE = settings.FOLDER / "gate"
ARRIVALS = settings.FOLDER / "arrivals"
STAMPS = settings.FOLDER / "stamps"


@cache
def noop() -> int:
    """A process's first calls wait while the gate is shut, which keeps start-up off the clock. Later ones do nothing.

    It returns a value because some systems store no result for None.
    """
    ARRIVALS.mkdir(exist_ok=True)
    (ARRIVALS / str(os.getpid())).touch()
    with GATE.open("a") as gate:
        fcntl.flock(gate, fcntl.LOCK_SH)
    return 1


def stamp() -> int:
    """Tell the trial when this job started."""
    now = time.monotonic()
    STAMPS.write_text(f"{now}\n")
    return 1


def spin(seconds: float) -> int:
    """Use this much CPU time, holding the GIL as Python code does."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))
    return 1
