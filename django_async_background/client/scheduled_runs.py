"""Making the job for one run of a schedule."""

from ..core.lanes import Lane
from ..registry.registry import Entry
from .backend import BackgroundBackend
from .lookup import find_queued_task
from .task import altered
from .writer import Prepared


def prepare_entry(entry: Entry, route: int) -> Prepared:
    """Make the job for one run of a schedule.

    The job goes to this queue whatever TASKS says, since only our workers fire schedules.
    """
    task = find_queued_task(entry.task_name)
    if entry.definition is not None:
        task = altered(task, overrides=tuple(entry.options.items()))
    [(job, result)] = BackgroundBackend(task.backend, {}).prepare(task, [(entry.args, entry.kwargs)])
    lane = Lane.decode(job.lane)
    # A task's pin also applies to its scheduled runs, unless the schedule has its own pin.
    keeps_task_pin = lane.route and route <= 0
    if not keeps_task_pin:
        job = job._replace(lane=lane._replace(route=route).encode())
    return Prepared(job, result)
