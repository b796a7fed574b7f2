"""What `runbackground` does."""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from django.apps import apps
from django.core import checks
from django.utils.module_loading import module_has_submodule
from setproctitle import setproctitle

from ..config.registry import get_registry
from ..config.settings import get_settings
from ..exceptions import WorkerFailed
from . import logs, processes, roles
from .departure import Exit
from .exits import leave
from .supervisor import Supervisor
from .worker import Host, Worker

logger = logging.getLogger(__name__)


def run_workers(
    flags: dict[str, Any],
    *,
    burst: bool,
    reload: bool,
    verbosity: int,
    command: Sequence[str] | None,
    say: Callable[[str], object],
) -> None:
    """`command` is this process's command line, if it was started by one that repeats the project's set-up."""
    if role := processes.assigned_role():
        roles.play(role)
    fleet = get_settings().workers.with_flags(**flags)
    choices = [fleet.chosen] if fleet.chosen else list(fleet.numbers)
    if command:
        logs.show_on_console(verbosity)
    _load_project()
    if burst and len(choices) == 1:
        host = Host(
            say=say if verbosity else lambda text: None,
            launch=partial(processes.spawn, command=command),
            # Only the end of the process stops such a job, and under `call_command` the process is the caller's.
            stranded=lambda reason: leave(int(reason is Exit.FAILED)) if command else None,
        )
        _run_here(Worker(fleet, fleet.candidates(choices[0], burst=True), host, burst=True))
    else:
        setproctitle("runbackground: supervisor")
        Supervisor(choices, {"flags": flags, "burst": burst, "verbosity": verbosity}, command, reload).run()


def _load_project() -> None:
    """Once, so that forked workers share the code and their first job starts at once."""
    get_registry()
    for app in apps.get_app_configs():
        if module_has_submodule(app.module, "tasks"):
            try:
                import_module(f"{app.name}.tasks")
            except Exception:
                logger.exception("%s.tasks does not import, so its jobs will wait.", app.name)
    # Each worker reports the errors, as it judges pins by its flags.
    for message in checks.run_checks(tags=["background"]):
        if not message.is_serious() and not message.is_silenced():
            logger.warning("%s", message)


def _run_here(worker: Worker) -> None:
    graces = iter([None])  # The first signal gives the usual grace, and any other gives none.
    stoppers = processes.STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda *_: worker.stop(next(graces, 0))) for number in stoppers}
    try:
        if asyncio.run(worker.run()) is Exit.FAILED:
            raise WorkerFailed("The worker failed. The log above has the cause.")
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
