"""Runs Django's own tests of its tasks framework against our backend. It is no part of `make test`.

    python -m tests.acceptance.django_suite FOLDER_OF_DJANGOS_SOURCE

The suite runs twice: with tasks of our class, as when TASKS names our backend, and with Django's stock ones.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.management import call_command
from django.tasks.backends import dummy, immediate
from django.test.runner import DiscoverRunner
from django.test.utils import iter_test_cases

from django_async_background import BackgroundBackend, control
from django_async_background.management.commands import runbackground

# Each has its reason in docs/reference/django-tasks.md.
DIFFERENT = {
    "DummyBackendTestCase.test_refresh_result",
    "DummyBackendTestCase.test_refresh_result_async",
    "DummyBackendTransactionTestCase.test_doesnt_wait_until_transaction_commit_by_default",
    "ImmediateBackendTransactionTestCase.test_doesnt_wait_until_transaction_commit_by_default",
    "ImmediateBackendTestCase.test_cannot_get_result",
    "ImmediateBackendTestCase.test_cannot_refresh_result",
    "ImmediateBackendTestCase.test_cannot_pass_run_after",
    "ImmediateBackendTestCase.test_throws_keyboard_interrupt",
}


class Queued(BackgroundBackend):
    """Stands in for the dummy backend: ours, with no worker."""

    @property
    def results(self):
        return [self.get_result(job.id) for job in control.jobs().jobs]

    def clear(self):
        for result in self.results:
            control.delete(result)


class Worked(BackgroundBackend):
    """Stands in for the immediate backend: ours, with a real worker that is run after each enqueue."""

    def enqueue(self, task, args, kwargs):
        result = super().enqueue(task, args, kwargs)
        with ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(call_command, runbackground.Command(), burst=True, verbosity=0).result()
        result.refresh()
        return result

    async def aenqueue(self, task, args, kwargs):
        return await sync_to_async(self.enqueue)(task, args, kwargs)


class StockTasks(dummy.DummyBackend):
    """Makes the decorator give Django's own class of task."""


class Runner(DiscoverRunner):
    def load_tests_for_label(self, *args):
        tests = iter_test_cases(super().load_tests_for_label(*args))
        return [test for test in tests if test.id().split(".", 2)[2] not in DIFFERENT]


def run(source, task_class):
    backend = "django_async_background.BackgroundBackend" if task_class == "ours" else f"{__name__}.StockTasks"
    settings.configure(
        INSTALLED_APPS=["django_async_background"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}},
        TASKS={"default": {"BACKEND": backend}},
    )
    django.setup()
    dummy.DummyBackend, immediate.ImmediateBackend = Queued, Worked
    sys.path.insert(0, str(Path(source, "tests")))
    return Runner().run_tests(["tasks"])


if __name__ == "__main__":
    if len(sys.argv) == 3:
        sys.exit(run(*sys.argv[1:]))
    again = [sys.executable, "-m", __spec__.name, sys.argv[1]]
    sys.exit(max(subprocess.call([*again, task_class]) for task_class in ("ours", "stock")))
