"""One worker, as its supervisor sees it."""

import logging
import os
import signal
import socket
import time
from contextlib import ExitStack, suppress
from io import FileIO
from math import inf
from typing import Self

from ..config.settings import get_settings
from ..process import marks, spawn
from ..process.spawn import Process, Role
from ..worker.host import Identity
from ..worker.shutdown import longest_stop
from . import channel
from .handover import Handover, State, kept_pipe, kept_socket
from .launcher import Launcher

logger = logging.getLogger(__name__)

_START_TIMEOUT = 120.0
_HEALTHY_UPTIME = 5.0
_LONGEST_BACKOFF = 5.0


class SupervisedWorker:
    """A worker's current process and that process's children. This object outlives restarts."""

    def __init__(self, choice: int | str, launcher: Launcher) -> None:
        self.choice = choice  # a number, or "auto"
        self.launcher = launcher
        self.identity: Identity | None = None  # set once the current process has taken a number
        self.replaces: Identity | None = None  # the worker whose number the next process takes over
        # The number and pid of the last process that died after taking a number.
        self.predecessor: tuple[int, int] | None = None
        self.process: Process | None = None
        self.socket: socket.socket | None = None
        self.has_started = False  # whether any of its processes has got as far as `is_ready`
        self.is_ready = False  # whether the current process has taken a number, or stands by
        self.is_finishing = False  # whether it has said so, or has been told to finish
        self.broken: set[str] = set()  # what the current process could not load
        self.failure: str | None = None
        self.due = 0.0  # when to start a process or, while there is one, to kill it
        self.told_to_stop = False
        self._children: list[Process] = []
        self._parent_pipe: FileIO | None = None
        self._started_at = 0.0
        self._quick_deaths = 0
        # A worker keeps these through a reload, since it keeps its settings.
        self._longest_silence = get_settings().poll + get_settings().watchdog
        self._longest_stop = longest_stop()

    def __str__(self) -> str:
        name = self.identity.number if self.identity else self.choice
        return f"Finishing worker {name}" if self.is_finishing else f"Worker {name}"

    @property
    def pids(self) -> list[int]:
        """The pids of the worker's process and its children."""
        return [each.pid for each in (self.process, *self._children) if each]

    def export(self, handover: Handover) -> State:
        """What `adopt` needs. The worker must have a process."""
        assert self.process and self.socket and self._parent_pipe
        return {
            "choice": self.choice,
            "identity": self.identity,
            "pid": self.process.pid,
            "children": [child.pid for child in self._children],
            "socket": handover.keep(self.socket),
            "parent_pipe": handover.keep(self._parent_pipe),
            "is_ready": self.is_ready,
            "is_finishing": self.is_finishing,
            "told_to_stop": self.told_to_stop,
            "broken": sorted(self.broken),
            "due": self.due,
            "longest_silence": self._longest_silence,
            "longest_stop": self._longest_stop,
        }

    @classmethod
    def adopt(cls, state: State, launcher: Launcher) -> Self:
        """A worker that this process had started before a reload."""
        worker = cls(state["choice"], launcher)
        worker.identity = state["identity"] and Identity(*state["identity"])
        worker.process, worker._children = Process(state["pid"]), [Process(pid) for pid in state["children"]]
        worker.socket, worker._parent_pipe = kept_socket(state["socket"]), kept_pipe(state["parent_pipe"])
        worker.is_finishing, worker.told_to_stop = state["is_finishing"], state["told_to_stop"]
        worker.is_ready = state["is_ready"]
        worker.broken, worker.due = set(state["broken"]), state["due"]
        worker._longest_silence, worker._longest_stop = state["longest_silence"], state["longest_stop"]
        worker.reset_watchdog()
        return worker

    def start(self, starting: list[int | str]) -> None:
        """Start a new process for this worker. `starting` lists the choices of all the workers.

        Raises OSError if the machine is out of processes, memory or descriptors.
        """
        self._started_at = time.monotonic()
        self.identity = self.failure = None
        self.is_ready = self.is_finishing = self.told_to_stop = False
        self.broken = set()
        own = {"number": self.choice, "predecessor": self.predecessor, "replaces": self.replaces, "starting": starting}
        mine, theirs = channel.pair()
        with ExitStack() as on_failure, theirs:
            on_failure.enter_context(mine)
            pipe_end, parent_pipe = spawn.parent_pipe()
            on_failure.enter_context(parent_pipe)
            with FileIO(pipe_end):
                self.process = self.launcher.launch(Role("worker", [pipe_end, theirs.fileno()], own))
            on_failure.pop_all()
        self.socket, self._parent_pipe = mine, parent_pipe
        self.due = self._started_at + _START_TIMEOUT

    def read_messages(self) -> None:
        """Handle the messages that the process has sent. Each one shows that it is responsive."""
        if self.socket is None:
            return
        for kind, value, descriptors in channel.receive(self.socket):
            self.reset_watchdog()
            if kind == channel.STARTED:
                self.is_ready = self.has_started = True
                if value:
                    self.identity, self.replaces = Identity(*value), None
            elif kind == channel.FINISHING:
                self.is_finishing = True
            elif kind == channel.BROKEN:
                self.broken.add(value)
            elif kind == channel.FAILED:
                self.failure = value
            elif kind == channel.CHILD:
                try:
                    self._children.append(self.launcher.launch(Role("child", descriptors, value)))
                except OSError as error:
                    logger.error("Cannot start a child process: %s", error)
                for descriptor in descriptors:
                    os.close(descriptor)

    def reset_watchdog(self) -> None:
        """Give the process a full watchdog period from now, before it is killed for silence."""
        if self.process and not self.told_to_stop:
            self.due = time.monotonic() + self._longest_silence

    def finish(self) -> None:
        """Ask the process to give up its number, and to exit when its jobs have ended."""
        if self.socket:
            self.is_finishing = True
            with suppress(OSError):  # The process has just died.
                channel.send(self.socket, channel.FINISH)

    def stop(self) -> None:
        """Ask the process to stop, and set the time at which to kill it."""
        if self.process and not self.told_to_stop:
            self.told_to_stop = True
            self.process.send(signal.SIGTERM)
            self.due = time.monotonic() + self._longest_stop

    def kill(self) -> None:
        """Kill the process at once."""
        if self.process:
            self.process.send(signal.SIGKILL)
            self.due = inf

    def reap(self) -> int | None:
        """The exit code, or None if the process has not just ended.

        When the process has ended, this also kills everything that it started.
        """
        for child in list(self._children):
            if child.reap() is not None:
                child.kill_group()
                marks.kill_started_by([child.pid])
                self._children.remove(child)
        if self.process is None or (code := self.process.reap()) is None:
            return None
        self.process.kill_group()
        pid, self.process = self.process.pid, None
        self.read_messages()
        if self.identity:
            self.predecessor = self.identity.number, pid
        for child in self._children:
            child.send(signal.SIGKILL)
            child.kill_group()
            child.reap(block=True)
        marks.kill_started_by([pid, *self.pids])
        self._children.clear()
        assert self.socket and self._parent_pipe
        self.socket.close()
        self._parent_pipe.close()
        self.socket = None
        return code

    def back_off(self) -> float:
        """How long to wait before replacing a worker that has died."""
        self._quick_deaths = self._quick_deaths + 1 if time.monotonic() - self._started_at < _HEALTHY_UPTIME else 1
        return 0 if self._quick_deaths == 1 else min(0.025 * 2 ** min(self._quick_deaths, 10), _LONGEST_BACKOFF)
