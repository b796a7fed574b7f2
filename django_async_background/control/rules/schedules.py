"""Rules about schedules and registry entries that do not run."""

from collections.abc import Collection, Iterator

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...config.settings import get_settings
from ...core.jobs import State
from ...durations import format_duration
from ...registry.registry import complete_registry
from ..remedies import background_command
from ..schedule_blockers import start_scheduler_command
from ..schedule_runs import last_runs
from .messages import Message, list_names
from .snapshot import Snapshot

_OVERDUE_POLLS = 6  # Another worker takes over a missed tick within one poll, so this is generous.
_MAX_SKIPS_IN_A_ROW = 3


def overdue(snapshot: Snapshot) -> Iterator[Message]:
    limit = _OVERDUE_POLLS * get_settings().poll
    delays = {each.name: each.overdue for each in snapshot.schedules if each.overdue > limit}
    if delays:
        values = {"names": list_names(delays), "time": format_duration(max(delays.values()))}
        text = ngettext(
            "The schedule %(names)s is overdue by %(time)s. See why with:",
            "The schedules %(names)s are overdue by up to %(time)s. See why with:",
            len(delays),
        )
        yield Message(text % values, _explain_command(delays))


def repeatedly_skipped(snapshot: Snapshot) -> Iterator[Message]:
    skipped = [
        each for each in snapshot.schedules if each.enabled and each.busy and each.skips_in_a_row >= _MAX_SKIPS_IN_A_ROW
    ]
    runs = last_runs(each.last_job for each in skipped)
    unfinished: list[str] = []
    unstarted: list[str] = []
    for schedule in skipped:
        if run := runs.get(schedule.last_job or ""):
            if run.state is not State.RUNNING and run.lane.queue in snapshot.paused_queues:
                continue  # Whoever paused the queue wants the run to wait.
            (unfinished if run.attempt_count or run.waits_for else unstarted).append(schedule.name)
    if unfinished:
        text = ngettext(
            "The schedule %s keeps being skipped, because the previous run has not finished. See why with:",
            "The schedules %s keep being skipped, because the previous runs have not finished. See why with:",
            len(unfinished),
        )
        yield Message(text % list_names(unfinished), _explain_command(unfinished))
    if unstarted:
        text = ngettext(
            "The schedule %s keeps being skipped, because the previous run has not started. See why with:",
            "The schedules %s keep being skipped, because the previous runs have not started. See why with:",
            len(unstarted),
        )
        yield Message(text % list_names(unstarted), _explain_command(unstarted))


def disabled(snapshot: Snapshot) -> Iterator[Message]:
    for schedule in snapshot.schedules:
        if schedule.problem:
            values = {"name": schedule.name, "problem": schedule.problem}
            yield Message(_("The schedule '%(name)s' is disabled. %(problem)s") % values)


def disabled_entries(snapshot: Snapshot) -> Iterator[Message]:
    found_here = [str(problem) for problem in complete_registry().problems]
    # A worker can find other problems: its registry may be different, and it checks pins against
    # its own command-line flags.
    found_by_workers = [problem for worker in snapshot.workers if worker.alive for problem in worker.problems]
    for problem in found_here + found_by_workers:
        yield Message(_("A registry entry is disabled. %s") % problem)


def without_scheduler(snapshot: Snapshot) -> Iterator[Message]:
    if snapshot.live and (unpinned := snapshot.unserved_entries.get(None)):
        text = _("No running worker takes schedules, so nobody runs %(names)s. Start one with:")
        yield Message(text % {"names": list_names(unpinned)}, start_scheduler_command())


def _explain_command(names: Collection[str]) -> str:
    chosen = [name for name in names if len(names) == 1 and not name.startswith("-")]
    return background_command("schedules", *chosen)
