import sys
import threading
from datetime import timedelta
from io import StringIO
from unittest import mock

import pytest
from django.core.management import CommandError, call_command

from django_async_background import JobCancelled, TaskTimeout, control, enqueue_many, get_progress, wait
from django_async_background.compat.tasks import signals
from django_async_background.signals import process_started
from django_async_background.store.selection import get_store
from django_async_background.store.sqlite.notifier import Notifier
from django_async_background.worker.slots import Slots
from tests.app import tasks
from tests.app.models import Counter
from tests.harness import PATIENCE, wait_until
from tests.worker import jobs
from tests.worker.rows import store_row


def value_of(result):
    return wait(result, PATIENCE).return_value


def burst(**options):
    output = StringIO()
    call_command("runbackground", burst=True, stdout=output, **options)
    return output.getvalue()


def test_an_extra_worker_says_so_and_is_woken_for_each_kind_of_job(project):
    project.configure(POLL=600)
    worker = project.start("--worker", 2)
    sync, on_loop = value_of(jobs.where.enqueue()), value_of(jobs.awhere.enqueue())
    assert sync["pid"] == on_loop["pid"] == worker.worker_pid(2)
    assert not sync["loop"]
    assert sync["thread"] != on_loop["thread"]
    for words in ("extra worker", "--workers", str(project.path), "Queues:    all", "8 threads, 100 coroutines"):
        assert words in worker.output


def test_the_poll_finds_a_job_whose_wake_up_was_dropped(project, monkeypatch):
    project.configure(POLL=0.2)
    project.start()
    value_of(tasks.echo.enqueue())
    monkeypatch.setattr(Notifier, "notify", lambda *args, **kwargs: None)
    assert value_of(tasks.echo.enqueue(1)) == 1


def test_a_deep_path_still_wakes_the_worker(project):
    project.configure(POLL=600, PATH=str(project.folder / ("d" * 150) / ("e" * 150) / "queue.sqlite3"))
    project.start()
    assert [value_of(tasks.echo.enqueue(n)) for n in range(3)] == [0, 1, 2]


def test_delays_and_retries_need_no_poll_and_never_start_early(project):
    project.configure(POLL=600)
    project.start()
    delayed = wait(tasks.echo.using(run_after=timedelta(seconds=0.3)).enqueue(), PATIENCE)
    assert delayed.started_at - delayed.enqueued_at >= timedelta(seconds=0.3)
    retried = wait(tasks.fail_until.using(max_attempts=3, backoff=0.1).enqueue(3), PATIENCE)
    first, second, third = control.job(retried.id).attempts
    assert [each.ending for each in (first, second, third)] == ["failed", "failed", "succeeded"]
    assert second.started - first.finished >= 0.1
    assert "attempt 2" in second.traceback
    assert (retried.return_value, retried.worker_ids, len(retried.errors)) == (3, ["1", "1", "1"], 2)


def test_each_worker_takes_only_its_queues(project):
    project.configure(POLL=600, WORKERS={1: {"queues": ["mail"]}, 2: {"queues": ["reports"]}})
    workers = project.start(wait=2)
    unserved = jobs.where.enqueue()
    assert value_of(jobs.where.using(queue_name="mail").enqueue())["pid"] == workers.worker_pid(1)
    assert value_of(jobs.where.using(queue_name="reports").enqueue())["pid"] == workers.worker_pid(2)
    assert control.job(unserved.id).state == "ready"


def test_jobs_start_by_priority_and_then_oldest_first(project):
    for name, priority, queue in [("d", -1, "x"), ("b", 0, "y"), ("a", 9, "z"), ("c", 0, "x")]:
        tasks.note.using(priority=priority, queue_name=queue).enqueue(name)
    burst(threads=1)
    assert [event["name"] for event in project.events("note")] == list("abcd")


def test_full_thread_slots_do_not_delay_async_jobs_nor_the_reverse(project):
    project.start("--threads", 2, "--coroutines", 3)
    held = enqueue_many(tasks.hold, [("sync",)] * 5)
    project.wait_for("start", 2, name="sync")
    assert value_of(tasks.aecho.enqueue(1)) == 1
    assert control.counts()["running"] == 2
    enqueue_many(tasks.ahold, [("async",)] * 5)
    project.wait_for("start", 3, name="async")
    project.release("sync")
    for result in held:
        value_of(result)
    assert (control.counts()["running"], control.counts()["ready"]) == (3, 2)


def test_a_short_job_is_stored_while_those_claimed_with_it_keep_running(project):
    short, *_ = tasks.echo.enqueue(1), tasks.hold.enqueue(), tasks.hold.enqueue()
    project.configure(POLL=600)
    project.start("--threads", 3)
    assert value_of(short) == 1
    project.wait_for("start", 2)


def test_a_short_job_is_stored_when_the_next_thread_takes_a_long_job(project):
    project.configure(POLL=600)
    project.start("--threads", 3)
    for round_number in range(20):
        control.pause("default")  # so that the three are claimed together
        short, *long = tasks.echo.enqueue(1), *enqueue_many(tasks.hold, [(str(round_number),)] * 2)
        control.resume("default")
        assert value_of(short) == 1
        project.release(str(round_number))
        assert all(map(value_of, long))


@pytest.mark.parametrize("how", ["block", "swallow", "to_thread"])
def test_a_stopped_burst_exits_though_a_job_will_not_end(project, how):
    project.configure(GRACE=0)
    result = jobs.resist.enqueue(how)
    worker = project.start("--burst")
    project.wait_for("start")
    assert worker.stop() == 0
    project.release(how)
    burst()
    assert [attempt.ending for attempt in control.job(result.id).attempts] == ["interrupted", "succeeded"]


def test_a_burst_runs_what_is_due_in_this_process_and_leaves_the_rest():
    due, later = jobs.where.enqueue(), tasks.echo.using(run_after=timedelta(hours=1)).enqueue()
    dependent = tasks.aecho.using(after=[due]).enqueue(2)
    assert "Worker 1 started" in burst()
    assert [control.job(each.id).state for each in (due, dependent, later)] == ["succeeded", "succeeded", "scheduled"]


def test_a_burst_of_several_workers_follows_jobs_from_one_to_another(project):
    project.configure(WORKERS={1: {"queues": ["a"]}, 2: {"queues": ["b"]}})
    last = tasks.echo.using(queue_name="a").enqueue()
    for queue in "baba":
        last = tasks.echo.using(queue_name=queue, after=[last]).enqueue()
    assert project.manage("runbackground", "--burst").returncode == 0
    assert control.counts()["succeeded"] == 5


def test_a_burst_does_not_wait_for_a_busy_number(project):
    project.start("--queues", "other")
    result = tasks.echo.enqueue(1)
    assert "Worker 2 started" in burst()
    assert value_of(result) == 1


@pytest.mark.parametrize("flags", [{"threads": 0}, {"worker": "first"}, {"workers": -1}])
def test_a_bad_flag_is_named(flags):
    with pytest.raises(CommandError, match=f"--{next(iter(flags))}"):
        burst(**flags)


@pytest.mark.parametrize("task", [jobs.change_context, jobs.achange_context])
def test_a_job_inherits_no_context_from_an_earlier_job(task):
    jobs.left_behind.set("from the request")
    results = [task.enqueue() for _ in range(3)]
    burst(threads=1, coroutines=1)
    assert [value_of(each) for each in results] == [[None, "en-us", "UTC"]] * 3


@pytest.mark.parametrize("task", [jobs.odd, jobs.aodd])
def test_any_exception_or_unstorable_result_fails_the_job(task, caplog):
    caplog.set_level("CRITICAL", signals.logger.name)  # pytest-xdist cannot carry these messages
    results = {kind: task.enqueue(kind) for kind in jobs.ODDITIES}
    burst()
    assert {wait(result, 0).status for result in results.values()} == {"FAILED"}
    assert results["nested class"].errors[0].exception_class is Counter.DoesNotExist
    assert results["exit"].errors[0].exception_class is SystemExit
    assert "return value is not JSON" in results["object"].errors[0].traceback
    assert len(results["huge error"].errors[0].traceback) < 40_000


def test_an_exit_in_a_jobs_own_asyncio_task_fails_only_that_job():
    exiting, other = jobs.exit_in_subtask.enqueue(), tasks.aecho.enqueue(1)
    burst()
    assert "sys.exit(3)" in wait(exiting, 0).errors[0].traceback
    assert value_of(other) == 1


def test_retry_spends_no_attempt_and_fail_spends_them_all(project):
    postponed, failed, custom = jobs.postpone.enqueue(3, 0), jobs.give_up.enqueue(), jobs.custom_backoff.enqueue()
    other_error = tasks.fail.using(max_attempts=3, retry_on=OSError).enqueue()
    base_class = tasks.fail.using(max_attempts=3, retry_on=[Exception, TaskTimeout], backoff=0).enqueue()
    burst()
    summary = [(wait(each, 0).status, each.attempts) for each in (postponed, failed, custom, other_error, base_class)]
    assert summary == [("SUCCESSFUL", 4), ("FAILED", 1), ("FAILED", 2), ("FAILED", 1), ("FAILED", 3)]
    assert [event["failures"] for event in project.events("backoff")] == [1]


@pytest.mark.parametrize("task", [jobs.odd, jobs.aodd])
def test_signals_are_sent_and_the_traceback_is_there_to_log(task):
    seen = []

    def receive(signal, task_result, **kwargs):
        seen.append((signal, task_result.status, sys.exc_info()[0] is not None))
        raise RuntimeError("A receiver's error is not the job's.")

    for signal in (signals.task_started, signals.task_finished):
        signal.connect(receive)
    result = task.enqueue("exit")
    burst()
    for signal in (signals.task_started, signals.task_finished):
        signal.disconnect(receive)
    assert seen == [(signals.task_started, "RUNNING", False), (signals.task_finished, "FAILED", True)]
    assert wait(result, 0).errors[0].exception_class is SystemExit


@pytest.mark.parametrize("task", [tasks.echo, tasks.aecho])
@pytest.mark.parametrize("kind", [SystemExit, JobCancelled])
def test_a_receiver_of_task_started_that_django_does_not_contain_fails_only_its_job(task, kind):
    def receive(task_result, **kwargs):
        if task_result.args:
            raise kind

    signals.task_started.connect(receive)
    failed, other = task.enqueue(1), task.enqueue()
    try:
        burst()
    finally:
        signals.task_started.disconnect(receive)
    assert [wait(each, 0).status for each in (failed, other)] == ["FAILED", "SUCCESSFUL"]


def test_a_worker_fails_if_a_receiver_of_process_started_exits(caplog):
    def receive(**kwargs):
        sys.exit("No model.")

    process_started.connect(receive)
    result = tasks.echo.enqueue()
    try:
        with pytest.raises(CommandError, match="The worker failed"):
            burst()
    finally:
        process_started.disconnect(receive)
    assert "No model." in caplog.text
    assert control.job(result.id).attempt_count == 0


@pytest.mark.parametrize("allowed", [1, 2])
def test_jobs_share_the_threads_that_the_system_allows(project, allowed, monkeypatch, caplog):
    start = threading.Thread.start

    def start_if_allowed(thread):
        if thread.name == f"background-job-{allowed + 1}":
            project.release()
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    results = enqueue_many(tasks.hold, [()] * 20)
    burst()
    assert {control.job(each.id).state for each in results} == {"succeeded"}
    assert caplog.text.count("no more will start") == 1


def test_a_thread_that_the_system_has_refused_is_started_later(project, monkeypatch):
    start, refusals = threading.Thread.start, [RuntimeError("can't start new thread")] * 3

    def start_if_allowed(thread):
        if thread.name == "background-job-2" and refusals:
            raise refusals.pop()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    project.configure(POLL=0.05)
    results = enqueue_many(jobs.meet_on_threads, [()] * 2)
    burst()
    assert {control.job(each.id).state for each in results} == {"succeeded"}
    assert not refusals


def test_a_worker_that_cannot_be_set_up_gives_up_its_number():
    out_of_threads = RuntimeError("can't start new thread")
    with mock.patch.object(Slots, "__init__", side_effect=out_of_threads), pytest.raises(RuntimeError) as raised:
        burst(worker=1)
    assert raised.traceback  # Its frames still refer to the session.
    assert not get_store().is_alive(1)


@pytest.mark.parametrize("name", ["tests.worker.jobs.not_a_task", "os.abort", "django.__main__.x", "this.s", "gone"])
def test_a_stored_name_that_is_not_a_task_is_never_run(project, name):
    project.configure(UNKNOWN_TASK_WAIT=0)
    job_id = store_row(name)
    burst()
    assert control.job(job_id).exception.endswith("UnknownTask")
    assert not project.events("ran")
    assert "this" not in sys.modules


def test_an_unknown_task_waits_for_newer_code_and_delays_no_other_job(project):
    job_id = store_row("newer.job")
    worker = project.start("--threads", 1)
    assert value_of(tasks.echo.enqueue(1)) == 1
    worker.wait_for("waits for a worker that has its code")
    project.write("newer.py", "from django_async_background import task\n@task\ndef job(): return 2")
    wait_until(lambda: control.job(job_id).state == "succeeded")
    assert control.job(job_id).attempt_count == 1


def test_a_task_that_has_changed_between_sync_and_async_still_runs():
    ids = [store_row("tests.app.tasks.echo", is_async=True), store_row("tests.app.tasks.aecho")]
    burst()
    assert [(job.state, job.attempt_count) for job in map(control.job, ids)] == [("succeeded", 1)] * 2


def test_an_unreadable_row_fails_without_affecting_other_jobs():
    ids = [
        store_row("tests.app.tasks.echo", payload="{"),
        store_row("tests.app.tasks.aecho", payload="{", is_async=True),
        store_row("tests.app.tasks.echo", spec="?"),
        tasks.echo.enqueue().id,
    ]
    burst()
    assert [control.job(each).state for each in ids] == ["failed", "failed", "failed", "succeeded"]


@pytest.mark.parametrize("task", [jobs.report, jobs.areport, jobs.report.using(process=True)])
def test_the_latest_progress_can_be_read_from_another_process(project, task):
    project.start()
    result = task.enqueue(20_000)
    wait_until(lambda: get_progress(result.id) == (20_000, 20_001, "step 20000"))
    project.release()
    value_of(result)
    assert get_progress(result.id) == (20_001, 20_001, "done")


def test_progress_outside_a_job_does_nothing(project):
    project.release()
    assert jobs.report.call(3) is None


@pytest.mark.parametrize("task", [tasks.ahold, tasks.hold.using(process=True), tasks.ahold.using(process=True)])
def test_cancel_stops_a_coroutine_or_a_child(project, task):
    project.configure(POLL=600)
    project.start()
    result = task.using(max_attempts=3).enqueue()
    project.wait_for("start")
    assert control.cancel(result) == 1
    assert wait(result, PATIENCE).status == "FAILED"
    assert control.job(result.id).state == "cancelled"
    assert len(project.events("end")) == 1


def test_a_threaded_job_shows_as_cancelling_until_it_checks(project):
    project.configure(POLL=600)
    project.start()
    result = jobs.cooperate.enqueue()
    project.wait_for("start")
    control.cancel(result)
    value_of(tasks.echo.enqueue())  # By now the worker has seen the cancellation.
    assert (control.job(result.id).state, control.job(result.id).cancelling) == ("running", True)
    project.release("check")
    wait_until(lambda: control.job(result.id).state == "cancelled")


def test_a_paused_queue_starts_nothing_until_it_is_resumed(project):
    project.configure(POLL=600)
    project.start()
    control.pause("mail")
    paused = tasks.echo.using(queue_name="mail").enqueue(1)
    value_of(tasks.echo.enqueue())
    assert control.job(paused.id).state == "ready"
    control.resume("mail")
    assert value_of(paused) == 1


def test_limits_hold_across_workers_and_a_dead_workers_share_is_freed(project):
    project.configure(POLL=600)
    workers = project.start("--workers", 2, wait=2)
    results = enqueue_many(tasks.hold.using(max_running=2), [()] * 6)
    first = project.wait_for("start")
    project.wait_for("start", 2)
    value_of(tasks.echo.enqueue())
    assert (control.counts()["running"], len(project.events("start"))) == (2, 2)
    project.spawn("kill", "-KILL", first["pid"])
    project.wait_for("start", 3)
    project.release()
    assert {value_of(each) for each in results} - {first["pid"]}
    assert workers.stop() == 0


def test_a_rate_holds_across_workers_and_needs_no_poll(project):
    project.configure(POLL=600)
    project.start("--workers", 2, wait=2)
    results = enqueue_many(tasks.echo.using(rate="3/0.2s"), [()] * 10)
    starts = sorted(wait(each, PATIENCE).started_at.timestamp() for each in results)
    assert min(later - earlier for earlier, later in zip(starts, starts[3:], strict=False)) >= 0.199
    assert {each.attempts for each in results} == {1}


def test_workers_prune_old_jobs(project):
    project.configure(POLL=0.1, KEEP_SUCCEEDED=0)
    enqueue_many(tasks.echo, [()] * 1200)
    failed = tasks.fail.enqueue()
    project.start()
    wait(failed, PATIENCE)
    wait_until(lambda: sum(control.counts().values()) == 1)
    assert control.job(failed.id).state == "failed"


def test_log_records_name_the_job_task_and_attempt(project):
    layout = "%(background_worker)s|%(background_job)s|%(background_task)s|%(background_attempt)s|%(job_id)s"
    project.configure(
        f"LOGGING = {{'version': 1, 'disable_existing_loggers': False, 'formatters': {{'f': {{'format': {layout!r}}}}},"
        "'handlers': {'h': {'class': 'logging.StreamHandler', 'formatter': 'f'}},"
        "'loggers': {'shop': {'handlers': ['h']}}}"
    )
    worker = project.start()
    logged, failed = jobs.log.enqueue(), tasks.fail.enqueue("shown")
    worker.wait_for(f"1|{logged.id}|tests.worker.jobs.log|1|mine")
    worker.wait_for(f"[worker 1] Task id={failed.id}")
    worker.wait_for("ValueError: shown")


def test_a_burst_prunes_too(project):
    old = tasks.echo.enqueue()
    burst()
    assert control.job(old.id).state == "succeeded"
    project.configure(KEEP_SUCCEEDED=0, POLL=600)
    burst()
    assert not control.jobs().jobs


def test_a_broken_module_is_not_imported_again_for_each_job_of_a_backlog(project):
    project.write("broken.py", "from tests.app.events import record\nrecord('import')\nraise ImportError('not yet')")
    project.configure(POLL=600)
    for _ in range(50):
        store_row("broken.job")
    behind = tasks.echo.enqueue(1)
    project.start()
    assert value_of(behind) == 1
    assert len(project.events("import")) < 10  # Each try imports it in a child, and then in the worker.
