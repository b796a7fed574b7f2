"""The rules that find problems. A rule reads a Snapshot and yields a Message for each problem.

To add a kind of problem, add a member to FindingKind, write its rule, and list the rule in RULES.
"""

from collections.abc import Callable, Iterable, Mapping

from ..findings import FindingKind, Severity
from . import connections, failures, jobs, schedules, workers
from .messages import Message
from .snapshot import Snapshot

Rule = Callable[[Snapshot], Iterable[Message]]

# Findings are reported in this order. A rule for a warning may read `Snapshot.workers`, which can
# wait, only if the snapshot is patient: warnings are also looked for during an enqueue.
RULES: Mapping[Severity, Mapping[FindingKind, Rule]] = {
    Severity.ERROR: {
        FindingKind.NO_WORKER: workers.none_running,
        FindingKind.WORKER_DOWN: workers.missing,
        FindingKind.WORKER_WEDGED: workers.wedged,
        FindingKind.WORKER_OUTDATED: workers.outdated,
        FindingKind.DATABASE_UNUSABLE: workers.database_trouble,
        FindingKind.POOL_EXHAUSTED: connections.pool_exhausted,
        FindingKind.LATE_JOBS: jobs.late,
        FindingKind.SCHEDULE_OVERDUE: schedules.overdue,
        FindingKind.SCHEDULE_SKIPPED: schedules.repeatedly_skipped,
        FindingKind.SCHEDULE_DISABLED: schedules.disabled,
        FindingKind.ENTRY_DISABLED: schedules.disabled_entries,
    },
    Severity.WARNING: {
        FindingKind.WORK_WITHOUT_WORKERS: workers.none_running_for_work,
        FindingKind.QUEUE_UNSERVED: jobs.unserved_queues,
        FindingKind.WORK_FOR_DOWN_WORKER: workers.down_with_work,
        FindingKind.NO_SCHEDULER: schedules.without_scheduler,
        FindingKind.WORKERS_STOPPING: workers.all_stopping,
        FindingKind.WORKER_SILENT: workers.silent,
        FindingKind.JOBS_ABANDONED: workers.abandoned,
        FindingKind.CODE_MISSING: failures.code_missing,
        FindingKind.COMMIT_UNKNOWN: failures.commit_unknown,
        FindingKind.TASK_FAILING: failures.failing,
    },
}
