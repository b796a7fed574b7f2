"""What a worker needs from the program that runs it, and what it tells that program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..process import spawn
from .runners.child import Launch
from .shutdown import Exit


class Identity(NamedTuple):
    """Tells a worker from the earlier and later workers with its number."""

    number: int
    session: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """What runs a worker: a supervisor, a web server, or the command itself.

    Attributes:
        say: Shows a start-up message.
        launch: Starts a child process.
        replaceable: Whether a new process is started when this one exits.
        owns_process: Whether this process does nothing but run the worker.
        started: Called with the worker's identity, or with None if the worker has to stand by.
        finishing: Called from another thread when the worker has given up its number.
        heartbeat: Called once a poll, from the event loop.
        ended: Called from another thread when the worker ends, even if the loop is blocked.
        ended_with_running_jobs: Called before `ended` if some jobs could not be stopped.
    """

    say: Callable[[str], object]
    launch: Launch = spawn.spawn
    replaceable: bool = False
    owns_process: bool = False
    started: Callable[[Identity | None], None] = lambda identity: None
    finishing: Callable[[], None] = lambda: None
    heartbeat: Callable[[], None] = lambda: None
    ended: Callable[[Exit], None] = lambda reason: None
    ended_with_running_jobs: Callable[[Exit], None] = lambda reason: None
