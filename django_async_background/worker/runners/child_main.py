"""The main loop of a child process.

A child runs one job at a time, on its main thread, because only there can a signal interrupt the
job.
"""

import os
import signal
import threading
import time
from collections.abc import Sequence
from functools import partial
from inspect import isawaitable
from io import FileIO
from multiprocessing.connection import Connection
from typing import Any

from setproctitle import setproctitle

from ...client.results import AnyTask
from ...compat import pools
from ...compat.idle_connections import idle_connections
from ...core import outcomes
from ...core.current_job import PROGRESS_INTERVAL, Run
from ...core.jobs import ClaimedJob, Ending, Outcome, State
from ...core.spec import Spec
from ...exceptions import JobCancelled, UnknownTask
from ...process import spawn
from ...process.descriptors import private
from ...process.exits import flush_output, send_reports
from ...process.fork_signals import default_signals_in_forks
from ...store.selection import get_store
from .. import gathers, loading, logs
from ..announcements import announce_end, announce_start
from ..executor import call, delay_after_timeout, execute
from ..failures import give_up, refuse
from ..subprocesses import mark_child
from . import messages
from .child_event_loop import ChildEventLoop
from .django_state import DjangoState
from .environment import JobEnvironment

STOP_SIGNALS = {Ending.CANCELLED: signal.SIGUSR1, Ending.INTERRUPTED: signal.SIGUSR2}
_ENDINGS = {number: ending for ending, number in STOP_SIGNALS.items()} | {signal.SIGALRM: Ending.TIMED_OUT}


class ChildLoop:
    """Answers the worker's requests, most of which are jobs to run. See `messages`."""

    def __init__(self, role: spawn.Role) -> None:
        _, channel, *lock_fds = role.descriptors
        self._channel = private(Connection(channel))
        # While these are open the worker's session counts as alive, so nobody recovers this child's job.
        self._lock_fds = [private(FileIO(each)) for each in lock_fds]
        self._send_lock = threading.Lock()
        self._run: Run | None = None
        self._in_job = False
        self._progressed = threading.Event()
        self._reporter: threading.Thread | None = None
        self._event_loop = ChildEventLoop()
        self._tasks: dict[str, AnyTask] = {}
        if worker := role.details["worker"]:
            logs.set_worker(worker)
            mark_child(get_store(), role.details["session"])
        setproctitle(f"runbackground: worker {worker} child" if worker else "runbackground: child")

    def serve(self) -> None:
        """Run jobs until the worker says to leave, or closes the channel."""
        for number in spawn.STOP_SIGNALS:
            # systemd signals every process of a service, but the worker decides when a job stops.
            signal.signal(number, lambda *_: None)
        self._send(messages.PID, os.getpid())
        with default_signals_in_forks(*spawn.STOP_SIGNALS, *_ENDINGS):
            self._run_jobs()

    def _run_jobs(self) -> None:
        pools.start_small()
        environment = JobEnvironment(DjangoState.current())
        has_announced_start = False  # A child that only tries imports never sends the signal.
        while True:
            # Install the handlers before each job, because the last job may have replaced them.
            for number in _ENDINGS:
                signal.signal(number, self._on_signal)
            self._event_loop.run_until_readable(self._channel.fileno())
            try:
                request = self._channel.recv()
            except EOFError:
                return
            if isinstance(request, messages.Leave):
                idle_connections.close()
                return
            if isinstance(request, messages.Disconnect):
                idle_connections.close(only_spare=True)
                continue
            if not has_announced_start and isinstance(request, ClaimedJob | messages.AnnounceEnd):
                has_announced_start = True
                environment.run(announce_start, "child")
            answer = environment.run(self._answer, request)
            flush_output()
            with self._send_lock:
                self._run = None
                self._channel.send_bytes(messages.encode(messages.ANSWER, answer))
            if isinstance(request, ClaimedJob) and isinstance(answer, tuple) and answer[0] is State.FAILED:
                send_reports()  # The next job may kill this process.

    def _answer(self, request: messages.Request) -> object:
        match request:
            case ClaimedJob():
                return self._attempt(request)[1:]  # Leave out the job, which the worker already has.
            case messages.LoadProject(fatal):
                return loading.load_project(fatal, partial(self._send, messages.IMPORTING))
            case messages.LoadTask(name):
                try:
                    self._task(name)
                except UnknownTask as error:
                    return str(error)
            case messages.ChooseDelay(job):
                return delay_after_timeout(job)
            case messages.AnnounceEnd(outcome):
                announce_end(outcome)
        return None

    def _task(self, name: str) -> AnyTask:
        if name not in self._tasks:
            self._tasks[name] = loading.load_task(name)
        return self._tasks[name]

    def _attempt(self, job: ClaimedJob) -> Outcome:
        try:
            task = self._task(job.task)
        except UnknownTask as error:
            return refuse(job, error)
        run = self._run = Run(job, self._note_progress)
        try:
            return execute(task, run, self._invoke)
        except BaseException as error:
            outcome = give_up(run, error)
            announce_end(outcome)
            return outcome

    def _invoke(self, task: AnyTask, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
        assert self._run
        self._send(messages.STARTED)
        timeout = Spec.decode(self._run.job.spec).policy.timeout
        signal.setitimer(signal.ITIMER_REAL, timeout or 0)
        try:
            self._in_job = True
            if self._run.stopped_as:
                raise self._interruption(self._run)
            value = call(task, args, kwargs)
            return self._event_loop.run(gathers.wait_for(value), self._run) if isawaitable(value) else value
        finally:
            self._in_job = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _on_signal(self, number: int, _: object) -> None:
        if (run := self._run) and not run.stopped_as:
            run.stop(_ENDINGS[signal.Signals(number)])
            if self._in_job:
                self._event_loop.interrupt(self._interruption(run))

    @staticmethod
    def _interruption(run: Run) -> BaseException:
        return outcomes.timeout_error(run.job) if run.stopped_as is Ending.TIMED_OUT else JobCancelled()

    def _note_progress(self, run: Run) -> None:
        if not self._progressed.is_set():
            self._progressed.set()
        if self._reporter is None:
            self._reporter = threading.Thread(target=self._report_progress, name="background-progress", daemon=True)
            self._reporter.start()

    def _report_progress(self) -> None:
        while self._progressed.wait():
            self._progressed.clear()
            with self._send_lock:
                if self._run and self._run.progress:
                    self._channel.send_bytes(messages.encode(messages.PROGRESS, self._run.progress))
            time.sleep(PROGRESS_INTERVAL)

    def _send(self, kind: str, value: object = None) -> None:
        with self._send_lock:
            self._channel.send_bytes(messages.encode(kind, value))
