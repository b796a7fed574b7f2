"""Starts the workers, replaces those that die or fall silent, and stops them. It has no threads, so it can fork."""

import logging
import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any

from ..config.queue import get_store
from ..exceptions import QueueError, WorkerFailed
from ..jobs import Ending
from . import processes, roles
from .bell import Bell
from .departure import Exit
from .post import Post
from .processes import Process, Role
from .recovery import recover
from .reloading import Watcher

logger = logging.getLogger(__name__)

_RELOAD_CHECK = 0.5


class Supervisor:
    def __init__(
        self, choices: Sequence[int | str], details: dict[str, Any], command: Sequence[str] | None, reload: bool
    ) -> None:
        """`details` go to each worker. `command` starts a fresh interpreter: see `processes.spawn`."""
        self._posts = [Post(choice, self._launch) for choice in choices]
        self._details = details
        self._command = command
        self._watcher = Watcher() if reload else None
        self._watch_at = 0.0 if reload else inf
        self._signals = 0
        self._failure: str | None = None
        self._burst_found_work = False
        self._bell = Bell()

    def run(self) -> None:
        signal.set_wakeup_fd(self._bell.pull.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in processes.STOP_SIGNALS:
            signal.signal(number, self._on_stop_signal)
        while self._turn():
            self._sleep()
        if self._failure:
            raise WorkerFailed(self._failure)

    def _on_stop_signal(self, *_: object) -> None:
        self._signals += 1

    @property
    def _is_stopping(self) -> bool:
        return bool(self._signals or self._failure)

    def _turn(self) -> bool:
        for post in self._posts:
            post.listen()
            if (code := post.reap()) is not None:
                self._after_exit(post, code)
        if os.getpid() == 1:
            self._reap_orphans()
        now = time.monotonic()
        if now >= self._watch_at:
            self._reload_if_changed()
        if self._burst_found_work and not any(post.process for post in self._posts):
            # A job may have enqueued another for a worker that had already left.
            self._burst_found_work = False
            for post in self._posts:
                post.due = 0
        for post in self._posts:
            self._direct(post, now)
        if self._is_stopping:
            return any(post.process for post in self._posts)
        return bool(self._watcher) or any(post.process or post.due < inf for post in self._posts)

    def _direct(self, post: Post, now: float) -> None:
        if self._signals > 1:
            post.told_to_stop = True
            post.kill()
        elif self._is_stopping and not post.told_to_stop:
            post.stop()
        elif now < post.due:
            return
        elif post.process:
            if not post.told_to_stop:
                logger.error("%s has stopped answering, so it is being killed.", post)
            post.kill()
        elif not self._is_stopping:
            post.start({**self._details, "starting": [each.choice for each in self._posts]})

    def _after_exit(self, post: Post, code: int) -> None:
        cause = post.failure or (f"it was killed by signal {-code}" if code < 0 else f"it exited with code {code}")
        post.due = 0
        if post.told_to_stop or code == Exit.REPLACE:
            pass
        elif self._details["burst"] and code in (Exit.STOPPED, Exit.WORKED):
            post.due = inf
            self._burst_found_work |= code == Exit.WORKED
        elif not post.has_started and self._watcher:
            logger.error("%s cannot start: %s. Waiting for the code to change.", post, cause.rstrip("."))
            post.due = inf
        elif not post.has_started and code > 0:
            self._failure = f"{post} cannot start: {cause}"
        else:
            wait = post.back_off()
            logger.error("%s has ended: %s. Restarting it in %.1f s.", post, cause.rstrip("."), wait)
            post.due = time.monotonic() + wait
        # A successor that starts at once does this itself.
        if post.number and post.last_seated and (post.told_to_stop or self._is_stopping or post.due > time.monotonic()):
            self._put_back_jobs(*post.last_seated, Ending.INTERRUPTED if post.told_to_stop else None)

    @staticmethod
    def _put_back_jobs(number: int, pid: int, ending: Ending | None) -> None:
        store = get_store()
        try:
            store.bury(number, pid)
            recover(store, number, unless_told=ending)
        except QueueError as error:
            logger.warning("The jobs of worker %s go back when a worker can reach the queue: %s", number, error)
        finally:
            store.close()

    def _reload_if_changed(self) -> None:
        assert self._watcher
        if changed := self._watcher.changed_file():
            logger.info("%s changed, reloading.", changed)
            for post in self._posts:
                post.has_started = False
                post.stop()
                post.due = min(post.due, time.monotonic() + 1) if post.process else 0
        self._watch_at = time.monotonic() + _RELOAD_CHECK

    def _reap_orphans(self) -> None:
        known = {pid for post in self._posts for pid in post.pids}
        with suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid not in known:
                os.waitpid(ended.si_pid, 0)

    def _launch(self, role: Role) -> Process:
        if processes.can_fork() and not self._watcher:
            return processes.fork(role, roles.play)
        return processes.spawn(role, self._command)

    def _sleep(self) -> None:
        posts = [post for post in self._posts if post.process or not self._is_stopping]
        until = min(self._watch_at, time.monotonic() + 3600, *(post.due for post in posts))
        links = [post.link.fileno() for post in self._posts if post.link]
        if (
            self._bell.fileno()
            in select.select([self._bell.fileno(), *links], [], [], max(0, until - time.monotonic()))[0]
        ):
            self._bell.hear()
        if 1 < time.monotonic() - until < until:
            # This process was frozen too, with its container perhaps, so the workers' silence means nothing.
            for post in self._posts:
                post.extend_watch()
