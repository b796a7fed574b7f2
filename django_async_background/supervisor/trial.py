"""A trial start of new code, in a new interpreter, before a reload relies on that code."""

import os
import signal
import socket
import tempfile
import time
from collections.abc import Set
from io import FileIO
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from setproctitle import setproctitle

from ..client.middleware import get_middleware
from ..exceptions import QueueError
from ..process import spawn
from ..process.descriptors import private
from ..process.spawn import Role
from ..store import versions
from ..store.queries.workers import require_known_format
from ..store.selection import get_store
from ..worker.runners.child import START_TIMEOUT, Launch
from . import channel
from .invocation import Invocation
from .preload import broken, preload

ROLE = "trial"

_OUTPUT_SHOWN = 4000  # bytes, from the end


class Trial:
    """The supervisor's side of a trial."""

    def __init__(self, invocation: Invocation, already_broken: Set[str]) -> None:
        self.failure: str | None = None  # set by `has_ended`
        self.deadline = time.monotonic() + START_TIMEOUT
        self._output = private(tempfile.TemporaryFile())  # noqa: SIM115
        self._socket, theirs = channel.pair()
        pipe_end, self._parent_pipe = spawn.parent_pipe()
        command, folder, environment = invocation
        details = {
            "command": command,
            "format": versions.FORMAT,
            "location": get_store().location,
            "broken": sorted(already_broken),
        }
        with theirs, FileIO(pipe_end):
            role = Role(ROLE, [pipe_end, theirs.fileno()], details)
            self._process = spawn.spawn(role, command, environment=environment, folder=folder, output=self._output)
        self.pid = self._process.pid

    def has_ended(self) -> bool:
        """Whether the trial is over. Once this has returned True, only `failure` may be used."""
        if (code := self._process.reap()) is not None:
            verdicts = {kind: value for kind, value, _ in channel.receive(self._socket)}
            if channel.STARTED not in verdicts:
                self.failure = verdicts.get(channel.FAILED) or self._does_not_start(spawn.describe_exit(code))
            self._close()
        elif time.monotonic() >= self.deadline:
            self.failure = self._does_not_start(f"it was still loading after {START_TIMEOUT:.0f} s")
            self.kill()
        else:
            return False
        return True

    def kill(self) -> None:
        """End a trial that is still running."""
        self._process.send(signal.SIGKILL)
        self._process.reap(block=True)
        self._close()

    def _does_not_start(self, cause: str) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_SHOWN))
        return f"The new code does not start: {cause}.\n{self._output.read().decode(errors='replace')}".strip()

    def _close(self) -> None:
        self._process.kill_group()
        for each in (self._output, self._socket, self._parent_pipe):
            each.close()


def serve(role: Role, launch: Launch) -> None:
    """Do what a worker does at its start, short of taking a number, and send the verdict."""
    setproctitle("runbackground: trial start")
    supervisor = private(socket.socket(fileno=role.descriptors[1]))
    try:
        failure = _find_failure(role.details, launch)
    except (QueueError, ImproperlyConfigured) as error:
        failure = f"The new code does not start: {error}"
    channel.send(supervisor, channel.FAILED if failure else channel.STARTED, failure)


def _find_failure(details: dict[str, Any], launch: Launch) -> str | None:
    # This comes before any use of the queue, which would upgrade it under the running workers.
    if details["format"] != versions.FORMAT:
        return (
            f"The new code needs format {versions.FORMAT} of the queue, and the running workers use "
            f"format {details['format']}. Restart runbackground instead."
        )
    store = get_store()
    # The supervisor could not recover the old workers' jobs, and nobody would run the waiting ones.
    if details["location"] != store.location:
        return (
            f"The new settings name the queue {store.location}, and the running workers use {details['location']}. "
            "To keep the queue across releases, set BACKGROUND_PATH. To change queues, restart runbackground."
        )
    preload(launch)
    if causes := [message for name, message in broken.items() if name not in details["broken"]]:
        return "\n".join(["The new code does not load:", *causes])
    get_middleware()  # No job can run without it.
    require_known_format(store)
    return None
