"""The workers, live or dead."""

import time

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from .. import control
from ..control import Condition, Worker
from .pages import WORKER_TIMEOUT, render

JOBS_SHOWN = 5

_ABOUT_JOBS = (control.FindingKind.TASK_FAILING, control.FindingKind.COMMIT_UNKNOWN)
_BADGES = {
    Condition.FINISHING: "finishing",
    Condition.SILENT: "silent",
    Condition.WEDGED: "wedged",
    Condition.OUTDATED: "outdated",
    Condition.STOPPED: "stopped",
    Condition.NEVER_STARTED: "unstarted",
}


def show(request: HttpRequest) -> HttpResponse:
    stats = control.worker_stats()
    # Workers that are gone and no longer needed come last.
    workers = control.workers(WORKER_TIMEOUT, JOBS_SHOWN, patient=True)
    workers.sort(key=lambda each: not (each.alive or each.missing or each.finishing))
    cards = [
        {
            "worker": worker,
            "badge": _badge(worker),
            "uptime": worker.started and time.time() - worker.started,
            "start_command": control.start_command(worker.number),
            "stats": None if worker.finishing_since else stats.get(worker.number),
            "jobs_hidden": max(0, worker.threads_in_use + worker.coroutines_in_use - len(worker.jobs)),
        }
        for latest in workers
        for worker in (latest, *latest.finishing)
    ]
    findings = [each for each in control.diagnose(control.Severity.WARNING) if each.kind not in _ABOUT_JOBS]
    return render(request, "workers", title=_("Workers"), section="workers", findings=findings, cards=cards)


def _badge(worker: Worker) -> str:
    if worker.died:
        return "dead"
    if worker.stopping:
        return "stopping"
    return _BADGES.get(worker.condition, "live")
