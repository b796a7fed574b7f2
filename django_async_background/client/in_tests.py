"""The jobs that wait for a TestCase's own transaction, which never commits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from ..compat import commit
from ..store import scratch
from ..store.base import Store
from .commit_hooks import Hook, has_pending, our_hooks, release_or_raise
from .pending_commits import jobs_of

after_deferral: list[Callable[[], None]] = []


@contextmanager
def calling_after_deferral(callback: Callable[[], None]) -> Iterator[None]:
    """Inside the block, call `callback` whenever an enqueue has been left for a commit."""
    after_deferral.append(callback)
    try:
        yield
    finally:
        after_deferral.remove(callback)


def release_for_test(store: Store) -> None:
    """Write the jobs that wait only for a test's own transaction."""
    if not has_pending(store):
        return  # Hooks stay listed until the test ends, and a drain comes here after each job.
    release_or_raise([hook for connection in _test_wrappers() for hook in _unreleased(connection, store)])


def _find_class_jobs(store: Store) -> scratch.ClassJobs | None:
    """Before a test, any transaction that has jobs of the temporary queue is that of the test's class."""
    for connection in _test_wrappers():
        if calls := [hook.call for hook in our_hooks(connection) if hook.call.store is store]:
            release_for_test(store)
            ids = [job.id for job in jobs_of(calls)]
            return scratch.ClassJobs(ids, commit.while_transaction_lasts(connection))
    return None


scratch.find_class_jobs = _find_class_jobs


def _test_wrappers() -> list[BaseDatabaseWrapper]:
    opened = connections.all(initialized_only=True)
    return [each for each in opened if each.in_atomic_block and commit.is_test_wrapper(each)]


def _unreleased(connection: BaseDatabaseWrapper, store: Store) -> list[Hook]:
    return [hook for hook in our_hooks(connection) if hook.call.store is store and not hook.call.released]
