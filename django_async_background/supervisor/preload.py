"""Importing the project's tasks before the first job, in a process that is not the supervisor."""

import logging
import time
from math import inf

from django.core import checks

from ..compat.test_runner import is_test_run
from ..registry.registry import get_registry
from ..worker import loading
from ..worker.runners.child import Launch
from ..worker.runners.child_pool import CannotStart, ChildPool, short_timeout

logger = logging.getLogger(__name__)

_TRIAL_LASTS = 5.0  # After this many seconds, the code on the disk may no longer be what was tried.
_tried_at = -inf  # A process that the fork server starts inherits this.
# A message for each `tasks` module, source of entries and entry that `preload` could not load. A
# reload compares the keys, so a key has no path or line number, which a release can change.
broken: dict[str, str] = {}


def preload(launch: Launch) -> None:
    """Import the modules that a disposable child has survived, and log the problems."""
    if time.monotonic() - _tried_at > _TRIAL_LASTS:
        _try_imports(launch)
    _load()


def preload_for_forks(launch: Launch) -> bool:
    """Like `preload`, unless each process needs an import of its own. Returns whether it loaded."""
    global _tried_at
    if _try_imports(launch):
        _load()
        return True
    _tried_at = time.monotonic()
    return False


def _try_imports(launch: Launch) -> bool:
    """Find the fatal modules. Returns whether forked processes can share an import of the rest."""
    if loading.has_unloaded_code() and not is_test_run():
        try:
            return ChildPool(launch).find_fatal_imports(short_timeout()).can_be_shared
        except CannotStart as error:
            logger.warning("The tasks are loaded without a trial, since a child process could not start: %s", error)
    return True


def _load() -> None:
    for module, cause in loading.load_project(loading.fatal_imports).errors.items():
        broken[module] = f"{module}: {cause}"
    registry = get_registry()
    for setting, problem in registry.written.unusable_sources().items():
        broken[f"setting {setting}"] = str(problem)
    for name, problems in registry.disabled.items():
        broken[f"entry {name!r}"] = "\n".join(map(str, problems))
    # Log only the warnings. Each worker reports the errors, because its flags decide which pins
    # are valid.
    for message in checks.run_checks(tags=["background"]):
        if not message.is_serious() and not message.is_silenced():
            logger.warning("%s", message)
