"""Finding the task modules that do not import, for a system check.

Most management commands run the checks. Only a disposable child imports the modules, so that no
module can kill such a command or change what it does.
"""

import sys
from contextlib import redirect_stdout, suppress

from django.db import connections

from ..compat.settings import settings_module
from ..compat.test_runner import is_test_run
from ..worker import loading


def find_import_errors() -> dict[str, str]:
    """The cause, for each app's `tasks` module that does not import. Updates `fatal_imports`."""
    if loading.has_loaded_project() or not loading.has_unloaded_code():
        return {}  # A worker has logged its errors already.
    # A child process would have the project's real database and queue, not the test's.
    if sys.platform != "win32" and not is_test_run() and (errors := _try_in_child()) is not None:
        return errors
    return loading.load_task_modules(loading.fatal_imports, on_import=lambda name: None)


def import_safe_modules() -> None:
    """Import the `tasks` modules that a child has survived, and keep their output from stdout."""
    if loading.has_loaded_project():
        return
    find_import_errors()
    with redirect_stdout(sys.stderr):
        loading.load_task_modules(loading.fatal_imports, on_import=lambda name: None)


def _try_in_child() -> dict[str, str] | None:
    """Returns None if no child can be started."""
    # These modules need Unix, and they are slow to import for a command that has no use for them.
    from ..process import spawn
    from ..worker.runners.child_pool import CannotStart, ChildPool, short_timeout
    from .entrypoint import main

    # A fork would close the caller's database connections.
    has_connections = any(each.connection is not None for each in connections.all(initialized_only=True))
    can_fork = spawn.can_fork() and not has_connections

    def launch(role: spawn.Role) -> spawn.Process:
        role = role._replace(details={**role.details, "silent": True})
        return spawn.fork(role, main) if can_fork else spawn.spawn(role)

    if can_fork or settings_module():
        with suppress(CannotStart):
            return ChildPool(launch).find_fatal_imports(short_timeout()).errors
    return None
