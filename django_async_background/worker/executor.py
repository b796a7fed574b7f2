"""One attempt at a job, from Django's `task_started` signal to its outcome.

Threads, coroutines and child processes all run their jobs through this module.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any

from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured

from ..client import results
from ..client.backend import BackgroundBackend
from ..client.lookup import command_of, find_queued_task
from ..client.middleware import Middleware, get_middleware
from ..client.plans import get_signature
from ..client.results import AnyTask
from ..compat.event_loop import running_loop
from ..compat.receivers import has_effect, may_block
from ..compat.tasks import TaskContext, TaskResult, signals
from ..core import outcomes
from ..core.backoff import BackoffFunction
from ..core.current_job import Run, current_run
from ..core.jobs import ClaimedJob, Ending, Outcome, State
from ..core.payload import encode_result
from ..core.spec import Spec
from ..durations import format_duration
from ..exceptions import Fail, InvalidArguments, JobCancelled, JobSuspended, UnknownTask
from ..masking import masker_for
from ..process.exits import exit_now, exit_with_error
from ..registry.commands import check_arguments
from . import around, gathers
from .announcements import asend_finished, record_failure, send_finished
from .awaitables import await_here
from .failures import refuse
from .reporting import report_outcome

logger = logging.getLogger(__name__)

_WORKER_PACKAGES = (__package__, f"{__package__}.runners")

Invoke = Callable[[AnyTask, Sequence[Any], dict[str, Any]], object]


class _UnstorableResult(TypeError):
    """The task returned a value that cannot be stored. The cause says why."""


def call(task: AnyTask, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Call the task's function. For an async task, the result is a coroutine."""
    return task.func(*args, **kwargs)


def call_here(task: AnyTask, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
    """Run a sync or async task to its end, with its ORM calls on this thread."""
    return async_to_sync(gathers.call)(task.func, args, kwargs) if task.plan.is_async else task.func(*args, **kwargs)


def execute(
    task: AnyTask,
    run: Run,
    invoke: Invoke = call,
    *,
    can_wait: bool = True,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Outcome:
    """Run one attempt and return its outcome.

    This sets the current job, so call it in a fresh `contextvars.Context`. A job whose arguments do
    not fit the function goes back to the queue if it `can_wait` for other code. If the function
    returns an awaitable, that runs on `loop`.
    """
    current_run.set(run)
    result = results.running_result(task, run.job)
    checked = _check_code(task, run.job, result, can_wait)
    if isinstance(checked, Outcome):
        send_finished(result)
        return checked
    if has_effect(signals.task_started, logging.INFO):
        signals.task_started.send_robust(BackgroundBackend, task_result=result)
    try:
        if checked.around:
            returned = around.call_inside(checked, run, partial(_call, task, run, result, invoke, loop))
        else:
            returned = _call(task, run, result, invoke, loop)
        outcome = _returned(run, result, returned)
    except BaseException as error:
        outcome = _raised(task, run, result, error)
        # Send inside the `except` block, so that Django's receiver can log the traceback.
        send_finished(result)
    else:
        send_finished(result)
    return outcome


async def aexecute(task: AnyTask, run: Run, invoke: Invoke) -> Outcome:
    """The async form of `execute`."""
    current_run.set(run)
    result = results.running_result(task, run.job)
    checked = _check_code(task, run.job, result, True)
    if isinstance(checked, Outcome):
        await asend_finished(result)
        return checked
    if may_block(signals.task_started, BackgroundBackend):
        await signals.task_started.asend_robust(BackgroundBackend, task_result=result)
    elif has_effect(signals.task_started, logging.INFO):
        signals.task_started.send_robust(BackgroundBackend, task_result=result)
    try:
        if checked.around:
            returned = await around.await_inside(checked, run, partial(_await, task, run, result, invoke))
        else:
            returned = await _await(task, run, result, invoke)
        outcome = _returned(run, result, returned)
    except BaseException as error:
        if running_loop() is None and not run.in_fork:
            raise  # The loop is gone, and the coroutine is being collected.
        outcome = _raised(task, run, result, error)
        await asend_finished(result)
    else:
        await asend_finished(result)
    return outcome


def delay_after_timeout(job: ClaimedJob) -> float | None:
    """The wait that the task's backoff function chooses. This imports the task."""
    backoff = None
    with suppress(UnknownTask):
        backoff = _backoff_function(find_queued_task(job.task), job)
    return outcomes.cut_off(job, Ending.TIMED_OUT, 0, backoff).delay


def _check_code(task: AnyTask, job: ClaimedJob, result: "TaskResult[..., Any]", can_wait: bool) -> Middleware | Outcome:
    """The middleware to run the job in. If it does not load or the arguments do not fit, the job's outcome."""
    signature = get_signature(job.task, task.func, task.takes_context)
    try:
        middleware = get_middleware()
        if type(result.args) is results.UnreadableArguments:
            raise result.args.error
        signature.check(result.args, result.kwargs)
        if signature.is_decorated:
            signature.check_decorated(Spec.decode(job.spec).params, result.args, result.kwargs)
        if task.entry and (command := command_of(task)):
            check_arguments(command, result.args, result.kwargs)
    except (ImproperlyConfigured, InvalidArguments) as error:
        outcome = refuse(job, error, can_wait=can_wait)
        record_failure(result, outcome)
        return outcome
    return middleware


def _call(
    task: AnyTask, run: Run, result: "TaskResult[..., Any]", invoke: Invoke, loop: asyncio.AbstractEventLoop | None
) -> str | None:
    """Call the task, and return its value as it is stored."""
    value = invoke(task, _with_context(result) if task.takes_context else result.args, result.kwargs)
    if value is not None and isawaitable(value):
        value = await_here(run, value, loop)
    return _encoded(task, run, value)


async def _await(task: AnyTask, run: Run, result: "TaskResult[..., Any]", invoke: Invoke) -> str | None:
    args = _with_context(result) if task.takes_context else result.args
    return _encoded(task, run, await invoke(task, args, result.kwargs))  # type: ignore[misc]


def _with_context(result: "TaskResult[..., Any]") -> Sequence[Any]:
    return [TaskContext(task_result=result), *result.args]


def _encoded(task: AnyTask, run: Run, value: object) -> str | None:
    if run.in_fork:
        # The job forked. The fork must not go on as a second worker with copies of our jobs.
        exit_now(0)
    try:
        return None if value is None else encode_result(value, json_only=task.json_only)
    except TypeError as error:
        raise _UnstorableResult(error) from error


def _returned(run: Run, result: "TaskResult[..., Any]", returned: str | None) -> Outcome:
    if run.steps and run.steps.exit.exception:
        raise run.steps.exit.exception  # The job has caught the exception by which a step made it leave.
    job, seconds = run.job, run.seconds
    try:
        results.finish(result, results.SUCCESSFUL, job.started + seconds, returned)
    except TypeError as error:  # A registered type does not decode.
        raise _UnstorableResult(error) from error
    return Outcome(job, State.SUCCEEDED, Ending.SUCCEEDED, seconds, returned, None, None, None, None, run.progress)


def _raised(task: AnyTask, run: Run, result: "TaskResult[..., Any]", error: BaseException) -> Outcome:
    if run.in_fork:
        exit_with_error(error)
    job, backoff = run.job, _backoff_function(task, run.job)
    _drop_worker_frames(error)
    if isinstance(error, _UnstorableResult) and error.__cause__:
        error = error.__cause__
        outcome = outcomes.beyond_retry(job, error, run.seconds)
    elif timeout := run.timeout_in_place_of(error):
        error = timeout
        outcome = outcomes.raised(job, error, run.seconds, backoff)
    elif run.stopped_as and _comes_from(error, JobCancelled, asyncio.CancelledError):
        outcome = outcomes.cut_off(job, run.stopped_as, run.seconds)
    elif run.steps and run.steps.exit.exception and _comes_from(error, JobSuspended, JobCancelled):
        outcome = run.steps.exit.outcome()
    else:
        outcome = outcomes.raised(job, error, run.seconds, backoff)
    if run.received and outcome.traceback:
        # Whoever shows the traceback later knows only the secrets in the job's arguments and metadata.
        outcome = outcome._replace(traceback=masker_for(job).known(outcome.traceback))
    # Only `testing.interrupt` ends an attempt as lost here, and a killed process would log nothing.
    if outcome.state is State.SCHEDULED and outcome.exception and outcome.ending is not Ending.LOST:
        wait = format_duration(outcome.delay or 0)
        with suppress(BaseException):  # Formatting the error runs the job's code, which may raise.
            logger.warning("Job %s (%s) failed, and will run again in %s.", job.id, job.task, wait, exc_info=error)
    # A job that was interrupted once too often fails with another error than the one that stopped it.
    report_outcome(outcome, None if outcome.ending is Ending.INTERRUPTED else error)
    record_failure(result, outcome)
    return outcome._replace(progress=run.progress)


def _comes_from(error: BaseException | None, *kinds: type[BaseException]) -> bool:
    """Whether the error is of one of these kinds, or was raised while the job was handling one.

    A job whose clean-up fails while it is being stopped does not spend an attempt.
    """
    seen = set()  # A job can make its exceptions refer to each other.
    while error is not None and not isinstance(error, Fail) and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, kinds):
            return True
        if isinstance(error, BaseExceptionGroup) and any(_comes_from(each, *kinds) for each in error.exceptions):
            return True
        error = error.__context__
    return False


def _drop_worker_frames(error: BaseException) -> None:
    """Remove the worker's own frames from the start of the traceback.

    They tell the reader nothing, and formatting a frame costs more than running a short job.
    """
    entry = error.__traceback__
    while entry and entry.tb_next and entry.tb_frame.f_globals.get("__package__") in _WORKER_PACKAGES:
        entry = entry.tb_next
    # Assigning to `__traceback__` would fail for an exception that is a frozen dataclass.
    BaseException.with_traceback(error, entry)


def _backoff_function(task: AnyTask, job: ClaimedJob) -> BackoffFunction | None:
    return task.plan.policy.backoff if Spec.decode(job.spec).backoff_in_code else None
