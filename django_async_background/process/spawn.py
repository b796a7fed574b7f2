"""Starting worker and child processes, which die when the process that they serve dies."""

import fcntl
import gc
import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import FileIO
from typing import IO, Any, NamedTuple, NoReturn

import psutil

from ..compat.connections import close_connections_and_pools
from ..compat.exit_handlers import flush_log_handlers, forget_exit_handlers
from ..compat.settings import settings_module
from .descriptors import private
from .exits import flush_output
from .fork_signals import default_signals_in_forks

ROLE_VARIABLE = "_BACKGROUND_ROLE"
_ENTRY_POINT = "django_async_background.supervisor"
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Role(NamedTuple):
    """What a new process must do. The values are JSON, so that a new interpreter can read them."""

    kind: str  # "worker", "child", "fork server" or "trial"
    descriptors: Sequence[int]  # The first is the reading end of its `parent_pipe`.
    details: dict[str, Any]


class Process:
    """A process that leads a process group. The group includes the subprocesses of its jobs."""

    def __init__(self, pid: int, handle: "subprocess.Popen[bytes] | None" = None) -> None:
        self.pid = pid
        self._handle = handle

    def send(self, number: int) -> None:
        """Send a signal to the process, unless it has gone."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def kill_group(self) -> None:
        """Kill the process and everything in its group."""
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses if all are zombies.
            os.killpg(self.pid, signal.SIGKILL)

    def descendants(self) -> list[psutil.Process]:
        """Every descendant, including those that have left the process group."""
        with suppress(psutil.Error):
            return psutil.Process(self.pid).children(recursive=True)
        return []

    def has_ended(self) -> bool:
        """Whether `reap` would return at once. Only the parent may call this, and only on Linux."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def reap(self, *, block: bool = False) -> int | None:
        """The exit code, or None if the process is still running. Only its parent may call this."""
        pid, status = os.waitpid(self.pid, 0 if block else os.WNOHANG)
        if not pid:
            return None
        code = os.waitstatus_to_exitcode(status)
        if self._handle:
            self._handle.returncode = code
        return code


def describe_exit(code: int) -> str:
    """How a process ended, given the code from `Process.reap`."""
    return f"it was killed by signal {-code}" if code < 0 else f"it exited with code {code}"


def parent_pipe() -> tuple[int, FileIO]:
    """A pipe that ties a new process to this one. Returns the reading and the writing end.

    The new process passes the reading end to `die_with_parent`, and is then killed when the writing
    end closes. That also happens when this process dies.
    """
    theirs, mine = os.pipe()
    return theirs, private(FileIO(mine, "w"))


def can_fork() -> bool:
    """Whether forking is safe: only on Linux, and only while this process has one thread."""
    return sys.platform == "linux" and threading.active_count() == 1


def close_and_flush() -> None:
    """Close the database connections and write out the buffers, which a fork would share and an exec would lose."""
    close_connections_and_pools()
    flush_log_handlers()
    flush_output()


def fork(role: Role, main: Callable[[Role], NoReturn]) -> Process:
    """Run `main(role)` in a forked process."""
    close_and_flush()
    gc.freeze()  # Otherwise the collector would write to the shared memory pages, and so copy them.
    with default_signals_in_forks(*STOP_SIGNALS, signal.SIGCHLD):
        pid = os.fork()
    if pid == 0:
        os.setsid()
        forget_exit_handlers()  # They clean up what belongs to the parent.
        main(role)
    return Process(pid)


def spawn(
    role: Role,
    command: Sequence[str] | None = None,
    *,
    environment: Mapping[str, str] | None = None,
    folder: str | None = None,
    output: IO[bytes] | None = None,
) -> Process:
    """Start a new interpreter for `role`.

    `command` is this process's command line. Repeating it also repeats any set-up in the project's
    `manage.py`. Without a command, the new process runs our own entry point with `python -m`.
    The environment, the working folder and the output are this process's, unless they are given.
    """
    environment = {**(environment or os.environ), ROLE_VARIABLE: json.dumps(role)}
    if command is None:
        command = [sys.executable, "-m", _ENTRY_POINT]
        environment["PYTHONPATH"] = os.pathsep.join(path or os.getcwd() for path in sys.path)
        if module := settings_module():
            environment["DJANGO_SETTINGS_MODULE"] = module
    handle = subprocess.Popen(
        command,
        env=environment,
        cwd=folder,
        stdout=output,
        stderr=output,
        pass_fds=role.descriptors,
        start_new_session=True,
    )
    return Process(handle.pid, handle)


def assigned_role() -> Role | None:
    """The role that `spawn` gave this process, if any. Only the first call returns it."""
    text = os.environ.pop(ROLE_VARIABLE, None)
    return Role(*json.loads(text)) if text else None


def die_with_parent(descriptor: int) -> None:
    """Kill this process and its group as soon as the other end of the `parent_pipe` closes."""
    pipe = private(FileIO(descriptor))

    def watch(timeout: float | None) -> None:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        if poller.poll(timeout):
            os.killpg(0, signal.SIGKILL)

    if sys.platform == "linux":
        # The kernel sends the signal, so not even a C call that keeps the GIL delays it.
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
        watch(0)
    else:
        threading.Thread(target=watch, args=(None,), name="background-parent-watch", daemon=True).start()
    _open_pipes.append(pipe)


_open_pipes: list[FileIO] = []  # These references keep the pipes from being closed as garbage.
