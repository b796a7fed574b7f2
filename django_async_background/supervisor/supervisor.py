"""Starts the workers, replaces those that die or stop responding, reloads them, and stops them."""

import logging
import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any

from ..config.workers import WorkersConfig
from ..core.jobs import Ending
from ..exceptions import QueueError, WorkerFailed
from ..process import spawn
from ..process.wakeup import Wakeup
from ..store.selection import get_store
from ..worker.recovery import recover_session
from ..worker.runners.child_pool import ChildPool
from ..worker.shutdown import Exit
from . import handover
from .hangups import Hangups
from .invocation import Invocation
from .launcher import Launcher
from .old_workers import OldWorkers
from .reloader import Watcher
from .supervised_worker import SupervisedWorker

logger = logging.getLogger(__name__)

_RELOAD_CHECK_INTERVAL = 0.5


class Supervisor:
    """The parent of the worker processes.

    It starts no threads, so that it can fork safely. It never imports a task or runs a task's code.
    """

    def __init__(
        self,
        workers_config: WorkersConfig,
        choices: Sequence[int | str],
        details: dict[str, Any],
        invocation: Invocation | None,
        inherited: handover.State | None,
        *,
        watch: bool,
    ) -> None:
        """Each of `choices` is a worker number or "auto". `details` go to each new process.

        `invocation` is None under `call_command`. `inherited` is what this process knew before a
        reload. With `watch`, the workers restart whenever the code changes.
        """
        self._launcher = Launcher(details, fresh_interpreters=watch)
        self._workers = [SupervisedWorker(choice, self._launcher) for choice in choices]
        self._old = OldWorkers(workers_config)
        self._burst = details["burst"]
        self._hangups = Hangups(invocation, inherited and inherited["hangups"])
        self._adopts_orphans = os.getpid() == 1
        if inherited:
            logger.info("Reloaded in %s. New workers are taking over.", os.getcwd())
            self._adopts_orphans = inherited["adopts_orphans"]
            self._old.adopt(inherited["workers"], self._workers)
        self._watcher = Watcher() if watch else None
        self._watch_at = 0.0 if watch else inf
        self._stop_signals = 0
        self._failure: str | None = None
        self._burst_found_work = False
        self._wakeup = Wakeup()

    def run(self) -> None:
        """Supervise until every worker has stopped. Raises WorkerFailed if one cannot start."""
        signal.set_wakeup_fd(self._wakeup.writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in spawn.STOP_SIGNALS:
            signal.signal(number, self._on_stop_signal)
        if not self._burst:
            self._hangups.listen()
        handover.release_signals()
        try:
            self._adopts_orphans |= self._launcher.start_fork_server()
            while self._step():
                self._sleep()
            if self._stop_signals < 2:
                self._launcher.finish()
        finally:
            self._launcher.stop()
            self._hangups.cancel_reload()
        if self._failure:
            raise WorkerFailed(self._failure)

    def _on_stop_signal(self, *_: object) -> None:
        self._stop_signals += 1

    @property
    def _is_stopping(self) -> bool:
        return bool(self._stop_signals or self._failure or self._hangups.terminal_has_closed)

    @property
    def _all_workers(self) -> list[SupervisedWorker]:
        return [*self._workers, *self._old.workers]

    def _step(self) -> bool:
        """Do whatever is due. Returns whether the loop should go on."""
        # This is read first. A step that blocks must not make the workers seem to have been silent.
        now = time.monotonic()
        self._launcher.update(restart=not self._is_stopping)
        self._update_workers()
        if self._is_stopping:
            self._hangups.cancel_reload()
        elif self._hangups.update(self._already_broken):
            self._execute_afresh()
        if self._adopts_orphans:
            self._reap_orphans()
        if now >= self._watch_at:
            self._reload_if_changed()
        if self._burst_found_work and not any(worker.process for worker in self._all_workers):
            # A job may have enqueued another for a worker that had already exited.
            self._burst_found_work = False
            for worker in self._workers:
                worker.due = 0
        for worker in self._all_workers:
            self._start_stop_or_kill(worker, now)
        if self._is_stopping:
            return any(worker.process for worker in self._all_workers)
        return bool(self._watcher) or any(worker.process or worker.due < inf for worker in self._all_workers)

    def _update_workers(self) -> None:
        """Handle the workers' messages and exits."""
        for index, worker in enumerate(self._workers):
            worker.read_messages()
            if worker.process and worker.is_finishing:
                self._workers[index] = self._old.add_recycled(worker)
            elif (code := worker.reap()) is not None:
                self._after_exit(worker, code)
        for worker in list(self._old.workers):
            worker.read_messages()
            if (code := worker.reap()) is not None:
                self._after_old_exit(worker, code)
        self._old.update(self._workers)

    def _already_broken(self) -> set[str]:
        """The modules and entries that none of the latest workers could load. A reload cannot make that worse."""
        ready = [worker for worker in self._all_workers if worker.is_ready]
        starting = [worker for worker in self._all_workers if worker.broken]  # A worker reports these first.
        latest = [worker for worker in ready if not worker.is_finishing] or ready[-1:] or starting
        return set.intersection(*(worker.broken for worker in latest)) if latest else set()

    def _execute_afresh(self) -> None:
        """Become the new code's supervisor. This returns only if that has not happened."""
        assert self._hangups.invocation
        with handover.Handover() as next_supervisor:
            # Signals are now held for the next supervisor, but one may have come just before.
            if not (self._is_stopping or self._hangups.is_pending):
                state = {
                    "workers": OldWorkers.export(self._all_workers, next_supervisor),
                    "hangups": self._hangups.export(),
                    "adopts_orphans": self._adopts_orphans,
                }
                next_supervisor.execute(self._hangups.invocation, state)

    def _may_start(self, worker: SupervisedWorker) -> bool:
        return not (self._is_stopping or self._launcher.loading_socket is not None or self._old.blocks(worker))

    def _start_stop_or_kill(self, worker: SupervisedWorker, now: float) -> None:
        if self._stop_signals > 1:
            worker.told_to_stop = True
            worker.kill()
        elif self._is_stopping and not worker.told_to_stop:
            worker.stop()
        elif now < worker.due:
            return
        elif worker.process:
            if not worker.told_to_stop:
                logger.error("%s has stopped answering, so it is being killed.", worker)
            worker.kill()
        elif self._may_start(worker):
            self._start(worker)

    def _start(self, worker: SupervisedWorker) -> None:
        try:
            worker.start([each.choice for each in self._workers])
        except OSError as error:  # The other workers would die with the supervisor.
            wait = worker.back_off()
            logger.error("%s cannot get a process: %s. Trying again in %.1f s.", worker, error, wait)
            worker.due = time.monotonic() + wait

    def _after_exit(self, worker: SupervisedWorker, code: int) -> None:
        cause = _cause(worker, code)
        worker.due = 0
        if worker.told_to_stop:
            pass  # The exit was expected, so a successor may start at once.
        elif code == Exit.REPLACE:
            worker.replaces = worker.identity
        elif self._burst and code in (Exit.STOPPED, Exit.WORKED):
            worker.due = inf
            self._burst_found_work |= code == Exit.WORKED
        elif not worker.has_started and self._watcher:
            logger.error("%s cannot start: %s. Waiting for the code to change.", worker, cause.rstrip("."))
            worker.due = inf
        elif not worker.has_started and code > 0:
            self._failure = f"{worker} cannot start: {cause}"
        else:
            wait = worker.back_off()
            logger.error("%s has ended: %s. Restarting it in %.1f s.", worker, cause.rstrip("."), wait)
            worker.due = time.monotonic() + wait
        # A successor that starts at once recovers the jobs itself.
        if worker.told_to_stop or worker.due > time.monotonic() or not self._may_start(worker):
            self._recover_jobs(worker)

    def _after_old_exit(self, worker: SupervisedWorker, code: int) -> None:
        if not (worker.told_to_stop or code in (Exit.STOPPED, Exit.REPLACE)):
            logger.error("%s has ended: %s.", worker, _cause(worker, code).rstrip("."))
        self._burst_found_work |= self._burst
        self._old.remove(worker)
        self._recover_jobs(worker)

    def _recover_jobs(self, worker: SupervisedWorker) -> None:
        if not (worker.identity and worker.predecessor):
            return
        number, session = worker.identity
        store, ended = get_store(), []
        try:
            store.mark_dead(*worker.predecessor)
            ending = Ending.INTERRUPTED if worker.told_to_stop else None
            ended = recover_session(store, number, session, default_ending=ending)
        except QueueError as error:
            logger.warning(
                "The jobs of worker %s will be recovered when a worker can reach the queue: %s", number, error
            )
        finally:
            store.close()
        if ended:
            children = ChildPool(self._launcher.launch)
            children.announce(ended)
            children.close()
            for each in self._all_workers:
                each.reset_watchdog()  # Their heartbeats have not been read in the meantime.

    def _reload_if_changed(self) -> None:
        assert self._watcher
        if changed := self._watcher.changed_file():
            logger.info("%s changed, reloading.", changed)
            for worker in self._all_workers:
                worker.has_started = False
                worker.stop()
                worker.due = min(worker.due, time.monotonic() + 1) if worker.process else 0
        self._watch_at = time.monotonic() + _RELOAD_CHECK_INTERVAL

    def _reap_orphans(self) -> None:
        """Reap the orphans that this process inherits, as a subreaper or as PID 1."""
        known = {pid for worker in self._all_workers for pid in (*worker.pids, *worker.launcher.pids)}
        known.update(self._hangups.pids)
        with suppress(ChildProcessError):
            # WNOWAIT does not reap, so `SupervisedWorker.reap` still gets its own exit codes.
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in known:
                    break
                os.waitpid(ended.si_pid, 0)

    def _sleep(self) -> None:
        """Wait for a signal, a worker's message, or the next deadline."""
        deadlines = [worker.due for worker in self._all_workers if worker.process or self._may_start(worker)]
        sockets = [worker.socket.fileno() for worker in self._all_workers if worker.socket]
        if (loading := self._launcher.loading_socket) is not None:
            deadlines.append(self._launcher.load_by)
            sockets.append(loading)
        if not self._is_stopping:
            deadlines.append(self._hangups.due)
        until = min(self._watch_at, time.monotonic() + 3600, *deadlines)
        timeout = max(0, until - time.monotonic())
        readable, _, _ = select.select([self._wakeup.fileno(), *sockets], [], [], timeout)
        if self._wakeup.fileno() in readable:
            self._wakeup.clear()
        # A deadline of zero means "at once", and is not a time that can be overslept.
        overslept = time.monotonic() - until
        if 1 < overslept < until:
            # This process was frozen, perhaps with its whole container. The workers were probably
            # frozen too, so their silence does not count.
            for worker in self._all_workers:
                worker.reset_watchdog()


def _cause(worker: SupervisedWorker, code: int) -> str:
    return worker.failure or spawn.describe_exit(code)
