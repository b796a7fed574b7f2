"""The temporary queue of a test. A test starts with the jobs of its class's `setUpTestData`."""

import atexit
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from ..compat.test_runner import call_around_each_test
from .base import Store


class ClassJobs(NamedTuple):
    """The jobs that were enqueued in the transaction that surrounds the tests of a class."""

    ids: Collection[str]
    still_apply: Callable[[], bool]  # False once that transaction has been rolled back


class _Template(NamedTuple):
    store: Store
    jobs: ClassJobs


# Set by `client.in_tests`, which knows the open transactions. It stores the jobs that it returns.
find_class_jobs: Callable[[Store], ClassJobs | None] = lambda store: None  # noqa: E731

# Both are by process id, because parallel test runs fork.
_stores: dict[int, Store] = {}
_templates: dict[int, _Template] = {}


def get_scratch(open_file: Callable[[Path], Store]) -> Store:
    """Return the running test's queue, which is made at its first use."""
    if store := _stores.get(os.getpid()):
        return store
    call_around_each_test(before_test, after_test)
    path = Path(tempfile.mkdtemp(prefix="background-test-")) / "queue.sqlite3"
    if (template := _templates.get(os.getpid())) and template.jobs.still_apply():
        template.store.backup(path)
    store = open_file(path)
    store.clock = _now  # type: ignore[attr-defined]
    return _stores.setdefault(os.getpid(), store)


def before_test() -> None:
    """Drop what was enqueued since the last test, apart from the jobs of the class's test data."""
    if (store := _stores.get(os.getpid())) and (jobs := find_class_jobs(store)):
        _drop_template()
        store.write(
            "DELETE FROM jobs WHERE seq < (SELECT min(seq) FROM jobs WHERE id IN (SELECT value FROM json_each(:ids)))",
            {"ids": json.dumps(list(jobs.ids))},
        )
        _templates[os.getpid()] = _Template(_stores.pop(os.getpid()), jobs)
    after_test()


def after_test() -> None:
    """Delete the test's queue."""
    if store := _stores.pop(os.getpid(), None):
        _delete(store)


def _now() -> float:
    """Looks the function up at each call, because a test may freeze the time."""
    return time.time()


def _drop_template() -> None:
    if template := _templates.pop(os.getpid(), None):
        _delete(template.store)


def _delete(store: Store) -> None:
    store.close()
    shutil.rmtree(Path(store.location).parent, ignore_errors=True)


atexit.register(after_test)
atexit.register(_drop_template)
