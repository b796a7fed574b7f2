"""Processes of release 0.1.0 that are still running when this release upgrades their queue."""

import psutil
import pytest

from django_async_background import control
from tests.harness import wait_until
from tests.postgres_server import shared_server
from tests.store.upgrade import tasks
from tests.store.upgrade.releases import JOBS, first_release

SITE = """
import itertools
from django.db import transaction
from django_async_background import control, enqueue_many
from django_async_background.config.queue import get_store
from tests.app.events import is_released, record
from tests.store.upgrade import tasks

for round in itertools.count():
    with transaction.atomic():
        parent = tasks.plain.enqueue(round)
    results = [
        parent,
        tasks.coroutine.using(after=[parent]).enqueue(round),
        tasks.limited.enqueue(round % 3, round),
        tasks.unique.enqueue(round % 2),
        *enqueue_many(tasks.plain, [(round,), ("x" * 5000,)]),
    ]
    parent.refresh()
    record("enqueued", ids=[*(result.id for result in results), control.run_schedule("yearly")])
    if round % {reconnect_every} == 0:
        get_store().close()
    if is_released("site"):
        break
"""


@pytest.fixture(scope="session")
def old_code(tmp_path_factory):
    return first_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(any_project, old_code):
    """The environment in which the project runs 0.1.0."""
    any_project.configure(JOBS=JOBS, POLL=0.2, FSYNC=False)
    return old_code(any_project)


def test_old_sites_enqueue_all_through_the_upgrade(any_project, old):
    sites = [any_project.python(SITE.format(reconnect_every=rounds), env=old) for rounds in (3, 10**6)]

    def wait_for_more_rounds():
        before = [len(any_project.events("enqueued", pid=site.pid)) for site in sites]
        for site, rounds in zip(sites, before, strict=True):
            wait_until(lambda s=site, n=rounds: s.process.poll() or any_project.events("enqueued", pid=s.pid)[n + 5 :])

    wait_for_more_rounds()
    assert control.counts()["ready"]  # The first use by this release upgrades the queue.
    wait_for_more_rounds()
    any_project.release("site")
    assert [(site.wait(), site.output) for site in sites] == [(0, "")] * 2

    assert any_project.manage("runbackground", "--burst").returncode == 0
    ids = {job_id for event in any_project.events("enqueued") for job_id in event["ids"]}
    assert {control.job(job_id).state for job_id in ids} == {"succeeded"}


def upgrade_between_calls(project, old_worker):
    """Enqueue a job, which upgrades the queue, while the old worker is in no call to PostgreSQL.

    A call that overlaps the upgrade can fail on a renamed table, and 0.1.0 logs only its first error.
    """
    if not (database := project.databases.get("queue")):
        return tasks.plain.enqueue(1)
    busy = "SELECT FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend' AND state <> 'idle'"
    worker = psutil.Process(old_worker.worker_pid())
    worker.suspend()
    try:
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
        with shared_server().connect() as connection:
            wait_until(lambda: not connection.execute(busy, [database["NAME"]]).rowcount)
        return tasks.plain.enqueue(1)
    finally:
        worker.resume()


def start_two_old_jobs(project, old):
    enqueue = "from tests.store.upgrade.tasks import hold; hold.enqueue('first'), hold.enqueue('second')"
    assert project.python(enqueue, env=old).wait() == 0
    old_worker = project.start(env=old)
    project.wait_for("start", 2)
    return old_worker


def finish_the_old_jobs(project):
    for finished, name in enumerate(["first", "second"], 1):
        project.release(name)
        wait_until(lambda goal=finished: control.counts()["succeeded"] == goal)


def test_an_old_worker_stores_its_outcomes_even_if_the_upgrade_overlaps_its_calls(any_project, old):
    any_project.configure(POLL=0.001)
    start_two_old_jobs(any_project, old)
    assert control.counts()["running"] == 2  # This upgrades the queue.
    waiting = tasks.plain.enqueue(1)
    finish_the_old_jobs(any_project)
    assert control.job(waiting.id).state == "ready"


def test_an_old_worker_finishes_its_jobs_and_claims_no_more(any_project, old):
    old_worker = start_two_old_jobs(any_project, old)

    waiting = upgrade_between_calls(any_project, old_worker)
    old_worker.wait_for("Restart this worker")
    finish_the_old_jobs(any_project)
    assert control.job(waiting.id).state == "ready"

    any_project.start(wait=0).wait_for("Worker 1 is in use")
    assert old_worker.stop() == 0
    wait_until(lambda: control.counts()["succeeded"] == 3)
    assert len(any_project.events("start")) == 2


def test_an_old_worker_is_reported_as_outdated_and_then_as_stopped(any_project, old):
    old_worker = any_project.start(env=old)
    upgrade_between_calls(any_project, old_worker)
    old_worker.wait_for("Restart this worker")

    [finding] = control.diagnose(timeout=0)
    assert (finding.kind, finding.severity) == ("worker_outdated", "error")
    assert control.health(1, timeout=0).reasons == control.health("auto", timeout=0).reasons == (finding.text,)

    assert old_worker.stop() == 0
    wait_until(lambda: control.workers(timeout=0)[0].condition == "stopped")
    assert not control.workers(timeout=0)[0].died


def test_an_old_worker_does_not_start_and_says_why(any_project, old):
    waiting = tasks.plain.enqueue(1)
    old_worker = any_project.manage("runbackground", env=old)
    assert old_worker.returncode == 1
    assert "A newer django-async-background has upgraded the queue" in old_worker.output
    assert control.job(waiting.id).state == "ready"
