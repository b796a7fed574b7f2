"""What the overview, the Workers page and the commands say is so."""

import json
import time
from datetime import timedelta

import pytest

from django_async_background import Retry, UnknownTask, control, enqueue_many
from django_async_background.client.scheduled_runs import prepare_entry
from django_async_background.control import probes
from django_async_background.core import outcomes
from django_async_background.core.jobs import Ending, Outcome, State
from django_async_background.dashboard import overview
from django_async_background.dashboard.formats import percent
from django_async_background.registry.registry import get_registry
from django_async_background.store.base import Tick
from django_async_background.store.queries import pending, schedules, workers
from django_async_background.store.selection import get_store
from tests.fake_worker import succeeded
from tests.harness import wait_until

from .pages import JOBS, ROOT, WORKERS, text
from .tasks import export, greet, send


@pytest.fixture
def worker(fake_worker, monkeypatch):
    """A live worker, for which the pages wait however busy the machine is."""
    for module in ("overview", "workers"):
        monkeypatch.setattr(f"django_async_background.dashboard.{module}.WORKER_TIMEOUT", 30)
    return fake_worker()


def run(worker, history):
    """End one attempt of `greet` for each character: "x" fails, and "." succeeds."""
    enqueue_many(greet, [()] * len(history))
    start = time.time() + len(control.task_stats()) * 100
    ended = [
        outcomes.raised(job, ValueError("402 Card declined"), 0) if mark == "x" else succeeded(job)
        for job, mark in zip(worker.claim(len(history)), history, strict=True)
    ]
    worker.complete_and_claim(
        *(each._replace(job=each.job._replace(started=start + index / 100)) for index, each in enumerate(ended))
    )


def suspend(worker, kind, delay=None, name="review"):
    [job] = worker.claim(1)
    step = json.dumps({"kind": kind, "name": name})
    worker.complete_and_claim(Outcome(job, State.SCHEDULED, Ending.SUSPENDED, delay=delay, waits_for=step))


def job_page(client, result):
    return text(client.get(f"{JOBS}{result.id}/"))


def test_a_failing_task_is_named_until_it_recovers_and_health_still_passes(admin_client, worker, background):
    run(worker, "x" * 200)
    [warning] = control.warnings()
    assert f"'{greet.module_path}' has failed 20 of its last 20" in warning and "402 Card declined" in warning
    listed = background(*warning.partition("manage.py background ")[2].split(), "--json").json
    assert len(listed) == 50
    shown = text(admin_client.get(ROOT))
    assert warning in shown and "greet Failing" in shown and "Healthy" not in shown
    code, out, err = background("health")
    assert (code, out, err) == (0, "Healthy.\n", f"Warning: {warning}\n")
    assert "healthy, with 1 warning" in background("status").out
    run(worker, "." * 5)
    assert control.warnings() == [] and "Healthy" in text(admin_client.get(ROOT))


def test_what_counts_as_failing(worker):
    cases = {"xxxx": None, "xxxxx": (5, 5), "." * 50 + "xxxxx": (5, 20), "x." * 30: (10, 20), "x..." * 20: None}
    for history, expected in cases.items():
        get_store().write("DELETE FROM stats")
        run(worker, history)
        assert control.failing_tasks().get(greet.module_path) == expected, history


def test_failures_count_across_workers_and_retries_and_for_a_day(worker, fake_worker):
    enqueue_many(send, [("a",)] * 5), worker.fail(Retry(3600))
    assert control.failing_tasks() == {}
    enqueue_many(send, [("a",)] * 5), worker.fail(OSError(), count=3), fake_worker(2).fail(OSError())
    [warning] = control.warnings()
    assert "5 of its last 5" in warning and "before its jobs run out of attempts" in warning
    get_store().write("DELETE FROM stats")
    enqueue_many(greet, [()] * 5), worker.fail(OSError(), seconds=-26 * 3600)
    assert control.failing_tasks() == {}


def test_busier_tasks_hide_no_failing_task(admin_client, worker, monkeypatch):
    monkeypatch.setattr(overview, "TASKS_SHOWN", 1)
    for task, runs, failures in (
        ("busy", 50, 0),
        ("quiet", 9, 0),
        ("rare", 0, 1),
        *((f"bad{n}", 1, 5) for n in range(7)),
    ):
        enqueue_many(greet, [()] * (runs + failures))
        get_store().write("UPDATE jobs SET task = :task WHERE state = 'ready'", {"task": task})
        worker.succeed(count=runs), worker.fail(ValueError(), seconds=1)
    response = admin_client.get(ROOT)
    assert [row[0] for row in response.context["tasks"]] == [*(f"bad{n}" for n in range(7)), "rare", "busy"]
    assert "More tasks keep failing: 'bad5', 'bad6'" in text(response)


def test_jobs_that_wait_for_code_are_named(admin_client, worker, background):
    results = enqueue_many(greet, [()] * 3)
    error = UnknownTask("There is no task 'greet'.")
    worker.complete_and_claim(*(outcomes.unknown(job, error, 3600)._replace(delay=600) for job in worker.claim()))
    [warning] = control.warnings()
    assert "3 jobs of" in warning and "no task 'greet'. Deploy the code" in warning
    assert warning in text(admin_client.get(ROOT)) and background("health").code == 0
    assert "The workers do not have its code" in job_page(admin_client, results[0])
    control.cancel(results[0]), control.run_now(*results[1:]), worker.claim()
    get_store().write("UPDATE jobs SET started = :now + 60 WHERE state = 'running'")
    assert "2 jobs of" in control.warnings()[0]  # The worker may only be trying to load them again.
    get_store().write("UPDATE jobs SET started = :now - 60 WHERE state = 'running'")
    assert control.warnings() == []


def test_jobs_whose_commit_is_unknown_are_named_until_they_are_settled(admin_client, worker):
    results = enqueue_many(greet, [()] * 2)
    fail = "UPDATE jobs SET state = 'failed', finished = :now, exception = :exception"
    get_store().write(fail, {"exception": pending.COMMIT_UNKNOWN})
    [finding] = control.diagnose(timeout=30)
    assert (finding.kind, finding.severity) == ("commit_unknown", "warning") and "2 jobs" in finding.text
    assert len(control.jobs(**finding.filters).jobs) == 2
    assert f'exception={pending.COMMIT_UNKNOWN}">Open the jobs' in admin_client.get(ROOT).text
    control.delete(*results)
    assert control.warnings() == []


def test_a_paused_queue_fails_no_schedule_even_after_it_is_resumed(worker):
    entry = get_registry().entries["hourly"]
    schedules.register(get_store(), [("hourly", entry.timing_key, time.time())])
    numbers = iter(range(1, 100))

    def reasons_after(ticks):
        for _ in range(ticks):
            get_store().fire([Tick("hourly", next(numbers), time.time(), prepare_entry(entry, -1).job)])
        return " ".join(control.health(timeout=30).reasons)

    control.pause("default")
    assert reasons_after(5) == ""
    control.resume("default")
    assert reasons_after(0) == ""
    assert "the previous run has not started" in reasons_after(3)
    control.pause("default")
    assert reasons_after(0) == ""
    control.resume("default"), worker.claim(), control.pause("default")
    assert "the previous run has not finished" in reasons_after(0)


def test_a_frozen_worker_is_wedged_on_the_pages_until_it_answers(admin_client, fake_worker, monkeypatch):
    monkeypatch.setattr(probes, "ANSWER_TIMEOUT", 0.3)
    frozen = fake_worker(silence=None, pid=4242)
    assert "Worker 1 No answer" in text(admin_client.get(WORKERS))
    assert "Healthy" not in text(admin_client.get(ROOT))
    wait_until(lambda: "Worker 1 Wedged" in text(admin_client.get(WORKERS)))
    assert "waiting for work" not in text(admin_client.get(WORKERS))
    assert "Worker 1 is wedged: it did not answer" in (shown := text(admin_client.get(ROOT)))
    assert "kill process 4242" in shown
    frozen.answer_probes()
    wait_until(lambda: "Worker 1 Live" in text(admin_client.get(WORKERS)))


def test_a_worker_of_an_older_release_is_outdated_on_the_pages(admin_client, fake_worker):
    fake_worker(silence=None, format=1)
    assert "Worker 1 Outdated It runs an older django-async-background" in text(admin_client.get(WORKERS))
    assert "takes no more jobs. Restart it." in (shown := text(admin_client.get(ROOT)))
    assert "wedged" not in shown


def test_a_worker_that_is_too_slow_for_a_page_is_live(fake_worker):
    fake_worker()
    wait_until(lambda: control.workers(timeout=0, patient=True)[0].condition == "running")
    assert control.health(timeout=0, patient=True).ok


def test_a_worker_that_is_told_to_stop_is_not_dead(admin_client, worker, background):
    workers.update(get_store(), 1, stopping_since=time.time())
    assert "Worker 1 Stopping" in text(admin_client.get(WORKERS))
    assert "Every worker is stopping" in text(admin_client.get(ROOT))
    worker.stop()
    wait_until(lambda: "Worker 1 Stopped" in text(admin_client.get(WORKERS)))
    assert not background("status", "--json").json["workers"][0]["died"]


def test_the_job_of_a_dead_worker_is_not_running_but_that_of_a_finishing_one_is(
    admin_client, worker, fake_worker, background
):
    result = greet.enqueue()
    worker.claim(), worker.release_number()
    wait_until(lambda: not get_store().is_alive(1))
    assert "only finishing their jobs" in control.health(timeout=30).reasons[0]
    fake_worker(2)
    assert control.abandoned_jobs() == {} and "Running 1" in text(admin_client.get(ROOT))
    worker.stop()
    assert wait_until(control.abandoned_jobs) == {result.id: 1}
    shown = text(admin_client.get(ROOT))
    assert "Running 0 and 1 abandoned" in shown and "Worker 1 ended in the middle of 1 job" in shown
    assert control.task_stats() == {}
    for page in (WORKERS, f"{JOBS}?state=running", f"{JOBS}{result.id}/"):
        assert "Abandoned" in text(admin_client.get(page))
    assert "1 abandoned" in (status := background("status").out) and " dead " in status


def test_a_queue_shows_its_held_jobs_and_each_names_the_job_in_its_way(admin_client, worker, background):
    first, *held = enqueue_many(export, [()] * 29)
    worker.claim()
    [queue] = control.queues()
    assert (queue.depth, queue.held, queue.age) == (0, 28, None) and queue.longest_wait is not None
    assert "default 0 28" in text(admin_client.get(ROOT))
    assert f'href="{JOBS}{first.id}/"' in admin_client.get(f"{JOBS}{held[-1].id}/").text
    assert f"1 of 1. Wait for, or cancel: {first.id}" in background("show", held[-1].id).out
    assert [(each.held, each.cap) for each in control.queues(total_cap=10)] == [(10, 10)]


def test_a_job_behind_a_rate_says_when_there_is_room(admin_client, worker):
    *_, last = enqueue_many(greet.using(rate="2/h"), [()] * 3)
    started = worker.claim()[0].started
    [reason] = control.why_waiting(control.job(last.id)).reasons
    assert reason.until == pytest.approx(started + 3600, abs=30)
    assert "2 of 2 started in the last 1 h. Earlier jobs go first. Until 2" in job_page(admin_client, last)


def test_a_job_without_a_worker_gives_the_command_and_only_managers_may_resume(staff, fake_worker):
    fake_worker(queues=("default",))
    result = send.enqueue("a")
    control.pause("mail")
    response = staff("view_job").get(f"{JOBS}{result.id}/")
    assert "runbackground --worker auto --queues mail" in text(response)
    assert "background resume --queue mail" in text(response) and 'value="resume"' not in response.text


@pytest.mark.parametrize(
    ("kind", "delay", "said"),
    [("sleep", 3600, ["Sleeping", "sleeps in the step “review”", "Until"]), ("receive", None, ["Awaits a message"])],
)
def test_a_job_in_a_step_says_so_and_is_not_late(admin_client, worker, kind, delay, said):
    result = greet.enqueue()
    get_store().write("UPDATE jobs SET due = due - 1000")
    suspend(worker, kind, delay)
    shown = job_page(admin_client, result)
    assert all(part in shown for part in said) and "parents" not in shown
    assert control.diagnose(timeout=30) == [] and control.queues()[0].longest_wait is None


def test_the_step_that_blocks_a_schedule_is_named_without_the_jobs_secrets(worker):
    control.set_schedule("mine", "hourly", every=60, kwargs={"name": {"token": "hunter2"}})
    control.run_schedule("mine")
    suspend(worker, "receive", name="reply to hunter2")
    get_store().write("UPDATE schedules SET skips_in_a_row = 1")
    [blocker] = control.schedule_blockers(control.schedules(names=["mine"]))["mine"]
    assert "waits in the step “reply to ********”" in blocker.text


def test_a_blocked_job_names_its_unfinished_parents(worker):
    done = greet.enqueue()
    worker.succeed()
    waiting = greet.using(run_after=timedelta(hours=1)).enqueue()
    child = greet.using(after=[done, waiting]).enqueue()
    assert [each.jobs for each in control.why_waiting(control.job(child.id)).reasons] == [(waiting.id,)]


def test_expired_jobs_are_no_backlog_before_a_worker_cancels_them(admin_client, worker):
    expired, *_ = enqueue_many(greet.using(expires="1h"), [()] * 3)
    get_store().write("UPDATE jobs SET due = due - 7200, expires = expires - 7200")
    assert control.diagnose(timeout=30) == []
    assert [(each.depth, each.age) for each in control.queues()] == [(0, None)]
    assert "Queued 0" in text(admin_client.get(ROOT))
    greet.enqueue()
    [queue] = control.queues()
    assert queue.depth == 1 and queue.age < 1000
    assert "Expired" in (shown := job_page(admin_client, expired)) and "will not run" in shown


def test_a_share_is_rounded_but_never_to_none_or_all():
    shares = {0: "0%", 1 / 3000: "< 0.1%", 0.0126: "1.3%", 2 / 3: "67%", 0.996: "99.6%", 0.9999: "> 99.9%", 1: "100%"}
    assert {share: percent(share) for share in shares} == shares
