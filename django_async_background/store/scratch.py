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
    # In memory, because a parallel run ends its processes without their exit handlers.
    file_content: bytes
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
        path.write_bytes(template.file_content)
    store = open_file(path)
    store.clock = _now  # type: ignore[attr-defined]
    if (first := _stores.setdefault(os.getpid(), store)) is not store:  # Another thread was faster.
        _delete(store)
    return first


def before_test() -> None:
    """Drop what was enqueued since the last test, apart from the jobs of the class's test data."""
    if (store := _stores.get(os.getpid())) and (jobs := find_class_jobs(store)):
        store.write(
            "DELETE FROM jobs WHERE seq < (SELECT min(seq) FROM jobs WHERE id IN (SELECT value FROM json_each(:ids)))",
            {"ids": json.dumps(list(jobs.ids))},
        )
        store.backup(copy := Path(store.location).with_name("template"))
        _templates[os.getpid()] = _Template(copy.read_bytes(), jobs)
    after_test()


def after_test() -> None:
    """Delete the test's queue."""
    if store := _stores.pop(os.getpid(), None):
        _delete(store)


def _now() -> float:
    """Looks the function up at each call, because a test may freeze the time."""
    return time.time()


def _delete(store: Store) -> None:
    store.close()
    shutil.rmtree(Path(store.location).parent, ignore_errors=True)


atexit.register(after_test)
