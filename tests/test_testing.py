import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection, connections, transaction
from django.test import TestCase
from django.utils import timezone
from freezegun import freeze_time

from django_async_background import UnknownTask, control, enqueue_many, testing
from django_async_background.store import scratch
from django_async_background.store.queries import browse
from django_async_background.store.sqlite import SqliteStore
from tests.app import tasks
from tests.app.models import Counter
from tests.client import jobs
from tests.harness import PATIENCE
from tests.worker import everywhere
from tests.worker.jobs import acount, postpone

PROJECT_TESTS = """
from django.test import SimpleTestCase, TestCase
from django_async_background import testing
from tests.app.tasks import echo

echo.enqueue("at import")

class Checks:
    prepared = []

    def test_one(self):
        assert [job.args for job in testing.enqueued()] == self.prepared
        echo.enqueue(1)
        assert len(testing.drain()) == len(self.prepared) + 1

    test_two = test_three = test_one

class TestFirstWithData(Checks, TestCase):
    prepared = [[0]]

    @classmethod
    def setUpTestData(cls):
        echo.enqueue(0)

class TestPartlyDrained(Checks, TestCase):
    prepared = [["captured"], ["last"]]

    @classmethod
    def setUpTestData(cls):
        # A parallel run may import this module in a process where this class then comes first.
        assert [job.args for job in testing.enqueued()] in ([], [["at import"]])
        echo.enqueue("done")
        testing.drain()
        with cls.captureOnCommitCallbacks(execute=True):
            echo.enqueue("captured")
        echo.enqueue("last")

class TestPlain(Checks, TestCase):
    pass

class TestSimple(Checks, SimpleTestCase):
    pass
"""


@pytest.mark.parametrize(
    "command",
    [["manage.py", "test"], ["manage.py", "test", "--parallel", "2"], ["-m", "pytest", "-p", "no:hypothesispytest"]],
    ids=["django", "django in parallel", "pytest"],
)
def test_a_projects_tests_each_get_a_queue_with_only_their_test_datas_jobs(project, command):
    project.write("test_shop.py", PROJECT_TESTS)
    (temporary := project.folder / "temporary").mkdir()
    assert project.spawn(sys.executable, *command, env={"TMPDIR": str(temporary)}).wait() == 0
    assert "12 tests" in project.started[0].output or "12 passed" in project.started[0].output
    assert not project.path.parent.exists()
    assert list(temporary.glob("background-test-*")) == []


def test_threads_that_first_use_the_queue_together_get_one_queue_and_leave_no_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    together = threading.Barrier(2, timeout=PATIENCE)

    def open_file(path):
        together.wait()
        return SqliteStore(path)

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(scratch.get_scratch, [open_file] * 2)
    assert first is second
    scratch.after_test()
    assert list(tmp_path.iterdir()) == []


class TestInsideATestCase(TestCase):
    databases = "__all__"

    def test_jobs_are_seen_with_no_capture_but_not_from_a_rolled_back_savepoint(self):
        jobs.mail.using(run_after=timedelta(hours=1)).enqueue("a", subject="Hi")
        with suppress(KeyError), transaction.atomic():
            jobs.mail.enqueue("undone")
            raise KeyError
        tasks.echo.enqueue()
        [job] = testing.enqueued(jobs.mail)
        assert (job.args, job.kwargs, job.queue_name, job.priority) == (["a"], {"subject": "Hi"}, "mail", 5)
        assert (job.options, job.run_after is not None) == ({"max_attempts": 4}, True)

    def test_capturing_commit_callbacks_works_as_for_any_hook(self):
        with self.captureOnCommitCallbacks(execute=True) as callbacks:
            tasks.echo.enqueue()
            assert control.counts()["ready"] == 0
        assert (len(callbacks), control.counts()["ready"], len(testing.enqueued())) == (1, 1, 1)

    def test_drained_jobs_share_the_tests_transaction(self):
        Counter.objects.create(value=41)
        tasks.increment.using(timeout=5).enqueue()
        acount.enqueue()
        counted, listed = testing.drain(raise_failures=True)
        assert (counted.return_value, listed.return_value, connection.in_atomic_block) == (42, 1, True)

    def test_drain_follows_retries_delays_limits_dependents_and_new_jobs(self):
        flaky = tasks.fail_until.using(max_attempts=3, backoff="1 day").enqueue(3)
        limited = enqueue_many(tasks.echo.using(rate="1/h"), [(1,), (2,)])
        jobs.spawn.using(after=[flaky, *limited], run_after=timedelta(weeks=1)).enqueue(2)
        assert [each.return_value for each in testing.drain()] == [3, 1, 2, 2, 1, 0]
        assert not testing.enqueued()

    def test_without_the_outbox_an_enqueue_makes_no_query(self):
        with self.assertNumQueries(0), self.captureOnCommitCallbacks(execute=True):
            tasks.echo.enqueue()


def test_enqueued_looks_past_one_page_of_jobs(monkeypatch):
    monkeypatch.setattr(browse, "SCAN_LIMIT", 2)
    enqueue_many(tasks.echo, [(number,) for number in range(5)])
    tasks.aecho.enqueue(5)
    tasks.note.enqueue("last")
    assert (len(testing.enqueued()), len(testing.enqueued(tasks.note))) == (7, 1)


def test_drain_can_raise_for_a_failed_job():
    tasks.echo.using(after=[tasks.fail.enqueue("the cause")]).enqueue()
    with pytest.raises(testing.JobFailed, match="the cause"):
        testing.drain(raise_failures=True)


def returned(results):
    return [result.return_value for result in results]


def test_drain_can_leave_the_jobs_that_are_not_due():
    tasks.echo.using(run_after=timedelta(days=30)).enqueue("late")
    tasks.echo.using(after=[tasks.echo.enqueue("now")]).enqueue("next")
    flaky = tasks.fail_until.using(max_attempts=2, backoff="1h").enqueue(2)
    *_, retrying, _ = results = testing.drain(due_only=True)
    assert (len(results), retrying.id, retrying.status) == (3, flaky.id, "READY")
    assert testing.drain(due_only=True) == []
    with freeze_time(timezone.now() + timedelta(days=29)):
        assert returned(testing.drain(due_only=True)) == [2]
    assert returned(testing.drain()) == ["late"]


def test_drain_can_run_only_some_tasks_and_leaves_the_rest_as_they_were():
    jobs.rebuild.enqueue(1)
    jobs.rebuild.using(run_after=timedelta(days=1)).enqueue(2)
    tasks.echo.using(run_after=timedelta(days=2)).enqueue("sync")
    tasks.aecho.enqueue("async")
    assert returned(testing.drain(only=[tasks.echo, "tests.app.tasks.aecho"])) == ["async", "sync"]
    assert testing.drain(only=tasks.echo) == []
    jobs.rebuild.enqueue(1)
    assert returned(testing.drain(due_only=True)) == [1]
    assert returned(testing.drain(only=jobs.rebuild)) == [2]


def test_drain_can_step_through_jobs_in_the_order_of_their_priorities():
    jobs.spawn.enqueue(10**6)
    tasks.aecho.using(priority=1, queue_name="other").enqueue("first")
    [first] = testing.drain(limit=1)
    assert (first.return_value, first.task.queue_name) == ("first", "other")
    assert returned(testing.drain(limit=2)) == [10**6, 10**6 - 1]
    assert [job.args for job in testing.enqueued()] == [[10**6 - 2]]


def test_drain_leaves_a_paused_queue():
    control.pause("default")
    tasks.echo.using(run_after=timedelta(days=1)).enqueue()
    assert testing.drain() == []


def test_drain_refuses_a_bad_choice():
    with pytest.raises(UnknownTask, match="Did you mean"):
        testing.drain(only="tests.app.tasks.ecoh")
    with pytest.raises(ValueError, match="limit must be a whole number"):
        testing.drain(limit=0)


def test_drain_gives_up_on_a_job_that_never_ends(project):
    postpone.enqueue(times=10**9, delay=60)
    with pytest.raises(RuntimeError, match="still coming"):
        testing.drain(max_runs=20)


@pytest.mark.django_db
def test_drain_keeps_the_script_prefix_and_leaves_the_tests_connection_alone(settings, monkeypatch):
    settings.FORCE_SCRIPT_NAME, settings.ROOT_URLCONF = "/portal", "tests.app.urls"
    monkeypatch.setattr(connections["default"], "tenant", "acme", raising=False)
    everywhere.on_thread.enqueue("links")
    everywhere.on_thread.enqueue("temporary_table")
    assert testing.drain(raise_failures=True)[0].return_value[0] == "/portal/ping"
    assert (connection.tenant, everywhere.sql("SELECT count(*) FROM scratch")) == ("acme", [0])


def test_drain_leaves_no_worker_behind():
    before = control.workers()
    tasks.echo.enqueue("once")
    assert len(testing.drain()) == 1
    assert control.workers() == before
