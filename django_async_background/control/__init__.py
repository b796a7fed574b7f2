"""Looking at and managing the queue: one API for the admin, the commands and your own code.

Import names from this package, not from its modules. The functions `health`, `jobs`, `queues`,
`schedules`, `search` and `workers` hide the modules that have the same names.
"""

from ..core.jobs import Attempt, Ending, Job, Progress, State
from ..store.queries.actions import CANCELLABLE, DELETABLE, POSTPONED, RETRYABLE
from ..store.queries.browse import Page, Scan
from ..store.queries.jobs import is_job_id
from ..store.queries.transfer import Moved
from .action_plans import ActionPlan, is_first_use, plan_action
from .actions import cancel, delete, pause, prune, resume, retry, run_now
from .effects import Action, Choices, Effects
from .failures import FailureCount, FailureGroup, failure_groups
from .findings import Finding, FindingKind, Severity
from .handlers import failure_handler, jobs_named_by
from .health import Health, diagnose, health, warnings
from .job_context import Matches, count_matches, dependents, parents
from .job_steps import Loop, SavedStep, SavedSteps, steps
from .jobs import Filters, counts, job, jobs
from .names import AmbiguousName, full_name, resolve_names
from .plan_record import PlanExpired
from .queues import Queue, location, queues
from .remedies import start_command
from .schedule_actions import pause_schedule, remove_schedule, resume_schedule, run_schedule, set_schedule
from .schedule_blockers import Blocker, schedule_blockers
from .schedule_calls import Argument, schedule_arguments
from .schedule_editor import Draft, Mistake, ScheduleChanged, ScheduleEditor
from .schedule_entries import InvalidSchedule, UnknownSchedule, schedule_names
from .schedule_runs import last_runs, schedule_runs
from .schedules import Schedule, schedules
from .search import arguments_in_brief, jobs_with_arguments, search
from .stats import Failing, Stats, Step, failing_tasks, history, task_stats, worker_stats, worker_task_stats
from .totals import Totals, totals
from .transfer import backup, move
from .waiting import Obstacle, Reason, why_waiting
from .workers import Condition, Worker, abandoned_jobs, workers

__all__ = [
    "CANCELLABLE",
    "DELETABLE",
    "POSTPONED",
    "RETRYABLE",
    "Action",
    "ActionPlan",
    "AmbiguousName",
    "Argument",
    "Attempt",
    "Blocker",
    "Choices",
    "Condition",
    "Draft",
    "Effects",
    "Ending",
    "Failing",
    "FailureCount",
    "FailureGroup",
    "Filters",
    "Finding",
    "FindingKind",
    "Health",
    "InvalidSchedule",
    "Job",
    "Loop",
    "Matches",
    "Mistake",
    "Moved",
    "Obstacle",
    "Page",
    "PlanExpired",
    "Progress",
    "Queue",
    "Reason",
    "SavedStep",
    "SavedSteps",
    "Scan",
    "Schedule",
    "ScheduleChanged",
    "ScheduleEditor",
    "Severity",
    "State",
    "Stats",
    "Step",
    "Totals",
    "UnknownSchedule",
    "Worker",
    "abandoned_jobs",
    "arguments_in_brief",
    "backup",
    "cancel",
    "count_matches",
    "counts",
    "delete",
    "dependents",
    "diagnose",
    "failing_tasks",
    "failure_groups",
    "failure_handler",
    "full_name",
    "health",
    "history",
    "is_first_use",
    "is_job_id",
    "job",
    "jobs",
    "jobs_named_by",
    "jobs_with_arguments",
    "last_runs",
    "location",
    "move",
    "parents",
    "pause",
    "pause_schedule",
    "plan_action",
    "prune",
    "queues",
    "remove_schedule",
    "resolve_names",
    "resume",
    "resume_schedule",
    "retry",
    "run_now",
    "run_schedule",
    "schedule_arguments",
    "schedule_blockers",
    "schedule_names",
    "schedule_runs",
    "schedules",
    "search",
    "set_schedule",
    "start_command",
    "steps",
    "task_stats",
    "totals",
    "warnings",
    "why_waiting",
    "worker_stats",
    "worker_task_stats",
    "workers",
]
