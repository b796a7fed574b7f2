"""The first code that a new worker, child, fork server or trial runs."""

import logging
import os
import signal
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from ..process import spawn
from ..process.exits import exit_cleanly
from ..process.spawn import Process, Role
from ..worker import console
from ..worker.runners.child_main import ChildLoop
from ..worker.shutdown import Exit
from . import fork_server, trial, worker_main
from .preload import preload_for_forks

logger = logging.getLogger(__name__)


def main(role: Role) -> NoReturn:
    """Run this process in its role, and then exit."""
    code = Exit.STOPPED
    try:
        # Only the supervisor acts on SIGHUP, but a user may send it to every process. A handler is
        # used because the programs that jobs start would inherit SIG_IGN.
        signal.signal(signal.SIGHUP, lambda *_: None)
        for descriptor in role.descriptors:
            os.set_inheritable(descriptor, False)
        spawn.die_with_parent(role.descriptors[0])
        if role.details.get("silent"):
            # What a module prints must not end up in the output of a command such as `dumpdata`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        console.show(role.details.get("verbosity", 1))
        launch_here = partial(launch, command=role.details.get("command"))
        if role.kind == "child":
            # The variable keeps the child's channel open, since the worker takes its end as the exit.
            child = ChildLoop(role)
            child.serve()
        elif role.kind == fork_server.ROLE:
            fork_server.serve(role, main, has_tasks=preload_for_forks(launch_here))
        elif role.kind == trial.ROLE:
            trial.serve(role, launch_here)
        else:
            code = worker_main.serve(role, launch_here)
    except BaseException:
        code = Exit.FAILED
        logger.exception("The %s process has failed.", role.kind)
    finally:
        exit_cleanly(code)


def launch(role: Role, command: Sequence[str] | None) -> Process:
    """Start a process from this one: by a fork if that is safe, or else as a new interpreter."""
    return spawn.fork(role, main) if spawn.can_fork() else spawn.spawn(role, command)
