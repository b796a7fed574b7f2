"""Starting the workers and children of one release of the project's code."""

import time
from contextlib import suppress
from typing import Any, Self

from ..process import spawn
from ..process.spawn import Process, Role
from ..process.subreaper import become_subreaper
from ..worker.runners.child import START_TIMEOUT
from . import entrypoint
from .fork_server import ForkServer
from .handover import Handover, State


class Launcher:
    """Starts processes through a fork server if it has one, and otherwise from this process.

    Old workers keep their launcher through a reload, so their new children get the old code too.
    """

    def __init__(self, details: dict[str, Any], *, fresh_interpreters: bool = False) -> None:
        """`details` go to each process. With `fresh_interpreters`, nothing is forked."""
        self._details = details
        self._fresh_interpreters = fresh_interpreters
        self._server: ForkServer | None = None
        self.load_by = 0.0  # when to stop waiting for the first fork server

    def export(self, handover: Handover) -> State:
        """What `adopt` needs."""
        server = self._server.export(handover) if self._server and self._server.process else None
        return {"details": self._details, "fresh_interpreters": self._fresh_interpreters, "server": server}

    @classmethod
    def adopt(cls, state: State) -> Self:
        """A launcher that this process had before a reload."""
        launcher = cls(state["details"], fresh_interpreters=state["fresh_interpreters"])
        launcher._server = ForkServer.adopt(state["server"]) if state["server"] else None
        return launcher

    @property
    def pids(self) -> list[int]:
        """The pid of the fork server, if one is running."""
        return [self._server.process.pid] if self._server and self._server.process else []

    @property
    def loading_socket(self) -> int | None:
        """While workers should wait for the fork server to load the tasks: the socket that says when."""
        return self._server.socket.fileno() if self._server and self.load_by else None

    def start_fork_server(self) -> bool:
        """Start one if forking is possible. Returns whether this process has become a subreaper."""
        if self._fresh_interpreters or not (spawn.can_fork() and become_subreaper()):
            return False
        self._start_server()
        self.load_by = time.monotonic() + START_TIMEOUT
        return True

    def update(self, *, restart: bool) -> None:
        """Notice that the fork server has become ready or has ended. With `restart`, replace it."""
        if server := self._server:
            server.update()
            if server.is_ready or not server.process or time.monotonic() >= self.load_by:
                self.load_by = 0
            # A server that never became ready would fail again.
            if restart and server.is_ready and not server.process:
                self._start_server()

    def _start_server(self) -> None:
        with suppress(OSError):  # The machine is out of processes, and `launch` works without a server.
            self._server = ForkServer.start(entrypoint.main, self._details)

    def launch(self, role: Role) -> Process:
        """Start a process for the role."""
        role, command = role._replace(details={**self._details, **role.details}), self._details["command"]
        if self._fresh_interpreters:
            return spawn.spawn(role, command)
        return (self._server and self._server.launch(role)) or entrypoint.launch(role, command)

    def finish(self) -> None:
        """End the fork server in an orderly way. No process that it started may be left."""
        if self._server:
            self._server.finish()

    def stop(self) -> None:
        """End the fork server at once."""
        if self._server:
            self._server.stop()
