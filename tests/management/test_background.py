import multiprocessing
from datetime import UTC, datetime, timedelta

import pytest
from django.core import checks

from django_async_background import control, enqueue_many
from django_async_background.management.subcommands import SUBCOMMANDS, terminal
from django_async_background.store.selection import get_store
from tests.control.tasks import log_in, work
from tests.either_store import only_sqlite

pytestmark = pytest.mark.usefixtures("configure")

WORK = work.module_path
NO_SUCH_ID = "0" * 32


def state(result):
    return control.job(result.id).state


def test_status_shows_the_location_and_what_has_run(background, fake_worker):
    work.enqueue()
    fake_worker().fail(ValueError("no"))
    work.using(queue_name="mail").enqueue()
    text, data = background("status").out, background("status", "--json").json
    assert get_store().location in text and "1 ready, 1 failed" in text and "50 MB" in text and WORK in text
    assert (data["location"], data["health"]["ok"], data["counts"]["failed"]) == (get_store().location, True, 1)
    assert [(each["name"], each["depth"]) for each in data["queues"]] == [("default", 0), ("mail", 1)]
    assert data["workers"][0]["failures"] == data["tasks"][0]["failures"] == 1


def test_status_says_once_that_no_worker_is_running(background):
    work.enqueue()
    assert background("status").out.count("runbackground") == 1
    data = background("status", "--json").json
    assert (data["health"]["reasons"], data["warnings"]) == (list(control.health().reasons), control.warnings())
    assert len(data["warnings"]) == 1


def test_health_sets_the_exit_code(background, fake_worker):
    down = background("health", json=True)
    assert (down.code, down.json["ok"]) == (1, False) and "No worker" in down.json["reasons"][0]
    fake_worker(2)
    assert background("health") == (0, "Healthy.\n", "")
    assert background("health", "--worker", "1")[:2] == (1, "Worker 1 is not running.\n")


def test_status_and_health_run_when_system_checks_fail(background, configure):
    configure(JOBS={"broken": {"task": "no.such.task"}})
    assert any(message.is_serious() for message in checks.run_checks(tags=["background"]))
    assert background("status").code == 0
    assert "no.such.task" in background("health").out
    assert "no.such.task" in background("schedules").err


def test_jobs_filters_and_says_when_there_are_more(background, fake_worker):
    failed = work.enqueue()
    fake_worker().fail(ValueError("No such order"))
    enqueue_many(work, [()] * 601)
    assert [job["id"] for job in background("jobs", "--search", "such ORDER", "--json").json] == [failed.id]
    assert "ValueError: No such order" in background("jobs", "--state", "failed,cancelled", "--since", "1h").out
    assert background("jobs", "--until", "2001-01-01").out == "No jobs match.\n"
    some = background("jobs", "--limit", "600", "--json")
    assert len({job["id"] for job in some.json}) == 600 and "More than 600" in some.err
    assert background("jobs", "--limit", "602").err == ""


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_show_masks_secrets(background, fake_worker, flags):
    result, worker = log_in.enqueue("ann", "hunter2", options={"token": "hunter2"}), fake_worker()
    worker.fail(OSError("Cannot reach https://shop.test/?key=hunter2"))
    assert "hunter2" not in background("jobs", *flags).out
    control.retry(result)
    worker.succeed(result={"secret": "hunter2", "rows": 4242})
    shown = background("show", result.id, *flags).out
    assert "hunter2" not in shown and all(part in shown for part in ("ann", "4242", "Cannot reach"))


def test_show_says_why_a_job_waits(background):
    control.pause("default")
    result = work.enqueue()
    assert background("show", result.id, "--json").json["waiting_for"] == ["pause", "no_worker"]
    assert "its queue to be resumed, a worker that can run it" in background("show", result.id).out


def test_odd_values_are_still_strict_json(background):
    result = work.using(run_after=timedelta(days=9)).enqueue(float("nan"), "\ud800")
    assert background("show", result.id, "--json").json["arguments"] == {"*args": ["nan", "\ud800"]}
    assert "\\ud800" in background("show", result.id).out


def test_control_characters_never_reach_the_terminal(background, fake_worker):
    nasty = "a\x1b[2J\x07\x9b\u202e\x7f\rb"
    result = work.enqueue(nasty, **{f"{nasty}\nforged": 1})
    fake_worker(host=nasty).fail(ValueError(nasty))
    for args in (["jobs"], ["show", result.id], ["status"], ["show", nasty], ["run", nasty], ["cancel", nasty]):
        for flags in ([], ["--json"]):
            ran = background(*args, *flags)
            assert "[2J" in ran.out + ran.err
            assert (ran.out + ran.err).replace("\n", "").isprintable() and "\nforged" not in ran.out


def test_cancel_retry_and_delete_by_id(background):
    result, other = work.enqueue(), work.enqueue()
    assert background("cancel", result.id).out == "Cancelled 1 job.\n" and state(result) == "cancelled"
    assert background("retry", result.id, "--json").json == {"retried": 1, "refused": {}} and state(result) == "ready"
    assert background("delete", result.id).code == 0
    assert [job.id for job in control.jobs().jobs] == [other.id]


def test_jobs_that_cannot_be_changed_fail_the_command_but_not_the_others(background, fake_worker):
    running = work.enqueue()
    fake_worker().claim()
    ran = background("delete", running.id, NO_SUCH_ID, work.enqueue().id, "--json")
    assert (ran.code, ran.json["deleted"], list(ran.json["refused"])) == (1, 1, [running.id, NO_SUCH_ID])
    assert "Cancel it first" in ran.err and "No job has the id" in ran.err


def test_a_bulk_action_keeps_to_its_filter_and_reports_progress(background, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_EVERY", 0)
    enqueue_many(work.using(queue_name="mail"), [()] * 1200)
    other = work.enqueue()
    ran = background("cancel", "--queue", "mail", "--json")
    assert ran.json["cancelled"] == 1200 and "500 jobs so far" in ran.err and state(other) == "ready"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["delete"], "Say which jobs"),
        (["cancel"], "Say which jobs"),
        (["delete", "--state", "ready", "--search", ""], "must not be empty"),
        (["delete", "--state", ""], "no state"),
        (["delete", NO_SUCH_ID, "--state", "ready"], "not both"),
        (["jobs", "--state", "faild"], "Did you mean 'failed'?"),
        (["jobs", "--limit", "0"], "1 or more"),
        (["jobs", "--worker", "9" * 30], "whole number"),
        (["delete", "--until", "2001"], "neither a time"),
        (["schedules", "--next", "99999"], "0 to 1000"),
        (["schedules", "--from", "0001-01-01"], "1970"),
        (["schedules", "nothing"], "No schedule"),
        (["run", "nothing"], "No schedule"),
        (["run", "\udcff"], "No schedule"),
        (["pause", "defualt"], "Did you mean 'default'?"),
        (["pause", "--queue", "a\nb"], "printable"),
        (["resume", "--schedule", "nothing"], "No schedule"),
        (["prune", "--failed", "soon"], "not a length of time"),
        (["show", "17"], "No job"),
        (["backup", "/no/such/folder/copy"], "not a folder"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(background, args, message):
    result = work.enqueue()
    ran = background(*args)
    assert ran.code and message in ran.err and state(result) == "ready"


@pytest.mark.parametrize("name", [each.name for each in SUBCOMMANDS if each.name != "move"])
@only_sqlite
def test_an_unreadable_queue_is_explained(background, configure, tmp_path, name):
    (tmp_path / "junk").write_bytes(b"junk" * 5000)
    configure(PATH=tmp_path / "junk")
    target = {"backup": [str(tmp_path / "copy")], "status": [], "health": [], "jobs": [], "schedules": [], "prune": []}
    target["failures"] = []
    ran = background(name, *target.get(name, [NO_SUCH_ID]))
    assert ran.code == 1 and "corrupt" in ran.out + ran.err


def test_pause_and_resume_tell_queues_from_schedules(background, configure):
    configure(JOBS={name: {"task": WORK, "every": 60} for name in ("sync", "default")})
    assert background("pause", "sync", "--json").json == {"name": "sync", "kind": "schedule", "paused": True}
    assert background("pause", "default").code == 2
    background("pause", "--queue", "mail")
    assert [each.name for each in [*control.queues(), *control.schedules()] if each.paused] == ["mail", "sync"]
    background("resume", "mail"), background("resume", "sync")
    assert not any(each.paused for each in [*control.queues(), *control.schedules()])


def test_schedules_lists_the_next_runs_across_a_clock_change(background, configure, settings):
    settings.TIME_ZONE = "America/New_York"
    configure(WORKERS=2, JOBS={"nightly_report": {"task": WORK, "cron": "0 3 * * *", "worker": 2}})
    args = ["schedules", "--next", "2", "--from", "2027-03-13T12:00:00Z"]
    [entry] = background(*args, "--json").json
    assert (entry["name"], entry["worker"]) == ("nightly_report", 2)
    assert entry["next"] == ["2027-03-14T03:00:00-04:00", "2027-03-15T03:00:00-04:00"]
    assert all(part in background(*args).out for part in ("at 03:00", "2 (pinned)", "2027-03-15 03:00:00 EDT"))


def test_run_enqueues_an_entry_or_ends_a_delay(background, configure):
    configure(JOBS={"sync": {"task": WORK, "every": 60}})
    ran = background("run", "sync", "--json")
    assert control.job(ran.json["id"]).task == "sync" and "no worker is running" in ran.err
    delayed = work.using(run_after=timedelta(hours=1)).enqueue()
    assert background("run", delayed.id).code == 0 and state(delayed) == "ready"
    assert "its state is ready" in background("run", delayed.id).err


@only_sqlite  # Only that store has a clock that a test can move.
def test_prune_takes_ages_in_place_of_the_settings(background, fake_worker, later):
    worker = fake_worker()
    work.enqueue(), worker.succeed()
    failed, _ = work.enqueue(), worker.fail(ValueError())
    later(120)
    assert background("prune").out == "Pruned 0 jobs.\n"
    assert background("prune", "--succeeded", "1m", "--json").json == {"pruned": 1} and state(failed) == "failed"


def test_columns_line_up_around_wide_characters():
    assert list(terminal.table(["queue", "ready"], [("郵便", 1000), ("mail", 7)])) == [
        "QUEUE  READY",
        "郵便   1,000",
        "mail       7",
    ]


def test_jobs_shows_and_finds_arguments(background):
    job = log_in.enqueue("ann", "hunter2", order=31337)
    work.enqueue(313370)
    listed = background("jobs", "--argument", "31337")
    assert job.id in listed.out and 'user="ann", password="********", order=31337' in listed.out
    [found] = background("jobs", "--argument", "31337", "--json").json
    assert found["arguments"] == {"user": "ann", "password": "********", "order": 31337}
    assert background("delete", "--argument", "hunter2").out == "Deleted 0 jobs.\n"
    assert background("delete", "--argument", "31337").out == "Deleted 1 job.\n"


def test_short_names_are_resolved_and_an_ambiguous_one_changes_nothing(background, fake_worker):
    worker, job = fake_worker(), work.enqueue()
    worker.fail(TimeoutError("slow"))
    minute = f"{datetime.fromtimestamp(control.job(job.id).finished, UTC):%Y-%m-%dT%H:%M}"
    filters = ["--task", "work ", "--exception", "TimeoutError", "--since", minute, "--until", minute]
    assert job.id in background("jobs", *filters).out
    work.enqueue(), worker.fail(multiprocessing.TimeoutError("slow"))
    ran = background("delete", "--exception", "TimeoutError")
    assert ran.code == 2 and "builtins.TimeoutError or multiprocessing.context.TimeoutError" in ran.err
    assert control.counts()["failed"] == 2


def test_failures_lists_kinds_that_retry_takes(background, fake_worker):
    worker = fake_worker()
    for message in ("402 Declined order 1", "402 Declined order 2", "503 Service Unavailable"):
        work.enqueue(), worker.fail(OSError(message))
    assert "402 Declined order …" in background("failures").out
    declined, unavailable = background("failures", "--task", "work", "--json").json
    assert (declined["jobs"], unavailable["jobs"]) == (2, 1)
    assert background("retry", "--error-kind", unavailable["error_kind"]).out == "Retried 1 job.\n"


def test_cancel_says_what_becomes_of_a_running_job_and_its_dependents(background, fake_worker):
    job = work.enqueue()
    fake_worker().claim()
    child = work.using(after=[job]).enqueue()
    trial = background("cancel", job.id, "--dry-run")
    assert trial.out == "Would cancel 1 job.\n" and "in a thread" in trial.err and "--dependents" in trial.err
    assert not control.job(job.id).cancelling
    assert background("cancel", job.id, "--dependents").out == "Cancelled 1 job.\nAsked 1 running job to stop.\n"
    assert state(child) == "cancelled" and "Cancel requested" in background("show", job.id).out


def test_retry_and_run_say_what_they_do_about_parents_and_times(background):
    parent = work.using(run_after=timedelta(days=7)).enqueue()
    child = work.using(after=[parent]).enqueue()
    control.cancel(parent)
    refused = background("retry", child.id)
    assert (refused.code, refused.out) == (1, "Retried 0 jobs.\n") and "--parents retry" in refused.err
    assert "will run now" not in refused.err + background("retry", child.id, "--parents", "ignore", "--dry-run").err
    assert "will run now: 1 job" in background("retry", child.id, "--parents", "retry", "--dry-run").err
    assert "--keep-time" in background("retry", parent.id, "--dry-run").err
    assert background("retry", child.id, "--parents", "retry", "--keep-time").out == "Retried 2 jobs.\n"
    assert (state(parent), state(child)) == ("scheduled", "blocked")
    assert "no longer waits for its parents" in background("run", child.id).err


def test_show_gives_options_as_people_write_them(background):
    result = work.using(rate="100/m", timeout="5m").enqueue()
    shown = background("show", result.id).out
    assert "rate = 100 / 1 min" in shown and "timeout = 5 min" in shown
