"""Why a job has not started, and what to do about it."""

import time
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from django.utils.translation import gettext as _

from ..config.settings import get_settings
from ..core.jobs import FINISHED, WAITING, AwaitedStep, Job, State
from ..durations import format_duration
from ..masking import masked_error, masker_for
from ..store.queries import job_context, pauses, waiting
from ..store.queries.waiting import Gate
from ..store.selection import get_store
from .remedies import background_command, command_for_lane, resume_command
from .workers import live_workers, takers

_JOBS_NAMED = 5


class Obstacle(StrEnum):
    """A kind of reason why a waiting job cannot start."""

    COMMIT = "commit"
    EXPIRED = "expired"
    PARENTS = "parents"
    STEP = "step"
    CODE = "code"
    DELAY = "delay"
    LIMIT = "limit"
    PAUSE = "pause"
    NO_WORKER = "no_worker"


class Reason(NamedTuple):
    """One reason why a job is waiting, with the next step."""

    obstacle: Obstacle | None  # None if the job only waits for a free slot
    text: str  # If there is a `command` or there are `jobs`, the text ends with words that introduce them.
    command: str | None = None
    jobs: tuple[str, ...] = ()  # the ids of some of the jobs that are in the way
    until: float | None = None  # when this reason ends by itself

    def __str__(self) -> str:
        return " ".join(filter(None, [self.text, self.command, *self.jobs]))


class Wait(NamedTuple):
    """Why a job is waiting."""

    obstacles: list[Obstacle]  # Empty if the job only waits for a free slot.
    gate: Gate | None  # How much of the job's limits is in use.
    reasons: list[Reason]


def why_waiting(job: Job) -> Wait | None:
    """Everything that keeps this job from starting, or None if the job is running or finished."""
    if job.state not in (State.PENDING, *WAITING):
        return None
    gate = waiting.gate(get_store(), job.id) if job.gate else None
    if job.expires and job.expires <= time.time():
        text = _("It has expired, so it will not run. A running worker cancels it within seconds. Retry it after that.")
        reasons = [Reason(Obstacle.EXPIRED, text)]
    else:
        reasons = [*_of_the_job(job), *_of_its_limits(job, gate), *_of_its_queue(job)]
    if not reasons:
        text = _("It is due, and starts when a worker has a free slot for it. See how busy the workers are with:")
        reasons = [Reason(None, text, background_command("status"))]
    return Wait(list(dict.fromkeys(each.obstacle for each in reasons if each.obstacle)), gate, reasons)


def _of_the_job(job: Job) -> Iterator[Reason]:
    is_delayed = job.due > time.time()
    if job.state is State.PENDING:
        text = _(
            "The transaction or bulk enqueue that made it has not finished. If that process has died, a worker "
            "settles the job."
        )
        yield Reason(Obstacle.COMMIT, text)
    if job.waits_for and (is_delayed or job.state is State.BLOCKED):
        yield _in_step(job, job.waits_for, job.due if is_delayed else None)
        return
    if job.state is State.BLOCKED:
        if parents := _unfinished_parents(job):
            yield Reason(Obstacle.PARENTS, _("Its parents have not all finished. It waits for:"), jobs=parents)
        else:
            yield Reason(Obstacle.PARENTS, _("Its parents have ended, and a worker has yet to act on that."))
    if waiting.lacks_code(get_store(), job.id):
        text = _(
            "The workers do not have its code: %(error)s Deploy the code and restart the workers, or cancel the job. "
            "It fails once it has waited for UNKNOWN_TASK_WAIT (%(time)s)."
        )
        error = masked_error(job.error or "").rstrip(".") + "."
        yield Reason(Obstacle.CODE, text % {"error": error, "time": format_duration(get_settings().unknown_task_wait)})
    elif is_delayed:
        text = _("Its next attempt is delayed.") if job.attempt_count else _("It is delayed.")
        remedy = _("Use Run now in the dashboard to start it sooner.")
        yield Reason(Obstacle.DELAY, f"{text} {remedy}", until=job.due)


def _in_step(job: Job, step: AwaitedStep, until: float | None) -> Reason:
    name = masker_for(job).text(step.name)
    if step.kind == "sleep":
        return Reason(Obstacle.STEP, _("It sleeps in the step “%s”, and holds no slot.") % name, until=until)
    if step.kind == "receive":
        text = _("It waits for the message “%s”. Send it with steps.send(), or cancel the job.") % name
        return Reason(Obstacle.STEP, text, until=until)
    if jobs := _unfinished_parents(job):
        return Reason(Obstacle.STEP, _("It waits in the step “%s” for:") % name, jobs=jobs, until=until)
    return Reason(Obstacle.STEP, _("The jobs of its step “%s” have ended, and it is about to go on.") % name)


def _unfinished_parents(job: Job) -> tuple[str, ...]:
    parents = job_context.parents(get_store(), job.id, 100)
    return tuple(each.id for each in parents if each.state and each.state not in FINISHED)[:_JOBS_NAMED]


def _of_its_limits(job: Job, gate: Gate | None) -> list[Reason]:
    if job.state is not State.HELD or not (job.gate and gate):
        return []
    store, reasons = get_store(), []
    if gate.max_running and gate.running >= gate.max_running:
        text = _("Its task has a limit. Running: %(running)d of %(max_running)d. Wait for, or cancel:")
        holders = tuple(waiting.running_at_gate(store, job.gate, _JOBS_NAMED))
        reasons.append(Reason(Obstacle.LIMIT, text % gate._asdict(), jobs=holders))
    if gate.rate and gate.period and (until := waiting.rate_allows_at(store, job.gate, gate.rate, gate.period)):
        text = _("Its rate is used up: %(recent)d of %(rate)d started in the last %(time)s. Earlier jobs go first.")
        values = {**gate._asdict(), "time": format_duration(gate.period)}
        reasons.append(Reason(Obstacle.LIMIT, text % values, until=until))
    return reasons or [Reason(Obstacle.LIMIT, _("It has a limit, and the room under it goes to earlier jobs first."))]


def _of_its_queue(job: Job) -> Iterator[Reason]:
    queue, live = job.lane.queue, live_workers()
    if queue in pauses.paused_queues(get_store()):
        yield Reason(Obstacle.PAUSE, _("The queue “%s” is paused. Resume it with:") % queue, resume_command(queue))
    if not takers(job.lane, live):
        if job.lane.route > 0:
            text = _("It is pinned to worker %d, which is not running. Start it with:") % job.lane.route
        else:
            text = _("No worker that could take it from the queue “%s” is running. Start one with:") % queue
        yield Reason(Obstacle.NO_WORKER, text, command_for_lane(job.lane, live))
