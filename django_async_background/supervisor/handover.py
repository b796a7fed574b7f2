"""Executing the supervisor afresh, while the processes that it has started keep running.

They stay its children, and the descriptors that lead to them stay open. An environment variable
describes them to the new code. That code may be a newer release of this package, so a key of the
description must keep its meaning for as long as the queue's format stays the same.
"""

import json
import logging
import os
import signal
import socket
from io import FileIO
from typing import Any, Self

from ..process.descriptors import private
from ..process.spawn import STOP_SIGNALS, close_and_flush
from .invocation import HANDOVER_VARIABLE, Invocation

logger = logging.getLogger(__name__)

State = dict[str, Any]  # JSON

# These would kill the new interpreter before it has handlers. A blocked signal waits instead.
_HELD_SIGNALS = (*STOP_SIGNALS, signal.SIGHUP)


class Handover:
    """The old code's side. Inside the `with` block, signals are held for the new code."""

    def __init__(self) -> None:
        self._kept: list[int] = []

    def __enter__(self) -> Self:
        signal.pthread_sigmask(signal.SIG_BLOCK, _HELD_SIGNALS)
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self._kept:
            os.set_inheritable(descriptor, False)
        release_signals()

    def keep(self, resource: socket.socket | FileIO) -> int:
        """Keep this open for the new code, and return its descriptor."""
        self._kept.append(descriptor := resource.fileno())
        os.set_inheritable(descriptor, True)
        return descriptor

    def execute(self, invocation: Invocation, state: State) -> None:
        """Replace this program. If that is not possible, this logs the cause and returns."""
        environment = {**invocation.environment, HANDOVER_VARIABLE: json.dumps({**state, "folder": invocation.folder})}
        close_and_flush()
        try:
            os.chdir(invocation.folder)
            os.execve(invocation.command[0], invocation.command, environment)
        except OSError as error:
            logger.error("Not reloading, and the workers carry on. The command cannot be run: %s", error)


def receive() -> State | None:
    """What the old code has handed over, if this process has just been reloaded."""
    text = os.environ.pop(HANDOVER_VARIABLE, None)
    return json.loads(text) if text else None


def release_signals() -> None:
    """Deliver the signals that have been held. Call this once they have handlers."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HELD_SIGNALS)


def kept_socket(descriptor: int) -> socket.socket:
    """The socket that `Handover.keep` kept. It does not block."""
    os.set_inheritable(descriptor, False)
    kept = private(socket.socket(fileno=descriptor))
    kept.setblocking(False)
    return kept


def kept_pipe(descriptor: int) -> FileIO:
    """The writing end of a pipe that `Handover.keep` kept."""
    os.set_inheritable(descriptor, False)
    return private(FileIO(descriptor, "w"))
