"""Sending `process_started`, and Django's `task_finished`."""

import logging
from contextlib import suppress
from typing import Any

from asgiref.sync import sync_to_async

from ..client import results
from ..client.backend import BackgroundBackend
from ..client.lookup import find_queued_task
from ..compat.receivers import has_effect, may_block
from ..compat.tasks import TaskResult, TaskResultStatus, signals
from ..core import errors
from ..core.dotted_paths import path_of
from ..core.jobs import Outcome, State
from ..core.reports import no_events_from_logs
from ..exceptions import JobCancelled
from ..signals import process_started
from . import logs

logger = logging.getLogger(__name__)


def announce_start(role: str) -> None:
    """Send `process_started`. Django logs a receiver's error."""
    process_started.send_robust(BackgroundBackend, role=role, worker=logs.worker_number())


def announce_end(outcome: Outcome) -> None:
    """Send `task_finished` for a job whose attempt could not send it. This imports the task."""
    try:
        result = results.running_result(find_queued_task(outcome.job.task), outcome.job)
        record_failure(result, outcome)
        send_finished(result)
    except BaseException as error:
        logger.error("task_finished could not be sent for job %s: %s", outcome.job.id, errors.message_of(error))


def record_failure(result: "TaskResult[..., Any]", outcome: Outcome) -> None:
    """Mark the result as failed, unless the job will run again."""
    if outcome.state is not State.SCHEDULED:
        results.add_error(result, outcome.exception or path_of(JobCancelled), outcome.traceback or "")
        results.finish(result, TaskResultStatus.FAILED, outcome.job.started + outcome.seconds, None)


def send_finished(result: "TaskResult[..., Any]") -> None:
    """Send `task_finished`, if the job has finished. This never raises."""
    if result.finished_at:
        try:
            if result.errors:
                with no_events_from_logs():
                    signals.task_finished.send_robust(BackgroundBackend, task_result=result)
            elif has_effect(signals.task_finished, logging.INFO):
                signals.task_finished.send_robust(BackgroundBackend, task_result=result)
        except BaseException as error:  # Django catches only Exception, and its logging can raise too.
            with suppress(BaseException):
                logger.error("A receiver of task_finished failed: %s", errors.last_line_of(error).strip())


async def asend_finished(result: "TaskResult[..., Any]") -> None:
    """The async form of `send_finished`."""
    if result.finished_at and may_block(signals.task_finished, BackgroundBackend):
        # On Django 5.2, `asend` would hide the exception from the receiver that logs the traceback.
        await sync_to_async(send_finished)(result)
    else:
        send_finished(result)
