"""A worker's periodic tasks. They write to the store only to fix or delete something."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import count

from ..compat.connections import reset_connections
from ..config.settings import get_settings
from ..store.base import Store, WorkerSession
from ..store.queries import pruning
from .endings import Endings
from .logs import logging_errors
from .pool_watch import PoolWatch
from .recovery import Failover, recover
from .settlement import Settlement
from .task_loader import TaskLoader

logger = logging.getLogger(__name__)

_POLLS_BETWEEN_PRUNES = 12  # once there is nothing left to prune
_BURST_WAIT = 3.0  # seconds that a burst waits for the project's databases


class Maintenance:
    """Once a poll, recovers what dead processes left behind, expires jobs, and prunes old ones."""

    def __init__(
        self, store: Store, session: WorkerSession, failover: Failover, loader: TaskLoader, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._session = session
        self._failover = failover
        self._loader = loader
        self._wake = wake
        self._settlement = Settlement(store, session.number)
        self._pool_watch = PoolWatch(store, session.number)
        self._endings = Endings(store, loader.find)
        self._stopped = threading.Event()

    def run(self) -> None:
        """Run until `stop` is called.

        Pruning comes before the first wait, because a worker that is recycled often may not live for a whole poll.
        """
        threading.Thread(target=self._endings.run, name="background-endings", daemon=True).start()
        pruned = False
        for polls in count():
            due = time.monotonic() + get_settings().poll
            with logging_errors():
                self._settlement.settle()
                self._pool_watch.check()
            if pruned or polls % _POLLS_BETWEEN_PRUNES == 0:
                pruned = self.prune()
            if self._stopped.wait(max(0, due - time.monotonic())):
                break
            self.recover_lost_work()
        self._settlement.close()

    def prepare_burst(self) -> None:
        """Do now what `run` would do later, because a burst may be over before then."""
        with logging_errors():
            self._settlement.settle()
        self._settlement.wait(_BURST_WAIT)
        self.catch_up_on_endings()
        self.prune()

    def catch_up_on_endings(self) -> None:
        """Expire jobs and announce endings now."""
        with logging_errors():
            self._endings.catch_up()

    def recover_lost_work(self, starting: tuple[int, ...] = ()) -> None:
        """Recover the jobs and schedules of dead workers.

        The workers in `starting` are about to start, so their schedules are not taken over.
        """
        with logging_errors():
            self._loader.announce(recover(self._store, self._session))
            if self._failover.find_down_homes(starting):
                self._wake()
        reset_connections()

    def stop(self) -> None:
        """End `run`, and any pruning in progress. Safe from any thread."""
        self._stopped.set()
        self._endings.stop()

    def prune(self) -> bool:
        """Delete old finished jobs, for one poll at most. Returns whether there was anything to do."""
        settings = get_settings()
        began = time.monotonic()
        until = began + settings.poll
        pruned = False
        with logging_errors():
            for _ in pruning.prune(self._store, settings.keep_succeeded, settings.keep_failed):
                pruned = True
                # Rest as long as the batch took, so that the write lock is free half the time.
                if self._stopped.wait(time.monotonic() - began):
                    break
                began = time.monotonic()
                if began >= until:
                    break
        return pruned
