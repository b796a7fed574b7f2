"""How a worker gets the code of its jobs, without waiting for an import or dying of one.

Each import has a thread of its own, and is first tried in a child process.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import inf

from ..client.results import AnyTask
from ..compat.test_runner import is_test_run
from ..core import outcomes
from ..core.jobs import Outcome
from ..exceptions import UnknownTask
from ..registry.registry import get_registry
from . import loading
from .announcements import announce_end
from .runners.child import START_TIMEOUT
from .runners.child_pool import CannotStart, ChildPool

logger = logging.getLogger(__name__)

IMPORT_WAIT = 2.0  # how long a job may keep its slot, or a schedule its scheduler, during an import
_QUICK_IMPORT = 0.02
_LONGEST_LOOKUP = 3 * START_TIMEOUT  # to start a child, and to import there and in the worker
_LONGEST_REPAIR_PAUSE = 600.0


class Lookup:
    """One try at loading a task."""

    def __init__(self, earlier_error: UnknownTask | None) -> None:
        self.began = time.monotonic()
        self.done = threading.Event()
        self.task: AnyTask | None = None  # This stays None if only a child has loaded the task.
        self.error = earlier_error  # Until the try is done, this is the error of the try before.
        self.retry_at = inf


class TaskLoader:
    """Loads tasks by name, and remembers the results. The methods are safe from any thread."""

    def __init__(self, children: ChildPool, notify: Callable[[], None], on_repair: Callable[[], None]) -> None:
        """`notify` is called when a lookup is done, and `on_repair` when an entry is enabled again."""
        self._children = children
        self._notify = notify
        # A child process would have the project's real database and queue, not the test's.
        self.uses_children = not is_test_run()
        self._on_repair = on_repair
        self._lookups: dict[tuple[str, bool], Lookup] = {}
        self._module_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._repairing = threading.Lock()
        self._closed = threading.Event()

    def look_up(self, name: str, *, for_child: bool = False) -> tuple[Lookup, bool]:
        """The latest lookup of this task, which may not be done, and whether this call began it."""
        key = name, for_child and self.uses_children
        last = self._lookups.get(key)
        if last and not last.done.is_set() and time.monotonic() - last.began > _LONGEST_LOOKUP:
            last.error = UnknownTask(f"The import of {name} does not end.")
        if last and (last.error is None or time.monotonic() < last.retry_at):
            return last, False
        lookup = self._lookups[key] = Lookup(last.error if last else None)
        try:
            threading.Thread(target=self._load, args=(lookup, *key), name="background-import", daemon=True).start()
        except RuntimeError as error:  # The machine is out of threads.
            lookup.error, lookup.retry_at = UnknownTask(f"{name} cannot be loaded now ({error})."), lookup.began + 1
            lookup.done.set()
        if loading.is_loaded(name):
            lookup.done.wait(_QUICK_IMPORT)
        return lookup, True

    def find(self, name: str) -> AnyTask:
        """The task, after a short wait at most. Raises UnknownTask."""
        lookup, _ = self.look_up(name)
        lookup.done.wait(max(0, lookup.began + IMPORT_WAIT - time.monotonic()))
        if lookup.task is None:
            raise UnknownTask(str(lookup.error or f"{name} is still being imported."))
        return lookup.task

    def check_again(self, name: str) -> None:
        """Have the task tried again before more jobs go to children, as one could not load it."""
        if (lookup := self._lookups.get((name, True))) and lookup.error is None:
            lookup.error, lookup.retry_at = UnknownTask(f"A child process could not load {name}."), 0

    def announce(self, ended: Sequence[Outcome]) -> None:
        """Send `task_finished` for jobs that were recovered, in a child unless it is safe here."""
        for_child = []
        for outcome in ended:
            job = outcome.job
            if self.uses_children and (outcomes.runs_in_child(job) or not loading.is_loaded(job.task)):
                for_child.append(outcome)
            else:
                announce_end(outcome)
        self._children.announce(for_child)

    def keep_repairing(self) -> None:
        """Try the registry's disabled entries less and less often, until `close` is called."""

        def repair() -> None:
            pause = 1.0
            while get_registry().may_recover and not self._closed.wait(pause):
                self._repair_registry()
                pause = min(2 * pause, _LONGEST_REPAIR_PAUSE)

        if get_registry().may_recover:
            threading.Thread(target=repair, name="background-repair", daemon=True).start()

    def close(self) -> None:
        """End `keep_repairing`."""
        self._closed.set()

    def _load(self, lookup: Lookup, name: str, for_child: bool) -> None:
        try:
            if name in get_registry().disabled:
                self._repair_registry()
            with self._module_locks[name.rpartition(".")[0] or name]:
                # A child may have other code than the worker, so its failure needs a new trial.
                if self.uses_children and ((for_child and lookup.error) or not loading.is_loaded(name)):
                    self._try_in_child(name, for_child)
                if not for_child or name in get_registry().disabled:
                    lookup.task = loading.load_task(name)
            lookup.error = None
        except UnknownTask as error:
            lookup.error = error
            # Python runs a broken module again at each import, so the error is reused for a while.
            now = time.monotonic()
            lookup.retry_at = now + min(max(0.5, 5 * (now - lookup.began)), 30)
        finally:
            lookup.done.set()
            self._notify()

    def _try_in_child(self, name: str, for_child: bool) -> None:
        try:
            error = self._children.try_task(name, keep_child=for_child)
        except CannotStart as cause:
            logger.warning("%s is loaded without a trial, since a child process could not start: %s", name, cause)
            return
        # The worker repeats an import that has merely raised, since its modules may differ.
        if error and for_child:
            raise UnknownTask(error)

    def _repair_registry(self) -> None:
        if not get_registry().may_recover or not self._repairing.acquire(blocking=False):
            return
        try:
            if self.uses_children:
                self._children.find_fatal_imports()
            if loading.load_registry(loading.fatal_imports):
                logger.info("Registry entries that were disabled now load.")
                self._on_repair()
        except BaseException:
            logger.exception("The registry's disabled entries could not be tried again.")
        finally:
            self._repairing.release()
