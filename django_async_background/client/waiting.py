"""Waiting for a job to finish."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from asgiref.sync import sync_to_async

from ..compat.asgiref import sync_side_may_be_in_transaction
from ..compat.commit import open_transactions
from ..compat.tasks import TaskResult
from . import commit_hooks
from .backend_lookup import get_backend

_SHORTEST_PAUSE = 0.0005
_LONGEST_PAUSE = 0.1


def wait(result: "TaskResult[..., Any] | str", timeout: float | None = None) -> "TaskResult[..., Any]":
    """Wait until the job with this result or id has finished, and return its result.

    Raises TimeoutError after `timeout` seconds. A failed job raises nothing: read its `status`.
    """
    if isinstance(result, str):
        result = get_backend("default").get_result(result)
    _refuse_endless_wait(result.id)
    for pause in _pauses(result, timeout):
        time.sleep(pause)
        result.refresh()
    return result


async def async_wait(result: "TaskResult[..., Any] | str", timeout: float | None = None) -> "TaskResult[..., Any]":
    """Like `wait`, without blocking the event loop."""
    if isinstance(result, str):
        result = await get_backend("default").aget_result(result)
    if commit_hooks.pending_result(result.id) and sync_side_may_be_in_transaction():
        await sync_to_async(_refuse_endless_wait)(result.id)
    for pause in _pauses(result, timeout):
        await asyncio.sleep(pause)
        await result.arefresh()
    return result


def _refuse_endless_wait(job_id: str) -> None:
    if commit_hooks.pending_result(job_id) and open_transactions():
        raise RuntimeError(f"Job {job_id} starts after this transaction commits. Wait for it outside atomic().")


def _pauses(result: "TaskResult[..., Any]", timeout: float | None) -> Iterator[float]:
    """Yield the pause before each poll: a tenth of the time waited so far, within limits."""
    began = time.monotonic()
    if not result.is_finished:
        yield 0
    while not result.is_finished:
        waited = time.monotonic() - began
        if timeout is not None and waited >= timeout:
            advice = "" if result.attempts else " Is a worker running? Check with `manage.py background status`."
            raise TimeoutError(f"Job {result.id} is still {result.status} after {timeout} s.{advice}")
        pause = min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        yield pause if timeout is None else min(pause, timeout - waited)
