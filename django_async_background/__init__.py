"""Background jobs and schedules for Django, with no server to run."""

from .backend import BackgroundBackend
from .control.job_details import get_progress
from .decorator import task
from .exceptions import (
    Fail,
    InvalidArguments,
    InvalidOption,
    JobCancelled,
    JobLost,
    ParentFailed,
    QueueBusy,
    QueueError,
    Retry,
    TaskTimeout,
    UnknownTask,
)
from .policy import Backoff
from .running import check_cancelled, progress
from .shortcuts import aenqueue, aenqueue_many, async_wait, enqueue, enqueue_many, wait
from .tasks import BackgroundTask

__all__ = [
    "BackgroundBackend",
    "BackgroundTask",
    "Backoff",
    "Fail",
    "InvalidArguments",
    "InvalidOption",
    "JobCancelled",
    "JobLost",
    "ParentFailed",
    "QueueBusy",
    "QueueError",
    "Retry",
    "TaskTimeout",
    "UnknownTask",
    "aenqueue",
    "aenqueue_many",
    "async_wait",
    "check_cancelled",
    "enqueue",
    "enqueue_many",
    "get_progress",
    "progress",
    "task",
    "wait",
]
