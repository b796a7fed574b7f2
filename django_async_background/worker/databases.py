"""A worker's own work in the project's databases. Each alias has a thread, so trouble with one delays nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from queue import SimpleQueue

from django.db import connections

from ..compat.connections import reset_connections
from ..exceptions import QueueError

logger = logging.getLogger(__name__)

SILENCE_LIMIT = 10.0  # seconds without an answer before an alias counts as being in trouble

# It yields whenever the database has answered, which shows that long work is not stuck.
Work = Callable[[], Iterable[object]]


class DatabaseThread:
    """Runs one piece of work at a time for an alias, and knows whether that is going well."""

    def __init__(self, alias: str) -> None:
        self._requests: SimpleQueue[Work | None] = SimpleQueue()
        self._idle = threading.Event()
        self._idle.set()
        self._answered_at = 0.0
        self._error: str | None = None
        threading.Thread(target=self._serve, name=f"background-database-{alias}", daemon=True).start()

    @property
    def trouble(self) -> str | None:
        """What is wrong with the alias, if anything."""
        if not self._idle.is_set() and time.monotonic() - self._answered_at > SILENCE_LIMIT:
            return "it does not answer"
        return self._error

    def start(self, work: Work) -> None:
        """Do nothing if the previous work is still running."""
        if self._idle.is_set():
            self._answered_at = time.monotonic()
            self._idle.clear()
            self._requests.put(work)

    def close(self) -> None:
        """End the thread once its work has ended."""
        self._requests.put(None)

    def wait(self, timeout: float) -> None:
        """Wait for the current work to end."""
        self._idle.wait(timeout)

    def _serve(self) -> None:
        while work := self._requests.get():
            try:
                for _ in work():
                    self._answered_at = time.monotonic()
                self._error = None
            except QueueError as error:
                logger.debug("%s", error)  # The consumer already reports a queue that cannot be reached.
            except Exception as error:
                self._error = " ".join(f"{type(error).__name__}: {error}".split())[:300].rstrip(".")
            reset_connections()
            self._idle.set()
        connections.close_all()
