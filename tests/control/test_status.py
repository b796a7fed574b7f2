import math
import shlex
import time
from datetime import timedelta

import pytest

from django_async_background import Retry, TaskTimeout, control, enqueue, enqueue_many
from django_async_background.control import Condition
from django_async_background.store.selection import get_store
from tests.harness import wait_until

from .tasks import async_work, work

pytestmark = pytest.mark.usefixtures("configure")

WORK = work.module_path


def queue(name="default", **options):
    return next(each for each in control.queues(**options) if each.name == name)


def test_depth_spans_lanes_and_stops_at_the_cap():
    enqueue_many(work, [()] * 4)
    enqueue_many(async_work, [()] * 3)
    assert [queue(cap=cap).depth for cap in (None, 100, 5, 2)] == [7, 7, 5, 2]


@pytest.mark.parametrize("priority", [-100, 0, 50])
def test_age_is_that_of_the_oldest_job_whatever_its_priority(priority):
    for other in (100, 7, -7):
        work.using(priority=other).enqueue()
    oldest = work.using(priority=priority).enqueue()
    get_store().write("UPDATE jobs SET due = due - 1000 WHERE id = :id", {"id": oldest.id})
    assert 1000 <= queue().age < 1100


def test_a_delayed_job_has_an_age_once_due_though_no_worker_has_moved_it(later):
    work.using(run_after=timedelta(seconds=1000)).enqueue()
    assert queue().age is None
    later(1500)
    assert 500 <= queue().age < 600


def test_paused_configured_and_recent_queues_are_listed_with_their_workers(configure, fake_worker):
    configure(WORKERS={1: {"queues": ["configured"]}})
    control.pause("paused")
    work.using(queue_name="recent").enqueue()
    fake_worker(2, queues=("recent",)).succeed()
    assert [(each.name, each.paused, each.workers) for each in control.queues()] == [
        ("configured", False, ()),
        ("default", False, ()),
        ("paused", True, ()),
        ("recent", False, (2,)),
    ]


def test_workers_in_each_condition(configure, fake_worker):
    configure(WORKERS=5)
    fake_worker(1), fake_worker(2, silence=60), fake_worker(3, silence=None), fake_worker(4).stop()

    def conditions():
        return [(each.condition, each.alive, each.memory) for each in control.workers(timeout=0.1)]

    expected = [
        (Condition.RUNNING, True, 50 * 2**20),
        (Condition.WEDGED, True, 50 * 2**20),
        (Condition.SILENT, True, None),
        (Condition.STOPPED, False, None),
        (Condition.NEVER_STARTED, False, None),
    ]
    wait_until(lambda: conditions() == expected)  # On a busy machine, an answer can be too late.


def test_a_worker_shows_its_slots_and_some_of_its_jobs(fake_worker):
    enqueue_many(work, [()] * 3)
    async_work.enqueue()
    claimed = {job.id for job in fake_worker().claim()}
    [worker] = control.workers(timeout=30, max_jobs=2)
    assert (worker.threads_in_use, worker.coroutines_in_use) == (3, 1)
    assert len(worker.jobs) == 2 and {job.id for job in worker.jobs} < claimed


def test_stats_count_each_ending_and_outlast_pruning(fake_worker):
    first, second = fake_worker(1), fake_worker(2)
    for finish in (
        lambda: first.succeed(seconds=0.02),
        lambda: first.fail(ValueError(), seconds=2),
        lambda: second.fail(TaskTimeout(), seconds=4000),
        lambda: second.fail(Retry(1000)),
        second.claim,
    ):
        work.enqueue()
        finish()
    control.delete(state=["succeeded", "failed"])
    stats = control.task_stats()[WORK]
    assert (stats.runs, stats.successes, stats.failures, stats.timeouts, stats.active) == (4, 1, 2, 1, 1)
    assert (stats.failure_rate, stats.mean_duration, stats.p95) == (0.5, pytest.approx(4002.02 / 4), math.inf)
    assert [dict(stats.durations)[bound] for bound in (0.01, 0.05, 5, 3600, math.inf)] == [1, 2, 3, 3, 4]
    assert {number: (each.runs, each.active) for number, each in control.worker_stats().items()} == {
        1: (2, 0),
        2: (2, 1),
    }


def test_history_has_every_step_and_places_runs_by_when_they_ended(fake_worker, later):
    worker = fake_worker()
    for seconds in (-7200, -1800):
        enqueue_many(work, [()] * 2)
        later(seconds)
        worker.succeed()
    steps = control.history(60, 5)
    [busy] = [step for step in steps if step.runs]
    assert [step.start - steps[0].start for step in steps] == list(range(0, 3600, 300))
    assert busy.runs == 2
    assert abs(busy.start + 150 - (time.time() - 1800)) < 300
    assert sum(step.successes for step in control.history(24 * 60, 30)) == 4


@pytest.mark.parametrize(("minutes", "step"), [(0, 1), (60, 0), (5, 10), (10**9, 1)])
def test_history_refuses_what_is_not_kept(minutes, step):
    with pytest.raises(ValueError, match="step <= minutes"):
        control.history(minutes, step)


def test_no_worker_is_a_warning_only_when_there_is_work():
    control.pause("paused")
    work.using(queue_name="paused").enqueue()
    assert control.warnings() == []
    work.using(max_running=1).enqueue()
    [warning] = control.warnings()
    assert warning.endswith("python manage.py runbackground")


def test_an_unserved_queue_names_the_worker_to_start(configure, fake_worker):
    configure(WORKERS={1: {"queues": ["default"]}, 2: {"queues": ["reports"]}})
    fake_worker(1, queues=("default",))
    for name in ("default", "reports", "it's odd"):
        work.using(queue_name=name).enqueue()
    odd, reports = control.warnings()
    assert "'reports'" in reports and reports.endswith("runbackground --worker 2")
    assert shlex.split(odd.partition("with: ")[2])[-4:] == ["--worker", "auto", "--queues", "it's odd"]


def test_a_pinned_entry_whose_worker_is_down_is_a_warning_until_it_is_paused(configure, fake_worker):
    configure(WORKERS=2, JOBS={"nightly": {"task": WORK, "cron": "@daily", "worker": 2}})
    fake_worker(1)
    [warning] = control.warnings()
    assert "'nightly'" in warning and warning.endswith("--worker 2")
    control.pause_schedule("nightly")
    assert control.warnings() == []
    enqueue("nightly")
    assert "waiting for worker 2" in control.warnings()[0]


def test_an_unpinned_schedule_needs_any_worker_that_takes_schedules(configure, fake_worker):
    configure(JOBS={"sync": {"task": WORK, "every": 60}})
    control.run_schedule("sync")
    fake_worker(3, schedules=False)
    assert "No running worker takes schedules" in control.warnings()[-1]
    fake_worker(2, queues=())
    assert control.warnings() == []
