"""Running the jobs that a test has enqueued."""

from collections.abc import Iterable
from typing import Any

from ..client import in_tests
from ..client.shortcuts import resolve_task
from ..compat.tasks import TaskResult, TaskResultStatus
from ..core.current_job import current_run
from ..store.job_choice import Choice
from .runner import MAX_RUNS, JobFailed, check_count, open_runner, steppable_store


def drain(
    *,
    due_only: bool = False,
    timeouts: bool = False,
    only: Any = None,
    limit: int | None = None,
    raise_failures: bool = False,
    max_runs: int = MAX_RUNS,
) -> "list[TaskResult[..., Any]]":
    """Run jobs in the test's thread and transaction until none is left.

    Delays and sleeps are skipped, unless `due_only` leaves the jobs that wait for one. A step that
    waits for jobs or a message keeps waiting, unless `timeouts` lets its time run out. `only` is a
    task or its name, or several of them. `limit` stops after that many runs.

    Returns the jobs' results, in the order of their first attempts. With `raise_failures`, raises
    JobFailed if a job failed. Raises RuntimeError after `max_runs` attempts.
    """
    if current_run.get():
        raise RuntimeError("drain() cannot be called from inside a job.")
    if limit is not None:
        check_count("limit", limit)
    check_count("max_runs", max_runs)
    choice = Choice(due_only, None if only is None else _names(only), timeouts=timeouts)
    in_tests.release_for_test(steppable_store())
    ran: list[str] = []
    with open_runner(max_runs) as runner:
        while len(ran) != limit and (attempt := runner.run_next(choice)):
            ran.append(attempt.outcome.job.id)
            runner.check_progress("Give drain() a limit, or due_only=True.")
        results = list(filter(None, map(runner.result, dict.fromkeys(ran))))
    for result in results:
        if raise_failures and result.status == TaskResultStatus.FAILED:
            raise JobFailed(f"{result.task.module_path} failed:\n{result.errors[-1].traceback}")
    return results


def _names(only: Any) -> list[str]:
    """The names under which the jobs of these tasks are stored. Raises UnknownTask."""
    tasks = only if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    return [resolve_task(task).plan.name for task in tasks]
