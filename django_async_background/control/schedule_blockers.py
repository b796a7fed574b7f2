"""Why a schedule makes no runs, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.utils.translation import gettext as _

from ..config.settings import get_settings
from ..core.jobs import Job, State
from ..masking import masker_for
from ..store.base import WorkerInfo
from ..store.queries import pauses
from ..store.queries.jobs import get_job
from ..store.queries.workers import recorded
from ..store.selection import get_store
from .remedies import command_for_lane, resume_command, start_command
from .schedule_runs import last_runs
from .schedules import Schedule
from .workers import live_workers, takers


class Blocker(NamedTuple):
    """Something that keeps a schedule from running."""

    text: str  # If there is a `command`, the text ends with the words that introduce it.
    command: str | None = None
    job: str | None = None  # the id of the run that is in the way

    def __str__(self) -> str:
        return f"{self.text} {self.command}" if self.command else self.text


def schedule_blockers(schedules: Sequence[Schedule]) -> dict[str, list[Blocker]]:
    """What blocks each of these schedules, by name. A paused or disabled schedule is not blocked."""
    live, existing, paused_queues = live_workers(), existing_workers(), pauses.paused_queues(get_store())
    unfinished = last_runs(each.last_job for each in schedules if each.busy)
    found: dict[str, list[Blocker]] = {each.name: [] for each in schedules}
    for schedule in schedules:
        if schedule.enabled and not schedule.paused:
            blockers = found[schedule.name]
            blockers += _without_worker(schedule, live, existing)
            if not blockers and (run := unfinished.get(schedule.last_job or "")):
                blockers += _behind_run(schedule, run, live, paused_queues)
    return found


def existing_workers() -> set[int]:
    """The workers that are configured, or that have run. Flags can start an unconfigured worker."""
    return {*get_settings().workers.numbers, *(info.number for info in recorded(get_store()))}


def _without_worker(schedule: Schedule, live: Sequence[WorkerInfo], existing: set[int]) -> Iterator[Blocker]:
    pin = schedule.worker if schedule.pinned else None
    if pin and pin not in existing:
        text = _("It is pinned to worker %(number)d, which does not exist. Change the pin, or start that worker with:")
        yield Blocker(text % {"number": pin}, start_command(pin))
    elif pin and pin not in {info.number for info in live}:
        text = _("It is pinned to worker %(number)d, which is not running. Start it with:")
        yield Blocker(text % {"number": pin}, start_command(pin))
    elif not live:
        yield Blocker(_("No worker is running. Start one with:"), start_command())
    elif not pin and not any(info.schedules for info in live):
        yield Blocker(_("No running worker takes schedules. Start one with:"), start_scheduler_command())


def start_scheduler_command() -> str:
    """The shell command that starts a worker that takes schedules."""
    schedulers = get_settings().workers.schedulers
    return start_command(schedulers[0] if schedulers else "auto")


def _behind_run(schedule: Schedule, run: Job, live: Sequence[WorkerInfo], paused_queues: set[str]) -> Iterator[Blocker]:
    is_running, worker = run.state is State.RUNNING, run.worker or abs(run.lane.route)
    skipping = _("Each tick is skipped until the previous run ends.")
    if not is_running and run.lane.queue in paused_queues:
        text = _("That run waits in the paused queue “%(queue)s”. Resume the queue with:") % {"queue": run.lane.queue}
        yield Blocker(f"{skipping} {text}", resume_command(run.lane.queue), run.id)
    elif not is_running and not takers(run.lane, live):
        text = _("No running worker can take that run. Cancel it, or start a worker with:")
        yield Blocker(f"{skipping} {text}", command_for_lane(run.lane, live), run.id)
    elif schedule.skips_in_a_row and run.waits_for:
        # The run was read without its arguments, which the masker needs.
        step = masker_for(get_job(get_store(), run.id) or run).text(run.waits_for.name)
        text = _("That run waits in the step “%(step)s”. Cancel it if it should not.") % {"step": step}
        yield Blocker(f"{skipping} {text}", job=run.id)
    elif schedule.skips_in_a_row:  # An unfinished run is normal until it has cost a tick.
        states = {
            State.RUNNING: _("That run is still going on worker %(number)d. Cancel it if it is stuck.")
            % {"number": worker},
            State.SCHEDULED: _("That run is delayed, for example before a retry. Run it now, or cancel it."),
            State.HELD: _("That run waits for room under its task's limit."),
        }
        yield Blocker(f"{skipping} {states.get(run.state, _('That run waits for a free slot.'))}", job=run.id)
