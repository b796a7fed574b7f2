"""Rules about workers that are down, wedged or outdated.

When no worker is running at all, the rules about single workers and queues say nothing. Naming
each of those as well would hide the one thing to do.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...config.settings import get_settings
from ...core.lanes import ANY_WORKER
from ...durations import format_duration
from ..probes import ANSWER_TIMEOUT
from ..remedies import background_command, start_command
from ..schedule_blockers import existing_workers
from ..workers import Condition, Worker, abandoned_jobs
from .messages import Message, list_names
from .snapshot import Snapshot


def none_running(snapshot: Snapshot) -> Iterator[Message]:
    if snapshot.live:
        return
    if snapshot.finishing:
        text = _("The workers are only finishing their jobs, and take no more. If no successor starts, start one with:")
    else:
        text = _("No worker is running. Start one with:")
    yield Message(text, start_command())


def all_stopping(snapshot: Snapshot) -> Iterator[Message]:
    if snapshot.live and all(worker.stopping_since for worker in snapshot.live):
        text = _("Every worker is stopping, and takes no more jobs. If no successor starts, start one with:")
        yield Message(text, start_command())


def none_running_for_work(snapshot: Snapshot) -> Iterator[Message]:
    if snapshot.live:
        return
    if snapshot.finishing and (snapshot.unserved_lanes or snapshot.unserved_entries):
        yield from none_running(snapshot)
    elif snapshot.unserved_lanes:
        yield Message(_("Jobs are waiting, but no worker is running. Start one with:"), start_command())
    elif snapshot.unserved_entries:
        yield Message(_("No worker is running, so no entry of the registry runs. Start one with:"), start_command())


def missing(snapshot: Snapshot) -> Iterator[Message]:
    if not snapshot.live:
        return
    for worker in snapshot.workers:
        if worker.missing:
            if worker.died:
                text = _("Worker %(number)d has died. Look in its log for the cause, and start it with:")
            else:
                text = _("Worker %(number)d is not running. Start it with:")
            yield Message(text % {"number": worker.number}, start_command(worker.number))


def down_with_work(snapshot: Snapshot) -> Iterator[Message]:
    if not snapshot.live:
        return
    entries = snapshot.unserved_entries
    with_jobs = {abs(lane.route) for lane in snapshot.unserved_lanes if lane.route != ANY_WORKER}
    with_entries = {pin for pin in entries if pin is not None}
    for number in sorted(with_jobs | with_entries):
        if number in with_entries:
            values = {"number": number, "names": list_names(entries[number])}
            if number in existing_workers():
                text = _("Worker %(number)d is down, and no other may run %(names)s. Start it with:") % values
            else:
                text = _("Worker %(number)d does not exist. Change the pin of %(names)s, or start it with:") % values
        else:
            text = _("Jobs are waiting for worker %(number)d, which is down. Start it with:") % {"number": number}
        yield Message(text, start_command(number))


def wedged(snapshot: Snapshot) -> Iterator[Message]:
    return describe_wedged(snapshot.workers, snapshot)


def describe_wedged(workers: Iterable[Worker], snapshot: Snapshot) -> Iterator[Message]:
    time_given = ANSWER_TIMEOUT if snapshot.patient else snapshot.timeout
    remedy = _("If it does not recover, kill process %(pid)d on %(host)s, and its jobs are recovered.")
    for worker in workers:
        if worker.condition is Condition.WEDGED or (worker.condition is Condition.SILENT and not snapshot.patient):
            if worker.answering:
                text = _("Worker %(number)d is wedged: its event loop has been stuck for %(time)s.")
            else:
                text = _("Worker %(number)d is wedged: it did not answer within %(time)s.")
            time = format_duration(worker.silence or time_given)
            values = {"number": worker.number, "time": time, "pid": worker.pid, "host": worker.host}
            yield Message(f"{text} {remedy}" % values)


def outdated(snapshot: Snapshot) -> Iterator[Message]:
    return describe_outdated(snapshot.workers)


def describe_outdated(workers: Iterable[Worker]) -> Iterator[Message]:
    text = _("Worker %(number)d on %(host)s runs an older django-async-background, and takes no more jobs. Restart it.")
    for worker in workers:
        if worker.condition is Condition.OUTDATED:
            yield Message(text % {"number": worker.number, "host": worker.host})


def silent(snapshot: Snapshot) -> Iterator[Message]:
    if not snapshot.patient:
        return
    text = _("Worker %d has not answered yet, so it is either busy or wedged. Find out which with:")
    for worker in snapshot.workers:
        if worker.condition is Condition.SILENT:
            yield Message(text % worker.number, background_command("health", "--worker", str(worker.number)))


def abandoned(snapshot: Snapshot) -> Iterator[Message]:
    for number, count in Counter(abandoned_jobs().values()).items():
        text = ngettext(
            "Worker %(number)d ended in the middle of %(count)d job, which is not running now.",
            "Worker %(number)d ended in the middle of %(count)d jobs, which are not running now.",
            count,
        ) % {"number": number, "count": count}
        filters = {"state": "running", "worker": number}
        if snapshot.live:
            remedy = _("Another worker recovers such jobs within POLL (%s).") % format_duration(get_settings().poll)
            yield Message(f"{text} {remedy}", None, filters)
        else:
            remedy = _("The next worker recovers such jobs. Start one with:")
            yield Message(f"{text} {remedy}", start_command(), filters)


def database_trouble(snapshot: Snapshot) -> Iterator[Message]:
    """A database that a worker needs, to sweep its outbox or to ask about a commit, and cannot use."""
    text = _("Workers cannot use the database '%(alias)s', so jobs that a crash left there must wait: %(trouble)s.")
    for worker in snapshot.live:
        for alias, trouble in worker.database_trouble.items():
            yield Message(text % {"alias": alias, "trouble": trouble})
