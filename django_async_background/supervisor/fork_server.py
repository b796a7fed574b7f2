"""A process that has imported the tasks, and forks workers and children for the supervisor.

The supervisor never imports a task. Forking from this process still lets a new worker or child
start in milliseconds, share the tasks' memory, and have the same code as the others. Each is forked
through a process that exits at once, so the supervisor, as a subreaper, becomes its parent.

Without a fork server, each new process imports the tasks itself. It also does so if their import
starts a thread or registers an exit handler, because a fork would have neither.
"""

import json
import logging
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from typing import Any, NoReturn, Self

from setproctitle import setproctitle

from ..process import spawn
from ..process.descriptors import private
from ..process.exits import EXIT_TIME
from ..process.spawn import Process, Role
from .handover import Handover, State, kept_pipe, kept_socket

logger = logging.getLogger(__name__)

ROLE = "fork server"
PRELOADED = "preloaded"  # a key in the details of each role that the server starts

_READY = b"ready"
_MAX_REQUEST = 2**18
_FORK_TIMEOUT = 5.0

Main = Callable[[Role], NoReturn]


class ForkServer:
    """The supervisor's side of the fork server."""

    def __init__(self, process: Process, connection: socket.socket, parent_pipe: FileIO, *, is_ready: bool) -> None:
        self.process: Process | None = process
        self.socket = private(connection)
        self.socket.settimeout(_FORK_TIMEOUT)
        self.is_ready = is_ready
        self._parent_pipe = parent_pipe

    @classmethod
    def start(cls, main: Main, details: dict[str, Any]) -> Self:
        """Start a server. The caller must be a subreaper, and able to fork."""
        mine, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        private(mine)
        pipe_end, parent_pipe = spawn.parent_pipe()
        with theirs, FileIO(pipe_end):
            process = spawn.fork(Role(ROLE, [pipe_end, theirs.fileno()], details), main)
        return cls(process, mine, parent_pipe, is_ready=False)

    def export(self, handover: Handover) -> State:
        """What `adopt` needs. The server must be running."""
        assert self.process
        descriptors = {"socket": handover.keep(self.socket), "parent_pipe": handover.keep(self._parent_pipe)}
        return {"pid": self.process.pid, "is_ready": self.is_ready, **descriptors}

    @classmethod
    def adopt(cls, state: State) -> Self:
        """The server that this process had started before a reload."""
        connection, parent_pipe = kept_socket(state["socket"]), kept_pipe(state["parent_pipe"])
        return cls(Process(state["pid"]), connection, parent_pipe, is_ready=state["is_ready"])

    def update(self) -> None:
        """Notice that the server has become ready, or has ended. Never blocks."""
        if self.process and _is_readable(self.socket, 0):
            with suppress(OSError):
                if self.socket.recv(len(_READY)):
                    self.is_ready = True
                    return
            self.stop()

    def launch(self, role: Role) -> Process | None:
        """Start a process for the role. Returns None if the server cannot."""
        if not (self.process and self.is_ready):
            return None
        # The new process itself writes its pid to this pipe. The end of the file therefore means
        # that there is no such process, at whatever moment the server may have died.
        reading, writing = os.pipe()
        with FileIO(reading) as reply:
            with FileIO(writing, "w"), suppress(OSError):
                request = json.dumps([role.kind, role.details]).encode()
                socket.send_fds(self.socket, [request], [writing, *role.descriptors])
            if _is_readable(reply, _FORK_TIMEOUT) and (pid := reply.read(32)):
                return Process(int(pid))
        logger.warning("The fork server did not answer.")
        self.stop()
        return None

    def finish(self) -> None:
        """Let the server run its exit handlers, and end it. No process that it started may be left."""
        if self.process and self.is_ready:
            self.socket.close()
            deadline = time.monotonic() + EXIT_TIME
            while not self.process.has_ended() and time.monotonic() < deadline:
                time.sleep(0.002)
        self.stop()

    def stop(self) -> None:
        """End the server. The processes that it has started go on."""
        if self.process:
            self.socket.close()
            self._parent_pipe.close()
            self.process.kill_group()
            self.process.send(signal.SIGKILL)  # A new process may not have its own group yet.
            self.process.reap(block=True)
            self.process = None


def serve(role: Role, main: Main, *, has_tasks: bool) -> None:
    """Fork a process for each request. Returns at once if an import has made forking unsafe."""
    if not spawn.can_fork():
        return
    setproctitle("runbackground: fork server")
    spawn.close_and_flush()
    supervisor = private(socket.socket(fileno=role.descriptors[1]))
    supervisor.setblocking(True)  # A task's module may have set a default timeout.
    supervisor.send(_READY)
    while True:
        request, descriptors, _, _ = socket.recv_fds(supervisor, _MAX_REQUEST, 8)
        if not request:
            return
        kind, details = json.loads(request)
        if (middle := os.fork()) == 0:
            _fork_and_exit(Role(kind, descriptors[1:], {**details, PRELOADED: has_tasks}), descriptors[0], main)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):  # A task's module may have set SIGCHLD to be ignored.
            os.waitpid(middle, 0)


def _fork_and_exit(role: Role, reply: int, main: Main) -> NoReturn:
    middle = os.getpid()

    def start(role: Role) -> NoReturn:
        while os.getppid() == middle:
            time.sleep(0.0002)
        os.write(reply, str(os.getpid()).encode())  # This raises if the supervisor has given up.
        os.close(reply)
        main(role)

    try:
        spawn.fork(role, start)
    finally:
        os._exit(0)


def _is_readable(source: socket.socket | FileIO, timeout: float) -> bool:
    return bool(select.select([source], [], [], timeout)[0])
