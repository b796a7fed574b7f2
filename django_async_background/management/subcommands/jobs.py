import json
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.core.management.base import CommandError

from ... import control
from ...compat.tasks import TaskResultDoesNotExist
from ...config.workers import parse_positive_int
from ...core.jobs import Attempt, Job
from ...core.spec import Spec
from ...core.text import counted
from ...masking import masked_arguments, masked_job, masked_meta, masked_result
from ..argument_types import argparse_type
from .arguments import add_filters, filters
from .base import Options, Report, Subcommand
from .job_steps import steps_data, steps_lines
from .terminal import PROGRESS_EVERY, cell, fields, table
from .values import attributes, duration, moment

_ARGUMENTS_WIDTH = 50
_ERROR_WIDTH = 60
_OBSTACLES = {
    control.Obstacle.COMMIT: "its transaction or bulk enqueue to finish",
    control.Obstacle.EXPIRED: "a worker to cancel it",
    control.Obstacle.PARENTS: "its parents",
    control.Obstacle.STEP: "one of its steps",
    control.Obstacle.CODE: "a worker that has its code",
    control.Obstacle.DELAY: "its time",
    control.Obstacle.LIMIT: "room under its limits",
    control.Obstacle.PAUSE: "its queue to be resumed",
    control.Obstacle.NO_WORKER: "a worker that can run it",
}


class Jobs(Subcommand):
    """List jobs: waiting jobs in the order in which they will run, then finished jobs, newest first."""

    name = "jobs"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--limit", type=argparse_type(parse_positive_int), default=50, metavar="N", help="The default is 50."
        )
        add_filters(parser)

    def run(self, options: Options) -> Report:
        found: list[Job] = []
        limit, where, cursor, scanned = options["limit"], filters(options), None, 0
        while len(found) <= limit:  # One job past the limit shows that there are more.
            page = control.search(limit=limit + 1 - len(found), cursor=cursor, seconds=PROGRESS_EVERY, **where)
            found, scanned = found + page.jobs, scanned + page.scanned
            if (cursor := page.cursor) is None:
                break
            self.terminal.progress(f"Found {counted(len(found), 'job')} so far, among {scanned:,}.")
        if len(found) > limit:
            self.terminal.note(f"More than {limit:,} match. Raise --limit, or add a filter.")
        jobs = control.jobs_with_arguments([job.id for job in found[:limit]])
        data = [_listed(job) for job in jobs]
        headings = ["id", "task", "state", "queue", "attempts", "time", "arguments", "error"]
        return Report(data, table(headings, map(_row, data, jobs)) if data else ["No jobs match."])


class Show(Subcommand):
    """Show one job, with its arguments, metadata, result, steps and attempts. Secrets are masked."""

    name = "show"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("id")
        parser.add_argument(
            "--steps",
            type=argparse_type(parse_positive_int),
            default=50,
            metavar="N",
            help="List the latest N steps, not 50.",
        )

    def run(self, options: Options) -> Report:
        if (job := find_job(options["id"])) is None:
            raise CommandError(no_such_job(options["id"]))
        job = masked_job(job)
        wait = control.why_waiting(job)
        spec = Spec.decode(job.spec)
        steps = control.steps(job, options["steps"])
        data = {
            **_summary(job),
            "waiting_for": wait.obstacles if wait else [],
            "why_waiting": [_reason(each) for each in wait.reasons] if wait else [],
            "abandoned": job.id in control.abandoned_jobs(),
            "arguments": dict(masked_arguments(job)),
            "metadata": masked_meta(job),
            "scope": job.scope,
            "failure_handler": control.failure_handler(job),
            **steps_data(steps),
            "options": spec.options,
            "result": masked_result(job),
            "attempts": [_attempt(attempt) for attempt in job.attempts],
        }
        return Report(data, _details(data, spec, steps))


def find_job(job_id: str) -> Job | None:
    try:
        return control.job(job_id)
    except TaskResultDoesNotExist:
        return None


def no_such_job(job_id: str) -> str:
    return f"No job has the id {job_id!r} in {control.location()}. It may have been pruned."


def _summary(job: Job) -> dict[str, Any]:
    return {
        **attributes(job, "id task state priority worker attempt_count cancelling exception error"),
        "queue": job.lane.queue,
        **{name: moment(seconds) for name, seconds in attributes(job, "enqueued due expires started finished").items()},
        "cancel_requested": moment(job.cancel_requested),
        "progress": job.progress and job.progress._asdict(),
    }


def _listed(job: Job) -> dict[str, Any]:
    return {**_summary(masked_job(job)), "arguments": job.payload and dict(masked_arguments(job))}


def _reason(reason: control.Reason) -> str:
    return f"{reason} Until {cell(moment(reason.until))}." if reason.until else str(reason)


def _attempt(attempt: Attempt) -> dict[str, Any]:
    times = {"started": moment(attempt.started), "finished": moment(attempt.finished)}
    return attempt._asdict() | times


def _row(job: Mapping[str, Any], stored: Job) -> Sequence[object]:
    error = _error(job) or ""
    short = error if len(error) <= _ERROR_WIDTH else f"{error[: _ERROR_WIDTH - 3]}..."
    latest = job["finished"] or job["started"] or job["due"]
    arguments = control.arguments_in_brief(stored, _ARGUMENTS_WIDTH) if stored.payload else "(large)"
    return job["id"], job["task"], _state(job), job["queue"], job["attempt_count"], latest, arguments, short


def _details(job: Mapping[str, Any], spec: Spec, steps: control.SavedSteps) -> Iterator[str]:
    progress, handler = job["progress"], job["failure_handler"]
    yield from fields(
        [
            ("Job", job["id"]),
            ("Task", job["task"]),
            ("State", _state(job)),
            ("Waits for", ", ".join(_OBSTACLES[each] for each in job["waiting_for"]) or None),
            *((name.title(), job[name]) for name in ("queue", "priority", "enqueued", "due")),
            ("Expires", None if job["started"] else job["expires"]),
            *((name.title(), job[name]) for name in ("started", "finished")),
            ("Scope", job["scope"] or None),
            ("Cancel requested", job["cancel_requested"]),
            ("Progress", progress and f"{progress['done']} of {progress['total'] or '?'} {progress['message']}"),
            ("Result", _as_json(job["result"]) if job["state"] is control.State.SUCCEEDED else None),
            ("Error", _error(job)),
            ("Failure handler", handler and f"{handler['task']}. Find its job with: jobs --argument {job['id']}"),
        ]
    )
    if job["why_waiting"]:
        yield from ("", "Why it is waiting:", *(f"  {reason}" for reason in job["why_waiting"]))
    for part in ("arguments", "metadata"):
        if job[part]:
            yield from ("", f"{part.title()}:")
            yield from (f"  {name} = {_as_json(value)}" for name, value in job[part].items())
    if spec.options:
        yield from ("", "Options:", *(f"  {name} = {text}" for name, text in spec.describe_options().items()))
    yield from steps_lines(steps)
    for attempt in job["attempts"]:
        started, finished = attempt["started"], attempt["finished"]
        took = f" after {duration(finished.timestamp() - started.timestamp())}" if finished else ""
        ending = (attempt["ending"] or "running").replace("_", " ")
        yield from ("", f"Attempt {attempt['number']} on worker {attempt['worker']}, {cell(started)}: {ending}{took}")
        yield from (f"  {line}" for line in (attempt["traceback"] or "").splitlines())


def _state(job: Mapping[str, Any]) -> str:
    if job.get("abandoned"):
        return "abandoned"
    return "cancelling" if job["cancelling"] else str(job["state"])


def _error(job: Mapping[str, Any]) -> str | None:
    class_name = (job["exception"] or "").rpartition(".")[2]
    return ": ".join(part for part in (class_name, job["error"]) if part) or None


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
