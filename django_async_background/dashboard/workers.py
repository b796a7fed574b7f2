"""The workers, live or dead."""

import time

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from .. import control
from ..control import Condition, Worker
from ..control.advice import RUN
from .pages import ASK_WORKERS, render

JOBS_SHOWN = 5

_BADGES = {Condition.WEDGED: "wedged", Condition.STOPPED: "stopped", Condition.NEVER_STARTED: "unstarted"}


def show(request: HttpRequest) -> HttpResponse:
    stats = control.worker_stats()
    workers = sorted(control.workers(ASK_WORKERS, JOBS_SHOWN), key=lambda each: not (each.alive or each.missing))
    cards = [
        {
            "worker": worker,
            "badge": _badge(worker),
            "uptime": worker.started and time.time() - worker.started,
            "stats": stats.get(worker.number),
            "jobs_hidden": max(0, worker.threads_in_use + worker.coroutines_in_use - len(worker.jobs)),
        }
        for worker in workers
    ]
    return render(
        request, "workers", title=_("Workers"), section="workers", warnings=control.warnings(), cards=cards, run=RUN
    )


def _badge(worker: Worker) -> str:
    return "dead" if worker.missing and worker.started else _BADGES.get(worker.condition, "live")
