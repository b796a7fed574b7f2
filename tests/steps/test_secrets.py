"""Secrets that reach a job through its steps, its messages or its parents."""

import pytest

from django_async_background import control, parent_results, progress, steps
from django_async_background.core.current_job import MAX_RECEIVED, Run, current_run
from tests.app.tasks import echo
from tests.steps.inline import error, start
from tests.worker.rows import claimed_job

SECRET = "hunter2-hunter2"


def from_an_earlier_run(_):
    token = steps.run("get_token", lambda: SECRET)
    steps.receive("go")
    return token


SOURCES = {
    "a step": lambda _: steps.run("log in", lambda: {"token": SECRET})["token"],
    "a step of an earlier run": from_an_earlier_run,
    "a message": lambda _: steps.receive("go")["token"],
    "an awaited job": lambda other: steps.wait("other", [other])[0]["token"],
    "a parent": lambda _: parent_results()[0]["token"],
}


@pytest.mark.parametrize("source", SOURCES)
def test_an_error_and_a_progress_message_that_quote_a_received_secret_are_stored_masked(worker, source):
    def quote():
        secret = SOURCES[source](other)
        progress(1, 2, f"Trying {secret}")
        raise ValueError(f"Refused {secret}")

    other = echo.enqueue({"token": SECRET})
    result = worker.call(quote, after=[other])
    if control.job(result.id).state == "blocked":
        steps.send(result, "go", {"token": SECRET})
        worker.run()
    assert error(result) == "ValueError: Refused ********"
    assert "ValueError: Refused ********" in control.job(result.id).attempts[-1].traceback
    assert control.job(result.id).progress.message == "Trying ********"


def test_each_report_is_masked_with_the_secrets_that_the_job_has_by_then(worker):
    def log_in_twice():
        account = steps.run("account", lambda: {"name": "shop", "password": SECRET})
        for number in range(2):
            token = steps.run("get_token", "abc-{}-xyz".format, number)
            progress(number, 2, f"{account['name']} {account['password']} {token}")
            reports.append(current_run.get().progress.message)  # what a worker would store

    reports = []
    worker.call(log_in_twice)
    assert reports == ["shop ******** ********"] * 2


def test_the_name_of_the_step_that_a_job_waits_in_is_masked(worker):
    result = start(lambda: steps.receive(f"confirm {SECRET}"), meta={"token": SECRET})
    worker.run()
    [reason, *_] = control.why_waiting(control.job(result.id)).reasons
    assert "“confirm ********”" in reason.text


def test_a_job_remembers_its_first_results_and_its_latest_in_flat_memory():
    run = Run(claimed_job(), print)
    for number in range(2 * MAX_RECEIVED):
        run.note_received(str(number), "0")
    assert list(run.received) == [*map(str, range(MAX_RECEIVED - 1)), str(2 * MAX_RECEIVED - 1)]


def test_a_secret_at_the_end_of_a_long_progress_message_is_masked_before_the_cut(worker):
    result = worker.call(lambda: progress(1, 2, "." * 990 + steps.run("get_token", lambda: SECRET)))
    assert control.job(result.id).progress.message == "." * 990 + "********"
