"""One child process, as the process that gives it work sees it."""

import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from math import inf
from multiprocessing.connection import Connection
from typing import Any

import psutil

from ...core.current_job import UNWIND_TIME, Run
from ...core.jobs import Ending, Progress
from ...core.spec import Spec
from ...durations import format_duration
from ...process import marks, spawn
from ...process.descriptors import private
from ...process.exits import EXIT_TIME
from ...process.fork_barrier import starting_process
from ...process.spawn import Process, Role
from ...process.wakeup import Wakeup
from ..loading import Loaded
from . import child_main, messages

START_TIMEOUT = 120.0
_LONGEST_POLL = 86400  # A much longer timeout would overflow `poll`.

# Starts a child. Returns None if another process, the supervisor, becomes the child's parent.
Launch = Callable[[Role], Process | None]


class NoAnswer(Exception):
    """The child has died or must be killed. The message completes "the process ..."."""


class Child:
    """Starts a child process, and sends it one request at a time."""

    def __init__(self, launch: Launch, details: dict[str, int | None], lock_fds: Sequence[int]) -> None:
        with starting_process():  # A job's fork must not get these before they are private.
            mine, theirs = socket.socketpair()
            self._channel = private(Connection(mine.detach()))
            pipe_end, self._parent_pipe = spawn.parent_pipe()
            if not spawn.can_fork():
                private(theirs)  # Another thread may fork. Without threads, the only fork is the child.
        self._wakeup = Wakeup()
        self._poller = select.poll()
        for each in (self._channel, self._wakeup):
            self._poller.register(each.fileno(), select.POLLIN)
        self._process: Process | None = None  # None until the child has sent its pid
        self.started_at = self.idle_since = time.monotonic()
        self.importing: str | None = None  # the last module that the child has announced
        self.called_job = False  # whether the latest request got as far as the job's function
        self.jobs_called = 0
        self._leave_by = inf
        self._descendants: list[psutil.Process] = []  # those that it had when it was told to leave
        self.loaded: Loaded | None = None  # set by the pool, once the child has loaded the project
        with theirs, FileIO(pipe_end):
            self._launched = launch(Role("child", [pipe_end, theirs.fileno(), *lock_fds], details))

    def ask(self, request: messages.Request, timeout: float, run: Run | None = None) -> Any:
        """Send the request and return the child's answer. Raises NoAnswer.

        `timeout` applies to each import, and not to a job's function, which has its own timeout.
        Stopping `run` ends the wait.
        """
        deadline: float | None = time.monotonic() + (timeout if self._process else START_TIMEOUT)
        self.called_job = signalled = False
        if run:
            run.interrupt = self._wakeup.set
        try:
            self._channel.send(request)
            while True:
                if run and run.stopped_as and not signalled:
                    if not (self.called_job and self._process):
                        raise NoAnswer("was stopped")
                    self._process.send(child_main.STOP_SIGNALS[run.stopped_as])
                    signalled, deadline = True, time.monotonic() + _time_to_stop(run)
                match self._receive(deadline):
                    case messages.ANSWER, answer:
                        return answer
                    case messages.STARTED, _ if run:
                        self.called_job = True
                        self.jobs_called += 1
                        job_timeout = Spec.decode(run.job.spec).policy.timeout
                        deadline = time.monotonic() + job_timeout + _time_to_stop(run) if job_timeout else None
                    case messages.PROGRESS, fields if run:
                        run.progress = Progress(*fields)
                        run.on_progress(run)
                    case messages.PID, pid:
                        self._process, deadline = Process(pid), time.monotonic() + timeout
                    case messages.IMPORTING, module:
                        self.importing, deadline = module, time.monotonic() + timeout
        except TimeoutError:
            if run and self.called_job:
                run.stop(Ending.TIMED_OUT)
            raise NoAnswer(f"hung for {format_duration(timeout)}") from None
        except (EOFError, OSError, ValueError):
            raise NoAnswer("died") from None
        finally:
            if run:
                run.interrupt = None

    def has_died(self) -> bool:
        return any(descriptor == self._channel.fileno() for descriptor, _ in self._poller.poll(0))

    def memory(self) -> int:
        """The child's resident size in bytes, or 0 if it has gone."""
        with suppress(psutil.Error):
            if self._process:
                return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def tell_to_disconnect(self) -> None:
        """Have an idle child close its spare database connections."""
        with suppress(OSError):
            self._channel.send(messages.Disconnect())

    def tell_to_leave(self, *, kill_subprocesses: bool = False) -> None:
        """Have an idle child run its exit handlers and exit. Call `wait_and_kill` afterwards."""
        self._leave_by = time.monotonic() + EXIT_TIME
        if self._process and not self.has_died():
            self._descendants = self._process.descendants()
        if kill_subprocesses:
            marks.kill_all(self._descendants)
        with suppress(OSError):
            self._channel.send(messages.Leave())

    def is_leaving(self) -> bool:
        """Whether `wait_and_kill` would have to wait."""
        return time.monotonic() < self._leave_by and not self.has_died()

    def wait_and_kill(self) -> None:
        """Give a child that was told to leave the rest of its time, and then kill what is left."""
        with suppress(EOFError, OSError, ValueError):  # The deadline's TimeoutError is an OSError.
            while time.monotonic() < self._leave_by:
                self._receive(self._leave_by)
        marks.kill_all(self._descendants)
        self.kill()

    def kill(self) -> None:
        """Kill the child and its subprocesses, and wait until the child has ended."""
        if process := self._process or self._launched:
            if not self.has_died():
                marks.kill_all(process.descendants())
            process.kill_group()
        self._parent_pipe.close()
        with suppress(OSError):
            # The channel reaches its end of file when the child has exited.
            while os.read(self._channel.fileno(), 65536):
                pass
        if self._launched:
            with suppress(ChildProcessError):  # A web server may have reaped the child already.
                self._launched.reap(block=True)
        if process:
            marks.kill_started_by([process.pid])
        self._channel.close()
        self._wakeup.close()

    def _receive(self, deadline: float | None) -> tuple[str, Any] | None:
        """The child's next message, or None if the wait ended early. Raises at the deadline."""
        milliseconds = None
        if deadline is not None:
            seconds_left = max(0, deadline - time.monotonic())
            milliseconds = min(seconds_left, _LONGEST_POLL) * 1000
        ready = [descriptor for descriptor, _ in self._poller.poll(milliseconds)]
        if self._channel.fileno() in ready:
            return messages.decode(self._channel.recv_bytes())
        if ready:
            self._wakeup.clear()
        elif deadline is not None and time.monotonic() >= deadline:
            raise TimeoutError
        return None


def _time_to_stop(run: Run) -> float:
    """How long the job may clean up. A stopping worker cannot wait long, as its grace period is over."""
    kill_after = Spec.decode(run.job.spec).policy.kill_after
    return min(kill_after, UNWIND_TIME) if run.stopped_as is Ending.INTERRUPTED else kill_after
