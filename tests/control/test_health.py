import time

import pytest

from django_async_background import control
from django_async_background.client.scheduled_runs import prepare_entry
from django_async_background.registry.registry import get_registry
from django_async_background.store.base import Tick
from django_async_background.store.queries import schedules
from django_async_background.store.selection import get_store

from .tasks import work

pytestmark = pytest.mark.usefixtures("configure")

WORK = work.module_path


def reasons(*args, **options):
    return " ".join(control.health(*args, **{"timeout": 30, **options}).reasons)


def test_health_needs_a_live_worker(fake_worker):
    assert not control.health() and "No worker is running" in reasons()
    worker = fake_worker()
    assert control.health(timeout=30).ok
    worker.stop()
    assert "No worker is running" in reasons()


@pytest.mark.parametrize(
    ("configured", "running", "down"),
    [
        (None, {2: None}, []),  # --worker 2 alone
        (None, {2: ("mail",)}, []),
        (2, {2: None}, [1]),
        (2, {2: None, 3: None}, []),  # a rolling deploy of replicas
        (3, {2: None, 4: None}, [3]),
        (2, {2: None, 3: ("mail",)}, [1]),
        ({1: {}, 2: {"queues": ["mail"]}}, {1: None, 7: ("mail", "more")}, []),
    ],
)
def test_an_extra_worker_replaces_one_configured_worker(configure, fake_worker, configured, running, down):
    configure(WORKERS=configured)
    fake_worker(1).stop(), fake_worker(9).stop()
    for number, queues in running.items():
        fake_worker(number, queues=queues)
    assert [reason.split()[1] for reason in control.health(timeout=30).reasons] == list(map(str, down))


def test_a_worker_with_a_stuck_loop_or_no_answer_is_wedged(fake_worker):
    fake_worker(1, silence=20)
    assert reasons().startswith("Worker 1 is wedged: its event loop has been stuck for 20 s. If it does not recover")
    fake_worker(2, silence=None)
    assert "Worker 2 is wedged: it did not answer" in reasons(timeout=0.05)
    assert "Worker 2" not in reasons(timeout=0.05, patient=True)


def test_a_probe_of_one_worker_ignores_the_rest(configure, fake_worker, later):
    configure(WORKERS=4)
    fake_worker(1), fake_worker(2, silence=20, host="elsewhere")
    work.enqueue()
    later(1000)
    assert reasons(1) == reasons("auto") == ""
    assert "wedged" in reasons(2)
    assert reasons(3) == "Worker 3 is not running."


def test_a_probe_of_this_host_is_not_satisfied_by_another(fake_worker):
    fake_worker(1, host="elsewhere")
    assert "No worker is running on" in reasons("auto")


def test_a_job_may_wait_max_wait_unless_its_queue_is_paused(configure, fake_worker, later):
    configure(MAX_WAIT="10m")
    fake_worker()
    work.using(queue_name="mail").enqueue()
    later(400)
    assert reasons() == ""
    later(700)
    assert "'mail'" in reasons() and "MAX_WAIT (10 min)" in reasons()
    control.pause("mail")
    assert reasons() == ""
    control.resume("mail")
    assert "MAX_WAIT" in reasons()


@pytest.mark.parametrize(
    ("silence", "timeout", "queue", "remedy"),
    [
        (20, 30, "mail", "is not responding"),
        (None, 0.05, "mail", "is not responding"),
        (20, 30, "other", "Add workers"),
    ],
)
def test_a_late_job_is_blamed_on_a_wedged_worker_only_if_that_worker_could_take_it(
    fake_worker, later, silence, timeout, queue, remedy
):
    fake_worker(1, queues=("mail",), silence=silence), fake_worker(2, queues=("other",))
    work.using(queue_name=queue).enqueue()
    later(1000)
    [late] = [each for each in control.diagnose(timeout=timeout) if each.kind is control.FindingKind.LATE_JOBS]
    assert remedy in late.text


def test_time_spent_behind_a_limit_is_not_lateness(fake_worker, later):
    worker = fake_worker()
    for _ in range(3):
        work.using(max_running=1).enqueue()
    worker.succeed()
    later(1000)
    assert control.counts()["ready"] == control.counts()["held"] == 1
    assert reasons() == ""
    worker.stop()
    assert "MAX_WAIT" in reasons()


def test_an_overdue_schedule_fails_unless_paused(configure, fake_worker):
    configure(JOBS={"sync": {"task": WORK, "every": 60}})
    fake_worker()
    assert reasons() == ""
    schedules.register(get_store(), [("sync", get_registry().entries["sync"].timing_key, time.time() - 600)])
    assert "'sync' is overdue" in reasons()
    control.pause_schedule("sync")
    assert reasons() == ""


def test_a_schedule_that_keeps_being_skipped_fails_until_its_run_ends(configure, fake_worker):
    configure(JOBS={"sync": {"task": WORK, "every": 60}})
    worker, entry = fake_worker(), get_registry().entries["sync"]
    schedules.register(get_store(), [("sync", entry.timing_key, time.time())])
    for number in (1, 2, 3, 4):
        assert reasons() == ""
        get_store().fire([Tick("sync", number, time.time(), prepare_entry(entry, -1).job)])
    assert "'sync' keeps being skipped" in reasons()
    assert control.worker_stats()[1].skips == control.task_stats()["sync"].skips == 3
    worker.succeed()
    assert reasons() == ""


def test_a_disabled_entry_fails_here_or_in_a_live_worker(configure, fake_worker):
    configure(JOBS={"broken": {"task": "no.such.task", "every": 60}})
    fake_worker(1, problems=(*map(str, get_registry().problems), "Only there."))
    fake_worker(2, problems=("Long gone.",)).stop()
    here, there = control.health(timeout=30).reasons
    assert "no.such.task" in here and "Only there." in there


def test_an_unreadable_queue_or_a_bad_setting_is_a_reason(configure, tmp_path):
    (tmp_path / "junk").write_bytes(b"junk" * 5000)
    configure(PATH=tmp_path / "junk")
    assert "corrupt" in reasons()
    configure(MAX_WIAT=1)
    assert "Did you mean 'MAX_WAIT'?" in reasons()
