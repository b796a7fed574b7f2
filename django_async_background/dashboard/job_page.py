"""One job in full."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from .. import control
from ..compat.tasks import TaskResultDoesNotExist
from ..core.dotted_paths import path_of
from ..core.spec import Spec
from ..core.text import storable
from ..exceptions import JobExpired
from ..masking import masked_arguments, masked_job, masked_meta, masked_result
from .formats import as_json
from .job_buttons import actions_for_job
from .pages import problem, render

ARGUMENTS_SHOWN = 200
ATTEMPTS_SHOWN = 25
RELATIVES_SHOWN = 50


def show(request: HttpRequest, job_id: str) -> HttpResponse:
    try:
        job = masked_job(control.job(job_id))
    except TaskResultDoesNotExist:
        detail = _("It may have been deleted, or pruned after it finished.")
        return problem(request, _("There is no such job"), detail, status=404)
    relatives = {
        _("Parents"): control.parents(job.id, RELATIVES_SHOWN + 1),
        _("Dependents"): control.dependents(job.id, RELATIVES_SHOWN + 1),
    }
    latest_attempts = job.attempts[-ATTEMPTS_SHOWN:]
    steps, named_jobs = control.steps(job), control.jobs_named_by(job)
    return render(
        request,
        "job",
        title=job.task,
        section="jobs",
        job=job,
        wait=control.why_waiting(job),
        abandoned=control.abandoned_jobs(),
        actions=actions_for_job(job),
        can_start_over=steps.total and job.state in control.RETRYABLE,
        has_expired=job.state is control.State.CANCELLED and job.exception == path_of(JobExpired),
        steps=steps,
        unread_messages=steps.unread_messages.items(),
        handler=control.failure_handler(job),
        meta=[(storable(name), as_json(value)) for name, value in masked_meta(job).items()][:ARGUMENTS_SHOWN],
        arguments=[
            (storable(name), as_json(value), value in named_jobs and value)
            for name, value in masked_arguments(job)[:ARGUMENTS_SHOWN]
        ],
        result=as_json(masked_result(job)) if job.state is control.State.SUCCEEDED else None,
        options=Spec.decode(job.spec).describe_options().items(),
        attempts=latest_attempts[::-1],
        attempts_hidden=job.attempt_count - len(latest_attempts),
        relatives=[
            (label, found[:RELATIVES_SHOWN], len(found) > RELATIVES_SHOWN)
            for label, found in relatives.items()
            if found
        ],
    )
