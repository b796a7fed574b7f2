"""Logging and reporting the attempts that end for a cause outside the job's own code."""

import logging

from ..config.settings import get_settings
from ..core import errors, outcomes
from ..core.current_job import Run
from ..core.jobs import ClaimedJob, Outcome, State
from ..core.reports import no_events_from_logs
from ..masking import masker_for
from .reporting import report_outcome

logger = logging.getLogger(__name__)


def refuse(job: ClaimedJob, error: BaseException, *, can_wait: bool = True) -> Outcome:
    """The outcome of a job that this process cannot run. It `can_wait` if other code could."""
    outcome = outcomes.unknown(job, error, get_settings().unknown_task_wait if can_wait else 0)
    if outcome.state is State.FAILED:
        with no_events_from_logs():
            logger.error("Job %s has failed without running: %s", job.id, errors.message_of(error))
        report_outcome(outcome)
    return outcome


def give_up(run: Run, error: BaseException) -> Outcome:
    """Fail, log and report a job for which `execute` itself has raised. Call `announce_end` next."""
    job, outcome = run.job, outcomes.beyond_retry(run.job, error, run.seconds)
    with no_events_from_logs():
        cause = masker_for(job).text(errors.last_line_of(error).strip())
        logger.error("Job %s (%s) has failed outside its own code: %s", job.id, job.task, cause)
    report_outcome(outcome)
    return outcome


def log_cut_off(outcome: Outcome) -> None:
    """Log and report an attempt whose process died or was killed."""
    job = outcome.job
    consequence = "It will run again" if outcome.state is State.SCHEDULED else f"It has ended {outcome.state}"
    level = logging.ERROR if outcome.state is State.FAILED else logging.WARNING
    with no_events_from_logs():
        text = "Job %s (%s) on worker %s was %s. %s."
        logger.log(level, text, job.id, job.task, job.worker, outcome.ending, consequence)
    report_outcome(outcome)
