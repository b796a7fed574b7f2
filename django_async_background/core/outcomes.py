"""What becomes of a job after each way that an attempt can end. The same for every store."""

import logging
import random
from collections.abc import Callable
from itertools import takewhile

from ..durations import LONGEST_DURATION, format_duration, parse_duration
from ..exceptions import Fail, JobInterrupted, JobLost, Retry, TaskTimeout, WorkerLost
from . import errors
from .backoff import Backoff, BackoffFunction
from .dotted_paths import path_of
from .jobs import Attempt, ClaimedJob, Ending, Outcome, State
from .lanes import Lane
from .spec import Spec

logger = logging.getLogger(__name__)

ISOLATE_AFTER_LOSSES = 2
MAX_INTERRUPTIONS = 5
MAX_LOSSES = 5
MAX_WORKER_LOSSES = 10
_LONGEST_LOSS_DELAY = 300


def raised(job: ClaimedJob, error: BaseException, seconds: float, backoff: BackoffFunction | None = None) -> Outcome:
    """The job raised `error`: retry or fail it. A given `backoff` replaces the stored one."""
    if isinstance(error, Retry):
        return _retried(job, error, seconds, backoff)
    policy = Spec.decode(job.spec).policy
    ending = Ending.TIMED_OUT if isinstance(error, TaskTimeout) else Ending.FAILED
    failed = _failed(job, ending, error, seconds)
    is_retryable = policy.retry_on is None or any(path_of(kind) in policy.retry_on for kind in type(error).__mro__)
    if isinstance(error, Fail) or is_last_attempt(job) or not is_retryable:
        return failed
    return failed._replace(state=State.SCHEDULED, delay=_delay(job, backoff))


def is_last_attempt(job: ClaimedJob) -> bool:
    """Whether the job fails for good if this attempt fails."""
    return job.failures + 1 >= Spec.decode(job.spec).policy.max_attempts


def _retried(job: ClaimedJob, retry: Retry, seconds: float, backoff: BackoffFunction | None) -> Outcome:
    try:
        # A subclass, or the job itself, may have replaced the delay that `Retry` has checked, or any attribute.
        delay, cause = min(Retry(retry.delay).delay, LONGEST_DURATION), retry.__cause__
    except BaseException as error:
        return beyond_retry(job, error, seconds)
    if not retry.count and cause is None:
        return Outcome(job, State.SCHEDULED, Ending.POSTPONED, seconds, delay=delay)
    # The traceback shows both errors, and the job is listed under the one that caused the retry.
    cause = retry if cause is None else cause
    failed = _failed(job, Ending.FAILED, retry, seconds)._replace(exception=errors.class_of(cause))
    if not retry.count:
        return failed._replace(state=State.SCHEDULED, ending=Ending.POSTPONED, delay=delay)
    if is_last_attempt(job):
        return failed
    return failed._replace(state=State.SCHEDULED, delay=_delay(job, backoff) if retry.uses_backoff else delay)


def beyond_retry(job: ClaimedJob, error: BaseException, seconds: float) -> Outcome:
    """Fail the job for good, because its row is unreadable or its result cannot be stored."""
    return _failed(job, Ending.FAILED, error, seconds)


def cut_off(job: ClaimedJob, ending: Ending | None, seconds: float, backoff: BackoffFunction | None = None) -> Outcome:
    """The attempt was stopped for the reason `ending`. With None, its own process died."""
    match ending:
        case Ending.TIMED_OUT:
            return raised(job, timeout_error(job), seconds, backoff)
        case Ending.CANCELLED:
            return Outcome(job, State.CANCELLED, Ending.CANCELLED, seconds)
        case Ending.INTERRUPTED:
            return _interrupted(job, seconds)
        case _:
            return _lost(job, seconds)


def _interrupted(job: ClaimedJob, seconds: float) -> Outcome:
    """The worker was stopped on purpose, so the job spends no attempt."""
    if must_not_repeat(job):
        error = JobLost(f"Worker {job.worker} stopped during this job, and on_interrupt is 'fail'.")
        return _failed(job, Ending.INTERRUPTED, error, seconds)
    # An attempt that has saved a step is not in the streak, and that may be this attempt.
    endings = [attempt.ending for attempt in job.streak[1 - MAX_INTERRUPTIONS :]]
    if endings == [Ending.INTERRUPTED] * (MAX_INTERRUPTIONS - 1):
        error = JobInterrupted(
            f"Workers stopped during this job {MAX_INTERRUPTIONS} times in a row, and it saved no progress. Divide it "
            "with django_async_background.steps, or deploy by reloading runbackground with SIGHUP. Then retry it."
        )
        return _failed(job, Ending.INTERRUPTED, error, seconds)
    return Outcome(job, State.SCHEDULED, Ending.INTERRUPTED, seconds)


def _lost(job: ClaimedJob, seconds: float) -> Outcome:
    losses = job.losses + 1
    cause = f"The process that ran this job for worker {job.worker} died"
    if must_not_repeat(job):
        return _failed(job, Ending.LOST, JobLost(f"{cause}, and on_interrupt is 'fail'."), seconds)
    if losses >= MAX_LOSSES:
        error = JobLost(f"{cause}. That has happened {losses} times, so the job probably kills its process.")
        return _failed(job, Ending.LOST, error, seconds)
    # The job may be what kills the process, so it will run in a child, which needs a thread slot.
    lane = _lane_with(job, is_async=False) if losses >= ISOLATE_AFTER_LOSSES else None
    return _failed(job, Ending.LOST, JobLost(f"{cause}."), seconds)._replace(state=State.SCHEDULED, lane=lane)


def runs_in_child(job: ClaimedJob) -> bool:
    """Whether the job runs in a child process. The row decides, so no task has to be imported."""
    policy = Spec.decode(job.spec).policy
    # A thread cannot be killed, so a sync job with a timeout needs a child too.
    must_be_killable = policy.timeout is not None and not Lane.decode(job.lane).is_async
    return policy.process or must_be_killable or job.losses >= ISOLATE_AFTER_LOSSES


def worker_died(job: ClaimedJob, seconds: float, *, alone: bool) -> Outcome:
    """The job's worker died. `alone` says that the worker was running no other job.

    A job in a child is not blamed for that. Yet even a child can take its worker down, for example
    by using up their container's memory. A job that is lost again and again therefore waits before
    it returns, and fails if its worker keeps dying with no other job running.
    """
    if not runs_in_child(job) or must_not_repeat(job):
        return _lost(job, seconds)
    streak = list(takewhile(_is_loss_of_worker, reversed(job.streak)))
    delay = None
    if len(streak) >= MAX_WORKER_LOSSES:
        # The random part separates two such jobs, so that the guilty job comes to run alone.
        doubled = 2 ** min(len(streak) - MAX_WORKER_LOSSES, 10)
        delay = random.uniform(0.5, 1) * min(doubled, _LONGEST_LOSS_DELAY)
    if not alone:
        return Outcome(job, State.SCHEDULED, Ending.LOST, seconds, delay=delay, blamed=False)
    cause = f"Worker {job.worker} died while this job was its only one"
    if sum(attempt.exception is not None for attempt in streak) + 1 >= MAX_WORKER_LOSSES:
        error = JobLost(f"{cause}. That has happened {MAX_WORKER_LOSSES} times, so the job probably kills its worker.")
        return _failed(job, Ending.LOST, error, seconds)
    lost = _failed(job, Ending.LOST, WorkerLost(f"{cause}."), seconds)
    return lost._replace(state=State.SCHEDULED, delay=delay, blamed=False)


def _is_loss_of_worker(attempt: Attempt) -> bool:
    return attempt.ending is Ending.LOST and attempt.exception in (None, path_of(WorkerLost))


def unstarted(job: ClaimedJob) -> Outcome:
    """Put the job back as it was, without recording an attempt."""
    return Outcome(job, State.SCHEDULED, None)


def misplaced(job: ClaimedJob, is_async: bool) -> Outcome:
    """Move the job to the other kind of lane: its task changed between `def` and `async def`."""
    return unstarted(job)._replace(lane=_lane_with(job, is_async=is_async))


def unknown(job: ClaimedJob, error: BaseException, longest_wait: float) -> Outcome:
    """This worker does not have the job's task, one of its options, or a function that fits.

    During a deploy a newer worker soon will, so the job goes back without spending an attempt. It
    fails once it has waited for `longest_wait` seconds, counted from its first failed try.
    """
    left = longest_wait - job.deferred
    if left < 0.001:  # The sum of the delays has rounding errors.
        return _failed(job, Ending.FAILED, error, 0)
    # The delay grows with the wait, from 1 to 30 seconds, and never passes the deadline.
    delay = min(max(job.deferred / 4, 1), 30, left)
    return unstarted(job)._replace(exception=errors.class_of(error), traceback=errors.last_line_of(error), delay=delay)


def timeout_error(job: ClaimedJob) -> TaskTimeout:
    """The error for a job that ran past its timeout."""
    timeout = Spec.decode(job.spec).policy.timeout or 0
    return TaskTimeout(f"The job ran past its timeout of {format_duration(timeout)}.")


def summary(exception: str, traceback: str, mask: Callable[[str], str] = str) -> str:
    """The first line of the exception's message, taken from its traceback.

    The line is masked before it is cut, since a part of a secret is harder to recognise.
    """
    name = exception.rpartition(".")[2]
    lines = [line for line in traceback.splitlines() if line.partition(":")[0].endswith(name)]
    return mask(lines[-1].partition(":")[2].strip() if lines else "")[:300]


def _lane_with(job: ClaimedJob, *, is_async: bool) -> str:
    return Lane.decode(job.lane)._replace(is_async=is_async).encode()


def must_not_repeat(job: ClaimedJob) -> bool:
    """Whether the job fails if an attempt is interrupted or lost."""
    return Spec.decode(job.spec).policy.on_interrupt == "fail"


def _failed(job: ClaimedJob, ending: Ending, error: BaseException, seconds: float) -> Outcome:
    return Outcome(job, State.FAILED, ending, seconds, None, errors.class_of(error), errors.traceback_of(error))


def _delay(job: ClaimedJob, backoff: BackoffFunction | None) -> float:
    failures = job.failures + 1
    try:
        return parse_duration((backoff or Spec.decode(job.spec).policy.backoff)(failures))
    except BaseException:
        logger.exception("The backoff function failed, so the default backoff applies.")
        return Backoff()(failures)
