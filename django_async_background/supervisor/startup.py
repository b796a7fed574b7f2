"""The start of `runbackground`: run a supervisor, or a single burst in this process."""

import asyncio
import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from setproctitle import setproctitle

from ..config.settings import get_settings
from ..exceptions import WorkerFailed
from ..process import spawn
from ..worker import console
from ..worker.host import Host
from ..worker.shutdown import Exit
from ..worker.worker import Worker
from . import entrypoint, handover, worker_main
from .invocation import Invocation
from .preload import preload
from .supervisor import Supervisor


def run_workers(
    flags: dict[str, Any],
    *,
    burst: bool,
    reload: bool,
    verbosity: int,
    command: Sequence[str] | None,
    say: Callable[[str], object],
) -> None:
    """Run the workers until they stop. Raises WorkerFailed if they cannot start or go on.

    `flags` override the workers' settings. `command` is this process's command line, or None under
    `call_command`.
    """
    if role := spawn.assigned_role():
        entrypoint.main(role)
    workers_config = get_settings().workers.with_flags(**flags)
    choices = [workers_config.chosen] if workers_config.chosen else list(workers_config.numbers)
    if command:
        console.show(verbosity)
    if burst and len(choices) == 1:
        # Under `call_command`, a fork would close the caller's database connections.
        preload(partial(entrypoint.launch, command=command) if command else spawn.spawn)
        host = Host(
            say=say if verbosity else lambda text: None,
            launch=partial(spawn.spawn, command=command),
            owns_process=bool(command),
            # Only exiting stops such jobs. Under `call_command` the process is not ours to end.
            ended_with_running_jobs=_exit_with_running_jobs if command else lambda reason: None,
        )
        _run_here(Worker(workers_config, workers_config.candidates(choices[0], burst=True), host, burst=True))
    else:
        inherited = handover.receive()
        # This comes first, because the title overwrites the environment that the process began with.
        invocation = Invocation.of_this_process(inherited["folder"] if inherited else None) if command else None
        setproctitle("runbackground: supervisor")
        details = {"flags": flags, "burst": burst, "verbosity": verbosity, "command": command}
        Supervisor(workers_config, choices, details, invocation, inherited, watch=reload).run()


def _exit_with_running_jobs(reason: Exit) -> None:
    worker_main.exit_with_running_jobs(reason, int(reason is Exit.FAILED))


def _run_here(worker: Worker) -> None:
    # The first signal gives the usual grace period, and any later signal gives none.
    graces = iter([None])

    def stop(*_: object) -> None:
        worker.stop(next(graces, 0))

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {number: signal.signal(number, stop) for number in spawn.STOP_SIGNALS}
    try:
        if asyncio.run(worker.run()) is Exit.FAILED:
            raise WorkerFailed("The worker failed. The log above has the cause.")
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
