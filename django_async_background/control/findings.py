"""Problems with the background work, as values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Severity(StrEnum):
    """Whether a finding fails the health check."""

    ERROR = "error"  # Fails the health check.
    WARNING = "warning"  # Needs attention, but does not fail the health check.


class FindingKind(StrEnum):
    """What a finding is about. Later releases may add kinds."""

    QUEUE_UNUSABLE = "queue_unusable"
    NO_WORKER = "no_worker"
    WORKER_DOWN = "worker_down"
    WORKER_WEDGED = "worker_wedged"
    WORKER_OUTDATED = "worker_outdated"
    DATABASE_UNUSABLE = "database_unusable"
    POOL_EXHAUSTED = "pool_exhausted"
    LATE_JOBS = "late_jobs"
    SCHEDULE_OVERDUE = "schedule_overdue"
    SCHEDULE_SKIPPED = "schedule_skipped"
    SCHEDULE_DISABLED = "schedule_disabled"
    ENTRY_DISABLED = "entry_disabled"
    WORK_WITHOUT_WORKERS = "work_without_workers"
    QUEUE_UNSERVED = "queue_unserved"
    WORK_FOR_DOWN_WORKER = "work_for_down_worker"
    NO_SCHEDULER = "no_scheduler"
    WORKERS_STOPPING = "workers_stopping"
    WORKER_SILENT = "worker_silent"
    JOBS_ABANDONED = "jobs_abandoned"
    CODE_MISSING = "code_missing"
    COMMIT_UNKNOWN = "commit_unknown"
    TASK_FAILING = "task_failing"


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem with the queue, its workers or its schedules.

    `text` is for people, and is translated. If a shell `command` is the next step, `text` ends
    with the words that introduce the command. `str(finding)` joins the two. `filters` selects
    the jobs that it is about, for `control.jobs`.
    """

    kind: FindingKind
    severity: Severity
    text: str
    command: str | None = None
    filters: Mapping[str, Any] | None = field(default=None, hash=False)

    def __str__(self) -> str:
        return f"{self.text} {self.command}" if self.command else self.text
