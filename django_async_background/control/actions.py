"""Changing jobs and queues.

Each action takes jobs (results or ids) or the filters of `jobs`, and returns how many jobs it
changed. An action works in short batches, so that it does not hold up enqueues. After each batch it
calls `on_batch` with the count so far.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

from ..config.settings import get_settings
from ..core.jobs import State
from ..core.options import Duration, parse_queue_name
from ..durations import parse_duration
from ..store.base import Store
from ..store.queries import actions, browse, pauses, pruning
from ..store.queries.matching import Filter
from ..store.queries.sql import BATCH
from ..store.selection import get_store
from .action_plans import ActionPlan, OnBatch, plan_action
from .effects import Action, Choices, Parents
from .jobs import Filters, given_ids, to_selection


def retry(
    *jobs: Any,
    parents: Parents = None,
    keep_time: bool = False,
    start_over: bool = False,
    on_batch: OnBatch = None,
    **filters: Unpack[Filters],
) -> int:
    """Give failed and cancelled jobs all their attempts again.

    Give results or ids, or the filters of `jobs`. Returns how many jobs were retried. A job that
    failed with CommitUnknown is retried only if it is given, or if `exception` names that class.

    A job whose parent has failed and is not retried with it is left alone, unless `parents` is
    "retry" or "ignore". With `keep_time`, a job that is not due yet waits for its time.
    A job resumes after its saved steps, unless `start_over` makes it forget them.
    """
    choices = Choices(parents=parents, keep_time=keep_time, start_over=start_over)
    return _apply_plan(plan_action(Action.RETRY, *jobs, **filters), choices, on_batch)


def run_now(*jobs: Any, on_batch: OnBatch = None, **filters: Unpack[Filters]) -> int:
    """Stop jobs waiting for their time or their parents. Limits and pauses still apply.

    This also ends a job's `steps.sleep`, or the timeout of the step that it waits in.

    Give results or ids, or the filters of `jobs`. Returns how many jobs were changed.
    """
    return _apply(actions.run_now, _select(actions.POSTPONED, jobs, filters), on_batch)


def cancel(*jobs: Any, dependents: bool = False, on_batch: OnBatch = None, **filters: Unpack[Filters]) -> int:
    """Cancel jobs. A running job is `cancelling` until its worker has stopped it.

    Give results or ids, or the filters of `jobs`. Returns how many jobs were cancelled. With
    `dependents`, the jobs that wait for them are cancelled too.
    """
    if dependents:
        return _apply_plan(plan_action(Action.CANCEL, *jobs, **filters), Choices(dependents=True), on_batch)
    return _apply(actions.cancel, _select(actions.CANCELLABLE, jobs, filters), on_batch)


def delete(*jobs: Any, on_batch: OnBatch = None, **filters: Unpack[Filters]) -> int:
    """Delete jobs that are not running.

    Give results or ids, or the filters of `jobs`. Returns how many jobs were deleted.
    """
    return _apply(actions.delete, _select(actions.DELETABLE, jobs, filters), on_batch)


def pause(queue: str) -> None:
    """Start no jobs from this queue until it is resumed. Running jobs finish."""
    pauses.pause(get_store(), parse_queue_name(queue))


def resume(queue: str) -> None:
    """Let the jobs of a paused queue start again."""
    pauses.resume(get_store(), parse_queue_name(queue))


def prune(*, succeeded: Duration | None = None, failed: Duration | None = None, on_batch: OnBatch = None) -> int:
    """Delete finished jobs that are older than these ages, and return how many were deleted.

    The ages default to KEEP_SUCCEEDED and KEEP_FAILED. Workers also prune by themselves.
    """
    settings = get_settings()
    keep_succeeded = settings.keep_succeeded if succeeded is None else parse_duration(succeeded)
    keep_failed = settings.keep_failed if failed is None else parse_duration(failed)
    return _total(pruning.prune(get_store(), keep_succeeded, keep_failed), on_batch)


def _apply_plan(plan: ActionPlan, choices: Choices, on_batch: OnBatch) -> int:
    with plan:
        plan.start(choices)
        plan.apply(on_batch=on_batch)
        return plan.changed


def _select(states: Sequence[State], jobs: Sequence[Any], filters: Filters) -> Iterator[Sequence[str]]:
    wanted = to_selection(states, jobs, filters)
    return _batches_of_matching(get_store(), wanted) if wanted else given_ids(get_store(), jobs)


def _apply(action: Callable[[Store, Sequence[str]], int], selection: Iterator[Sequence[str]], on_batch: OnBatch) -> int:
    store = get_store()
    changed = _total((action(store, ids) for ids in selection if ids), on_batch)
    # The changes can make more work due, such as releasing or cancelling dependent jobs.
    while changed and store.complete():
        pass
    return changed


def _batches_of_matching(store: Store, wanted: Filter) -> Iterator[Sequence[str]]:
    cursor = None
    while True:
        page = browse.page(store, wanted, BATCH, cursor)
        yield [job.id for job in page.jobs]
        if (cursor := page.cursor) is None:
            return


def _total(steps: Iterator[int], on_batch: OnBatch) -> int:
    total = 0
    for changed in steps:
        total += changed
        if on_batch:
            on_batch(total)
    return total
