"""Adding the jobs of a transaction to the queue if, and only if, the transaction commits.

Just before the commit, the jobs are stored as pending. After it, each is released where its `on_commit` hook stands.
With transactions on several databases, that is before the first commit and after the last.
If the process dies in between, `worker/settlement.py` decides what becomes of them.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from django.db import DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper

from ..compat import commit
from ..exceptions import QueueError
from ..store.staging import StagedBatch
from . import in_tests, pending_commits
from .commit_hooks import Hook, note_pending, our_hooks, release
from .pending_commits import PendingCommit


def add_at_commit(call: PendingCommit, transactions: Sequence[BaseDatabaseWrapper]) -> None:
    """Add the jobs to the queue if all these transactions commit."""
    # A TestCase wraps every database in a transaction that never ends. One of them is enough to stand for the rest.
    transactions = [each for each in transactions if not commit.is_test_wrapper(each)] or transactions[:1]
    aliases = tuple(each.alias for each in transactions)
    outbox = pending_commits.outbox
    if outbox and outbox.save(pending_commits.jobs_of([call]), aliases):
        call.saved_in = aliases
    for connection in transactions:
        call.uncommitted[connection.alias] = connection
        connection.on_commit(Hook(call, connection.alias))
        commit.intercept_commits(connection, _commit, _run_hooks)
        if len(transactions) > 1:
            commit.intercept_rollbacks(connection, _roll_back)
    note_pending(call)
    for callback in in_tests.after_deferral:
        callback()


def _staged_batches(connection: BaseDatabaseWrapper) -> set[StagedBatch]:
    return {hook.call.staged for hook in our_hooks(connection) if hook.call.staged}


def _calls_to_stage(connection: BaseDatabaseWrapper) -> list[PendingCommit]:
    # Jobs that the outbox has are safe already.
    calls = [hook.call for hook in our_hooks(connection) if not (hook.call.saved_in or hook.call.staged)]
    for other in {each for call in calls for each in call.uncommitted.values()} - {connection}:
        not_rolled_back = {hook.call for hook in our_hooks(other)}
        calls = [call for call in calls if other.alias not in call.uncommitted or call in not_rolled_back]
    return calls


def _commit(connection: BaseDatabaseWrapper, commit_data: Callable[[], None]) -> None:
    """Store the jobs as pending, and then commit."""
    if not commit.is_leaving_atomic(connection):
        return commit_data()
    if calls := _calls_to_stage(connection):
        pending_commits.stage(connection, calls)
    try:
        commit_data()
    except BaseException as error:
        # If the connection broke, or the process was interrupted, the commit may have happened.
        batches = _staged_batches(connection)
        was_refused = batches and isinstance(error, DatabaseError) and connection.is_usable()
        for batch in batches:
            if was_refused:
                pending_commits.roll_back(batch)
            else:
                batch.abandon()
        raise


def _roll_back(connection: BaseDatabaseWrapper, roll_back_data: Callable[[], None]) -> None:
    """Roll back, and delete the jobs that were stored as pending at an earlier commit of another database."""
    before = _staged_batches(connection)
    roll_back_data()
    for batch in before - _staged_batches(connection):
        pending_commits.roll_back(batch)


def _run_hooks(connection: BaseDatabaseWrapper) -> None:
    """Run the hooks of a transaction that has committed. Each keeps its place, and neighbours of ours share a write.

    Django drops the hooks after one that raises. Here no hook can drop a job.
    """
    errors: list[Exception] = []
    entries: list[commit.CommitHook] = []
    groups: list[list[Hook]] = []
    for are_ours, neighbours in groupby(commit.commit_hooks(connection), lambda entry: isinstance(entry[0], Hook)):
        if are_ours:
            groups.append([hook for hook, _ in neighbours if isinstance(hook, Hook)])
            entries.append((partial(release, groups[-1], errors), False))
        else:
            entries += neighbours
    try:
        _mark_committed(connection)
        commit.run_commit_hooks(connection, entries)
    except BaseException:
        # This error is likely to roll back the other databases, but it cannot undo the change that has committed.
        for call in (hook.call for group in groups for hook in group):
            if call.staged and call.uncommitted.keys() - {connection.alias}:
                call.staged.abandon()
        raise
    finally:
        for group in groups:
            release(group, errors)
    if errors:
        raise errors[0]


def _mark_committed(connection: BaseDatabaseWrapper) -> None:
    """Record the commit before any other code runs, since that code may be slow, and be killed."""
    hooks = [hook for hook, _ in commit.commit_hooks(connection)]
    # A batch that is released first needs no write of its own for this.
    first = hooks[0].call.staged if hooks and isinstance(hooks[0], Hook) else None
    for batch in {hook.call.staged for hook in hooks if isinstance(hook, Hook) and len(hook.call.uncommitted) == 1}:
        if batch and batch is not first:
            with suppress(QueueError):  # The release tries again, and reports it.
                batch.mark_committed()
