"""Steps that put the job back until a time, other jobs, or a message. Waiting holds no slot."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NoReturn, TypeVar, overload

from django.conf import settings

from ..client import in_tests
from ..client.parents import parent_ids, return_values
from ..compat.tasks import TaskResult
from ..core.options import Duration
from ..core.payload import decode_value
from ..durations import parse_duration
from ..exceptions import ParentFailed
from ..store.queries import steps
from ..store.queries.steps import Step
from ..store.selection import get_store
from .async_bridge import on_sync_thread
from .journal import current_journal
from .scopes import innermost

R = TypeVar("R")
Limit = Duration | datetime | None

_BAD_OUTCOMES = {"failed": "failed", "cancelled": "was cancelled", "missing": "is not in the queue"}


def sleep(name: str, until: Duration | datetime) -> None:
    """Put the job back for a length of time, or until a datetime."""
    step = _Wait("sleep", name, until)
    if step.stored is None:
        step.begin()
        if not step.is_due:
            step.suspend()
        step.finish(None)


@overload
def wait(name: str, jobs: Iterable[str], *, timeout: Limit = None) -> list[Any]: ...
@overload
def wait(name: str, jobs: "Iterable[TaskResult[..., R]]", *, timeout: Limit = None) -> list[R]: ...
@overload
def wait(name: str, jobs: "Iterable[TaskResult[..., Any] | str]", *, timeout: Limit = None) -> list[Any]: ...
def wait(name: str, jobs: Iterable[Any], *, timeout: Limit = None) -> list[Any]:
    """Put the job back until these results or ids have succeeded, and return their return values.

    Raises ParentFailed as soon as one of them fails, and TimeoutError after `timeout`.
    """
    step = _Wait("wait", name, timeout)
    if step.stored is not None:
        return list(step.result())
    ids, _ = parent_ids(jobs, "steps.wait")
    if step.journal.job.id in ids:
        raise ValueError(f"Step {name!r} waits for its own job, so it would never end.")
    step.begin()
    in_tests.release_for_test(get_store())  # A TestCase's transaction still has the jobs that we have enqueued.
    outcomes = step.journal.query(steps.await_jobs, ids)
    for outcome, words in _BAD_OUTCOMES.items():
        if outcome in outcomes:
            # This is not stored, so that the job can go on once both jobs have been retried.
            raise ParentFailed(f"Step {name!r} waited for job {outcomes[outcome]}, which {words}.")
    if "pending" in outcomes:
        step.suspend_or_time_out()
    return list(step.finish(step.journal.query(lambda *_: return_values(ids))))


def receive(name: str, *, timeout: Limit = None) -> Any:
    """Put the job back until `send` gives it a message of this name, and return the message's value.

    Raises TimeoutError after `timeout`.
    """
    step = _Wait("receive", name, timeout)
    if step.stored is not None:
        return step.result()
    step.begin()
    if (message := step.journal.query(steps.next_message, name)) is None:
        step.suspend_or_time_out()
    message_id, payload = message
    (_, _, value), _ = decode_value(payload)
    return step.finish(value, message_id)


async def asleep(name: str, until: Duration | datetime) -> None:
    """Like `sleep`, for async code."""
    await on_sync_thread(sleep, name, until)


@overload
async def await_jobs(name: str, jobs: Iterable[str], *, timeout: Limit = None) -> list[Any]: ...
@overload
async def await_jobs(name: str, jobs: "Iterable[TaskResult[..., R]]", *, timeout: Limit = None) -> list[R]: ...
@overload
async def await_jobs(
    name: str, jobs: "Iterable[TaskResult[..., Any] | str]", *, timeout: Limit = None
) -> list[Any]: ...
async def await_jobs(name: str, jobs: Iterable[Any], *, timeout: Limit = None) -> list[Any]:
    """Like `wait`, for async code."""
    return await on_sync_thread(lambda: wait(name, jobs, timeout=timeout))


async def areceive(name: str, *, timeout: Limit = None) -> Any:
    """Like `receive`, for async code."""
    return await on_sync_thread(receive, name, timeout=timeout)


class _Wait:
    """One waiting step. Its deadline is fixed when the job first comes to it."""

    def __init__(self, kind: str, name: str, limit: Limit) -> None:
        if (journal := current_journal()) is None:
            raise RuntimeError(
                f"steps.{kind} works only in a job that is in the queue. In a test, enqueue and drain()."
            )
        self.journal, self._name = journal, name
        key, now = innermost(journal.root).next_key(name), journal.now()
        self.stored = journal.finished.get(kind + key)
        self._step = Step(
            key, kind, now, until=_deadline(name, limit, now) if limit is not None or kind == "sleep" else None
        )
        self._is_saved = False

    def begin(self) -> None:
        self.journal.begin(self._name)
        if begun := self.journal.query(steps.unfinished, self._step.kind, self._step.key):
            self._step, self._is_saved = begun, True

    @property
    def is_due(self) -> bool:
        return self._step.until is not None and self.journal.now() >= self._step.until

    def suspend(self) -> NoReturn:
        if not self._is_saved:
            self.journal.save(self._step, durable=self._step.until is not None)  # Only a deadline could be lost.
        self.journal.exit.suspend(self._name, self._step)

    def suspend_or_time_out(self) -> NoReturn:
        if not self.is_due:
            self.suspend()
        # The job may catch the error and go on, so a later attempt must get the error too.
        self.journal.save(self._step._replace(finished=self.journal.now()))
        raise self._timeout()

    def finish(self, value: object, message: str | None = None) -> Any:
        self.stored = self.journal.encode(self._name, value)
        finished = self._step._replace(finished=self.journal.now(), value=self.stored)
        # A sleep's stored deadline would end it again.
        self.journal.save(finished, durable=not (finished.kind == "sleep" and self._is_saved), message=message)
        return self.result()

    def result(self) -> Any:
        if not self.stored:
            raise self._timeout()
        return self.journal.decode(self._name, self.stored)

    def _timeout(self) -> TimeoutError:
        return TimeoutError(f"Step {self._name!r} has waited until its timeout.")


def _deadline(name: str, limit: object, now: float) -> float:
    if not isinstance(limit, datetime):
        try:
            return now + parse_duration(limit)
        except ValueError as error:
            raise ValueError(f"The time of step {name!r} {error}") from None
    if settings.USE_TZ and limit.utcoffset() is None:
        raise ValueError(f"The time of step {name!r} must be an aware datetime, not the naive {limit}.")
    return limit.timestamp()
