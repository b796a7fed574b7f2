"""A lock for short sections that many threads pass through."""

import threading
import time


class ShortLock:
    """A thread takes this lock only while it has the GIL.

    A thread that waits for a plain lock gets the lock first, and holds it while it waits for the
    GIL. The next thread must then wait too, so a line of threads that has formed does not clear.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            time.sleep(0.0001)

    def __exit__(self, *_: object) -> None:
        self._lock.release()
