"""The `on_commit` hook that stands for the jobs of one call, and releasing those jobs."""

from itertools import groupby
from typing import Any
from weakref import WeakValueDictionary

from django.db.backends.base.base import BaseDatabaseWrapper

from ..compat import commit
from ..compat.tasks import TaskResult
from ..store.base import Store
from . import pending_commits
from .pending_commits import PendingCommit

_calls_by_job: WeakValueDictionary[str, PendingCommit] = WeakValueDictionary()


class Hook:
    def __init__(self, call: PendingCommit, alias: str) -> None:
        self.call = call
        self.alias = alias

    def __call__(self) -> None:
        """Only tests call a hook like this. A real commit goes through `transactions`."""
        release_or_raise([self])


def our_hooks(connection: BaseDatabaseWrapper) -> list[Hook]:
    return [hook for hook, _ in commit.commit_hooks(connection) if isinstance(hook, Hook)]


def note_pending(call: PendingCommit) -> None:
    """Let `pending_result` find the call's jobs, until they are released or rolled back."""
    for job_id in call.results:
        _calls_by_job[job_id] = call


def pending_result(job_id: str) -> "TaskResult[..., Any] | None":
    """The result of a job that this process has enqueued in a transaction, and not yet released."""
    return call.results[job_id] if (call := _calls_by_job.get(job_id)) else None


def has_pending(store: Store) -> bool:
    """Whether this process has jobs for this store that wait for a commit."""
    return any(call.store is store for call in list(_calls_by_job.values()))


def release_or_raise(hooks: list[Hook]) -> None:
    errors: list[Exception] = []
    release(hooks, errors)
    if errors:
        raise errors[0]


def release(hooks: list[Hook], errors: list[Exception]) -> None:
    """Note that the hooks' transaction has committed, and add the jobs that wait for no other."""
    due = []
    for hook in hooks:
        hook.call.uncommitted.pop(hook.alias, None)
        if not hook.call.uncommitted and not hook.call.released:
            hook.call.released = True
            due.append(hook.call)
    added = []
    for _, group in groupby(due, lambda call: (call.store, call.staged, call.saved_in)):
        calls = list(group)
        try:
            pending_commits.add(calls)
            added += calls
        except Exception as error:
            pending_commits.report_failure(calls, error, errors)
        finally:
            for job in pending_commits.jobs_of(calls):
                _calls_by_job.pop(job.id, None)
    for call in added:
        try:
            for prepared in call.batch:
                call.announce(prepared)
        except Exception as error:
            errors.append(error)
