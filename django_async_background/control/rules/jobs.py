"""Rules about jobs that are due and do not start."""

from collections import defaultdict
from collections.abc import Iterator

from django.utils.translation import gettext as _

from ...config.settings import get_settings
from ...core.lanes import ANY_WORKER
from ...durations import format_duration
from ..remedies import start_command, worker_to_start
from ..workers import Condition, takers
from .messages import Message, list_names
from .snapshot import Snapshot

_UNRESPONSIVE = (Condition.WEDGED, Condition.SILENT, Condition.OUTDATED)


def late(snapshot: Snapshot) -> Iterator[Message]:
    max_wait = get_settings().max_wait
    waits, serving = [], set[int]()
    for backlog in snapshot.backlogs:
        # While a worker serves the lane, a job with limits may have waited only for those limits.
        numbers = takers(backlog.lane, snapshot.live)
        wait = backlog.unlimited_wait if numbers else backlog.wait
        if wait > max_wait:
            waits.append((backlog.lane.queue, wait))
            serving.update(numbers)
    if waits:
        values = {
            "queues": list_names(queue for queue, wait in waits),
            "wait": format_duration(max(wait for queue, wait in waits)),
            "limit": format_duration(max_wait),
        }
        text = _("A job in %(queues)s has been due for %(wait)s, which is longer than MAX_WAIT (%(limit)s).")
        yield Message(f"{text % values} {_remedy_for_late_jobs(serving, snapshot)}")


def _remedy_for_late_jobs(serving: set[int], snapshot: Snapshot) -> str:
    if not serving:
        return _("Start a worker that can take it.")  # A warning gives the command.
    if any(each.number in serving and each.condition in _UNRESPONSIVE for each in snapshot.workers):
        return _("A worker that could take it is not responding. Fix that first.")
    return _("Add workers or slots, or cancel the jobs that hold the slots.")


def unserved_queues(snapshot: Snapshot) -> Iterator[Message]:
    if not snapshot.live:
        return
    unserved = {lane.queue for lane in snapshot.unserved_lanes if lane.route == ANY_WORKER}
    queues_by_worker = defaultdict(list)
    for queue in sorted(unserved):
        queues_by_worker[worker_to_start(queue, snapshot.live)].append(queue)
    for number, queues in queues_by_worker.items():
        text = _("Jobs are waiting in %(queues)s, which no running worker serves. Start one with:")
        command = start_command(number) if number else start_command("auto", queues)
        yield Message(text % {"queues": list_names(queues)}, command)
