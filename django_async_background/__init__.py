"""Background jobs and schedules for Django, with no server to run."""

from .client.backend import BackgroundBackend
from .client.decorator import task
from .client.parents import aparent_results, parent_results
from .client.progress import progress
from .client.shortcuts import aenqueue, aenqueue_many, enqueue, enqueue_many
from .client.task import BackgroundTask
from .client.waiting import async_wait, wait
from .control.jobs import get_progress
from .core.backoff import Backoff
from .core.current_job import check_cancelled, current_job
from .core.value_types import register_type
from .exceptions import (
    CommitUnknown,
    Fail,
    InvalidArguments,
    InvalidOption,
    JobCancelled,
    JobExpired,
    JobFinished,
    JobInterrupted,
    JobLost,
    JobSuspended,
    ParentFailed,
    QueueBusy,
    QueueError,
    Retry,
    TaskTimeout,
    UnknownTask,
    UnreadableValue,
)

__all__ = [
    "BackgroundBackend",
    "BackgroundTask",
    "Backoff",
    "CommitUnknown",
    "Fail",
    "InvalidArguments",
    "InvalidOption",
    "JobCancelled",
    "JobExpired",
    "JobFinished",
    "JobInterrupted",
    "JobLost",
    "JobSuspended",
    "ParentFailed",
    "QueueBusy",
    "QueueError",
    "Retry",
    "TaskTimeout",
    "UnknownTask",
    "UnreadableValue",
    "aenqueue",
    "aenqueue_many",
    "aparent_results",
    "async_wait",
    "check_cancelled",
    "current_job",
    "enqueue",
    "enqueue_many",
    "get_progress",
    "parent_results",
    "progress",
    "register_type",
    "task",
    "wait",
]
