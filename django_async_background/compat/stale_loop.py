"""The mark by which asyncio knows that a thread is running an event loop."""

import sys
from asyncio import BaseEventLoop, _get_running_loop, _set_running_loop
from functools import partial
from types import FrameType
from typing import Any


def forget_running_loop() -> None:
    """Remove a mark that a job has left on this thread, as Playwright's sync API does.

    Django would refuse every later query on the thread, and asyncio every new loop. Such a loop is
    suspended in a greenlet, and gets its mark back if a later job resumes that greenlet.
    """
    if _get_running_loop() is None:
        return
    _set_running_loop(None)
    if greenlet := sys.modules.get("greenlet"):
        tracer = greenlet.gettrace()  # Each thread has its own.
        if getattr(tracer, "func", None) is not _mark_resumed_loop:
            greenlet.settrace(partial(_mark_resumed_loop, tracer))


def _mark_resumed_loop(other_tracer: Any, event: str, greenlets: object) -> None:
    """Runs on top of the stack of each greenlet that is switched to."""
    frame: FrameType | None = sys._getframe() if _get_running_loop() is None else None
    while frame:
        if frame.f_code is BaseEventLoop.run_forever.__code__:
            _set_running_loop(frame.f_locals["self"])
            break
        frame = frame.f_back
    if other_tracer:
        other_tracer(event, greenlets)
