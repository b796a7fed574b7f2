"""Django's TaskResult for a running or stored job."""

import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.conf import settings

from ..compat.task_result import new_result, set_return_value
from ..compat.tasks import TaskError, TaskResult, TaskResultStatus
from ..core.dotted_paths import path_of
from ..core.jobs import Attempt, ClaimedJob, Job, State
from ..core.lanes import Lane
from ..core.payload import decode, decode_value
from ..core.timestamps import to_datetime
from ..exceptions import JobCancelled, JobExpired, UnreadableValue
from .task import BackgroundTask, altered

AnyTask = BackgroundTask[..., Any]

READY, RUNNING, SUCCESSFUL = TaskResultStatus.READY, TaskResultStatus.RUNNING, TaskResultStatus.SUCCESSFUL
_STATUSES = {
    State.RUNNING: RUNNING,
    State.SUCCEEDED: SUCCESSFUL,
    State.FAILED: TaskResultStatus.FAILED,
    State.CANCELLED: TaskResultStatus.FAILED,
}


class UnreadableArguments(list[Any]):
    """The positional arguments, as plain JSON, of a job that has a type which this process lacks."""

    error: UnreadableValue


def running_result(task: AnyTask, job: ClaimedJob) -> "TaskResult[..., Any]":
    """Return the result of a job whose attempt is starting."""
    task = with_fields(task, job.priority, Lane.decode(job.lane).queue, job.run_after)
    result = new_result(task, job.id, _arguments(job.payload), moment(job.enqueued), RUNNING, moment(job.started))
    if job.earlier:
        _add_attempts(result, [*job.earlier, Attempt(job.worker, job.started, None, None, number=job.attempt)])
    else:
        result.worker_ids.append(str(job.worker))
    return result


def stored_result(task: AnyTask, job: Job) -> "TaskResult[..., Any]":
    """Return the result of a job that was read from the queue with its payload."""
    assert job.payload is not None
    task = with_fields(task, job.priority, job.lane.queue, job.run_after)
    result = new_result(task, job.id, _arguments(job.payload), moment(job.enqueued), _STATUSES.get(job.state, READY))
    _add_attempts(result, job.attempts)
    if job.state is State.CANCELLED and job.exception != path_of(JobExpired):
        add_error(result, path_of(JobCancelled), "The job was cancelled.")
    elif job.state in (State.FAILED, State.CANCELLED) and job.started is None:
        add_error(result, job.exception or "", f"{job.exception}: {job.error}")
    if job.finished is not None:
        finish(result, result.status, job.finished, job.result)
    return result


def finish(result: "TaskResult[..., Any]", status: TaskResultStatus, when: float, returned: str | None) -> None:
    """Mark the result as finished. `returned` is the stored return value."""
    if returned is not None:
        set_return_value(result, decode_value(returned))
    object.__setattr__(result, "status", status)
    object.__setattr__(result, "finished_at", moment(when))


def add_error(result: "TaskResult[..., Any]", exception: str, traceback: str) -> None:
    """Add an error to the result. `exception` is the dotted path of its class."""
    result.errors.append(_Error(exception_class_path=exception, traceback=traceback))


def with_fields(task: AnyTask, priority: int, queue_name: str, run_after: float | None) -> AnyTask:
    """Return the task with the priority, queue and start time of one of its jobs."""
    if task.priority == priority and task.queue_name == queue_name and run_after is None:
        return task
    return altered(task, priority=priority, queue_name=queue_name, run_after=earliest_start(run_after))


def earliest_start(run_after: float | None) -> datetime | None:
    """Return a job's `run_after` as a datetime. The caller chose it, so it may be as far as `datetime.max`."""
    return None if run_after is None else to_datetime(run_after, _zone())


def moment(timestamp: float) -> datetime:
    """Return a timestamp as a datetime that is aware or naive, like `timezone.now()`."""
    return datetime.fromtimestamp(timestamp, _zone())


@cache
def _zone() -> Any:
    return UTC if settings.USE_TZ else None


def forget_zone() -> None:
    """Read USE_TZ again at the next use."""
    _zone.cache_clear()


def _arguments(payload: str) -> Sequence[Any]:
    """A job that cannot run here still needs a result, which reports its status and its errors."""
    try:
        return decode_value(payload)  # type: ignore[no-any-return]
    except UnreadableValue as error:
        args, kwargs = decode(payload)
        args = UnreadableArguments(args)
        args.error = error
        return args, kwargs


def _add_attempts(result: "TaskResult[..., Any]", attempts: Sequence[Attempt]) -> None:
    for attempt in attempts:
        # Django counts the attempts by this list, so those that the store has dropped need a place too.
        result.worker_ids.extend([""] * (attempt.number - 1 - len(result.worker_ids)))
        result.worker_ids.append(str(attempt.worker))
        if attempt.exception:
            add_error(result, attempt.exception, attempt.traceback or "")
    if attempts:
        object.__setattr__(result, "started_at", moment(attempts[0].started))
        object.__setattr__(result, "last_attempted_at", moment(attempts[-1].started))


class _Error(TaskError):
    __slots__ = ()

    @property
    def exception_class(self) -> type[BaseException]:
        """Also finds a nested class, such as a model's DoesNotExist, which Django cannot."""
        try:
            return super().exception_class
        except ImportError:
            with suppress(ImportError, AttributeError, ValueError):
                found = pkgutil.resolve_name(self.exception_class_path)
                if isinstance(found, type) and issubclass(found, BaseException):
                    return found
            raise
