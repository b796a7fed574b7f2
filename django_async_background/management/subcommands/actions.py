from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import ClassVar

from django.core.management.base import CommandError

from ... import control
from ...core.dotted_paths import path_of
from ...core.jobs import State
from ...core.text import counted
from ...exceptions import CommitUnknown
from .arguments import add_filters, filters, text
from .base import Options, Report, Subcommand
from .jobs import find_job, no_such_job


class _Action(Subcommand):
    done: ClassVar[str]  # the past participle, such as "retried"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("ids", nargs="*", metavar="ID", help="Give jobs by id, or all that match the filters.")
        parser.add_argument("--dry-run", action="store_true", help="Say what would happen, and change nothing.")
        add_filters(parser)

    def run(self, options: Options) -> Report:
        action, ids, where = control.Action(self.name), list(dict.fromkeys(options["ids"])), filters(options)
        if ids and where:
            raise ValueError("Give either ids or filters, not both.")
        if not (ids or where):
            raise ValueError(f"Say which jobs to {action}: give ids, or a filter such as --state {action.states[0]}.")
        refused = {job_id: reason for job_id in ids if (reason := _refusal(job_id, action.states, self.done))}
        choices = control.Choices(**{name: options[name] for name in asdict(control.Choices()) if name in options})
        with control.plan_action(action, *ids, **where) as plan:
            plan.count(on_batch=lambda found: self.terminal.progress(f"Found {counted(found, 'job')} so far."))
            for note in _notes(plan, choices):
                self.terminal.note(note)
            for job_id in plan.left_alone(choices) if ids else ():
                refused[job_id] = f"Job {job_id} cannot be retried: a job that it waits for has failed or is gone."
            failure = "\n".join(refused.values())
            if options["dry_run"]:
                data = {"would_change": plan.total(choices), "effects": asdict(plan.effects), "refused": refused}
                return Report(data, [f"Would {action} {counted(plan.total(choices), 'job')}."], failure)
            plan.start(choices)
            plan.apply(on_batch=self._show_progress)
            return Report({self.done: plan.changed, "refused": refused}, self._summary(plan), failure)

    def _show_progress(self, count: int) -> None:
        self.terminal.progress(f"{self.done.title()} {counted(count, 'job')} so far.")

    def _summary(self, plan: control.ActionPlan) -> list[str]:
        at_once = plan.changed - plan.asked_to_stop
        lines = [f"{self.done.title()} {counted(at_once, 'job')}."] if at_once or not plan.asked_to_stop else []
        if plan.asked_to_stop:
            lines.append(f"Asked {counted(plan.asked_to_stop, 'running job')} to stop.")
        return lines


class Retry(_Action):
    """Give failed or cancelled jobs all their attempts again."""

    name, done = "retry", "retried"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--parents", choices=["retry", "ignore"], help="Retry a job's failed parents too, or run it without them."
        )
        parser.add_argument("--keep-time", action="store_true", help="Let a job that is not due yet wait for its time.")
        parser.add_argument("--start-over", action="store_true", help="Forget the saved steps, which then run again.")

    def run(self, options: Options) -> Report:
        report = super().run(options)
        unknown = path_of(CommitUnknown)
        if not options["ids"] and control.jobs(state=State.FAILED, exception=unknown, limit=1).jobs:
            self.terminal.note(
                f"Jobs that failed with CommitUnknown are retried only by id or by --exception {unknown}"
            )
        return report


class Cancel(_Action):
    """Keep waiting jobs from starting, and ask running jobs to stop."""

    name, done = "cancel", "cancelled"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dependents", action="store_true", help="Cancel the jobs that wait for them too.")


class Delete(_Action):
    """Delete jobs that are not running."""

    name, done = "delete", "deleted"


class Run(Subcommand):
    """Enqueue a run of an entry now, or end a job's wait for its time, its parents or a step's timeout."""

    name = "run"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("target", type=text, metavar="NAME_OR_ID")

    def run(self, options: Options) -> Report:
        target = options["target"]
        if not control.is_job_id(target):
            job_id = control.run_schedule(target)
            line = f"Enqueued {target} as job {job_id}."
        elif reason := _refusal(target, control.POSTPONED, "run early"):
            raise CommandError(reason)
        else:
            with control.plan_action(control.Action.RUN_NOW, target) as plan:
                plan.apply()
            if not plan.changed and control.job(target).state is State.BLOCKED:
                raise CommandError(f"Job {target} cannot be run early: it waits in a step that has no timeout.")
            if plan.effects.timing_out:
                self.terminal.note("The step that the job waits in now raises TimeoutError.")
            if plan.effects.blocked:
                self.terminal.note("The job no longer waits for its parents, which have not all finished.")
            job_id, line = target, f"Job {target} is due now."
        for warning in control.warnings():
            self.terminal.note(warning)
        return Report({"id": job_id}, [line])


def _notes(plan: control.ActionPlan, choices: control.Choices) -> Iterator[str]:
    """What the action does that its name does not say, and the flag that changes it."""
    effects = plan.effects
    if effects.in_threads:
        yield (
            f"Running in a thread: {counted(effects.in_threads, 'job')}. Such a job stops only at its next progress(), "
            "check_cancelled() or step. If it finishes first, it keeps its outcome."
        )
    if effects.dependents and not choices.dependents:
        if_stopped = ", unless a running parent finishes anyway" if effects.running else ""
        yield (
            f"Waiting for these jobs: {counted(effects.dependents, 'dependent')}, of which "
            f"{effects.failing_dependents:,} will fail{if_stopped}. `cancel --dependents` cancels them too."
        )
    if effects.handlers:
        yield f"Ending will enqueue an on_failure handler: {counted(effects.handlers, 'job')}."
    if effects.waiters:
        yield f"Waiting for these jobs in steps.wait, which will raise ParentFailed: {counted(effects.waiters, 'job')}."
    if effects.with_steps and choices.start_over:
        yield (
            f"Starting over: {counted(effects.with_steps, 'job')}. Every step runs again, and a message that was "
            "received must be sent again."
        )
    elif effects.with_steps:
        yield f"Resuming after saved steps: {counted(effects.with_steps, 'job')}. --start-over forgets the steps."
    if early := plan.started_early(choices):
        yield f"Not due yet, but will run now: {counted(early, 'job')}. --keep-time lets them wait."
    if effects.stuck > effects.orphaned and not choices.parents:
        yield (
            f"Left alone because a parent has failed: {counted(effects.stuck - effects.orphaned, 'job')}. "
            "Add --parents retry to retry the parents too, or --parents ignore to run without them."
        )
    if effects.stuck_in_steps and choices.parents != "retry":
        yield (
            f"Failed by a job that steps.wait waits for: {counted(effects.stuck_in_steps, 'job')}. "
            "That step raises ParentFailed again unless the job is retried, even with --parents ignore."
        )
    if effects.orphaned and choices.parents != "ignore":
        yield (
            f"Left alone because a parent is gone, or failed with CommitUnknown: {counted(effects.orphaned, 'job')}. "
            "Add --parents ignore to run without that parent."
        )


def _refusal(job_id: str, states: Sequence[State], done: str) -> str | None:
    """Why the action cannot change this job, or None if it can."""
    if (job := find_job(job_id)) is None:
        return no_such_job(job_id)
    if job.state in states:
        return None
    advice = " Cancel it first." if job.state is State.RUNNING and done == Delete.done else ""
    return f"Job {job_id} cannot be {done}: its state is {job.state}.{advice}"
