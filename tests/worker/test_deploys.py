"""Jobs wait, and spend no attempt, while a worker's code is broken, older or newer than theirs."""

import json
import time
from functools import wraps

import pytest

from django_async_background import InvalidArguments, control, task, testing, wait
from django_async_background.core import outcomes
from django_async_background.core.jobs import NewJob, new_job_id
from django_async_background.core.lanes import Lane
from django_async_background.core.signatures import Signature
from django_async_background.exceptions import UnknownTask
from django_async_background.store.selection import get_store
from django_async_background.worker.deferrals import TRIES_PER_SECOND, Deferrals
from tests.app import tasks
from tests.harness import PATIENCE, wait_until
from tests.worker.rows import claimed_job, store_row

HEADER = "import os, time\nfrom django_async_background import task\nfrom tests.app.events import block, record\n"
GOOD = HEADER + "@task\ndef job(): return 1\n@task\nasync def ajob(): return 1\n"
IN_CHILD = '[[],{"process":true}]'


def store_each_kind(module="shop", payload="[[],{}]", params=()):
    return [
        store_row(f"{module}.job", payload, json.dumps([params, {}])),
        store_row(f"{module}.ajob", payload, json.dumps([params, {}]), is_async=True),
        store_row(f"{module}.job", payload, json.dumps([params, {"process": True}])),
    ]


def wait_for_errors(ids, text):
    wait_until(lambda: all(text in (control.job(each).error or "") for each in ids))
    assert {(job.finished, job.attempt_count) for job in map(control.job, ids)} == {(None, 0)}


def assert_succeed_at_first_attempt(ids):
    wait_until(lambda: all(control.job(each).finished for each in ids))
    assert {(job.state, job.attempt_count) for job in map(control.job, ids)} == {("succeeded", 1)}


def test_the_wait_counts_from_the_first_failed_try(any_project):
    day_ago = time.time() - 86400
    old = NewJob(new_job_id(day_ago), "shop.job", Lane("default", False).encode(), 0, "[[],{}]", "[[],{}]", day_ago)
    get_store().add([old])
    any_project.write("shop.py", "import a_missing_dependency")
    any_project.start()
    wait_for_errors([old.id], "a_missing_dependency")
    any_project.write("shop.py", GOOD)
    assert_succeed_at_first_attempt([old.id])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise KeyboardInterrupt('oops')", "oops"),
        ("raise SystemExit(3)", "(SystemExit: 3)"),
        ("import os; os._exit(0)", "died"),
    ],
)
def test_jobs_wait_for_a_module_that_fails_at_import_and_run_once_it_is_fixed(project, source, words):
    project.write("shop.py", source)
    ids = store_each_kind()
    worker = project.start()
    wait_for_errors(ids, words)
    project.write("shop.py", GOOD)
    assert_succeed_at_first_attempt(ids)
    assert worker.output.count("started (pid") == 1


def test_an_import_that_hangs_holds_up_no_other_job_and_a_burst_waits_for_it(project):
    project.configure(UNKNOWN_TASK_WAIT=0)
    project.write("shop.py", GOOD + "block('import')")
    ids = store_each_kind()
    behind = [tasks.echo.enqueue(1), tasks.aecho.enqueue(1)]
    burst = project.start("--burst", "--threads", 1, "--coroutines", 1)
    assert [wait(each, PATIENCE).return_value for each in behind] == [1, 1]
    project.release("import")
    assert burst.wait() == 0
    assert_succeed_at_first_attempt(ids)


def test_arguments_for_a_newer_function_wait_for_a_newer_worker(any_project):
    any_project.write("shop.py", GOOD)
    ids = store_each_kind(payload='[[],{"urgent":true}]')
    old = any_project.start()
    wait_for_errors(ids, "unexpected keyword argument 'urgent'")
    assert old.stop() == 0
    any_project.write("shop.py", GOOD.replace("job()", "job(urgent=False)"))
    any_project.start()
    assert_succeed_at_first_attempt(ids)


def test_arguments_that_never_fit_fail_the_job_after_the_wait(project):
    project.configure(UNKNOWN_TASK_WAIT=0.2)
    project.write("shop.py", GOOD)
    ids = store_each_kind(payload="[[1],{}]")
    project.start()
    wait_until(lambda: all(control.job(each).state == "failed" for each in ids))
    assert all(control.job(each).exception.endswith(".InvalidArguments") for each in ids)


@task
def raise_type_error():
    return len(1, 2)


def test_a_type_error_of_the_job_itself_fails_it_at_once(project):
    result = raise_type_error.enqueue()
    project.start()
    assert wait(result, PATIENCE).errors[0].exception_class is TypeError


def test_drain_fails_arguments_that_do_not_fit_without_waiting():
    store_row("tests.app.tasks.echo", "[[1,2],{}]")
    [result] = testing.drain(max_runs=1)
    assert result.errors[0].exception_class is InvalidArguments


def with_tenant(func):
    @wraps(func)
    def wrapper(*args, tenant=None, **kwargs):
        return func(*args, connection="supplied", **kwargs)

    return wrapper


@with_tenant
def decorated(user, connection): ...


def test_under_a_decorator_only_an_argument_for_a_missing_parameter_is_refused():
    signature = Signature("decorated", decorated)
    newer = ("user", "urgent", "channel", "connection")
    signature.check_decorated(newer, [1], {"tenant": "north"})
    for args, kwargs in [([1], {"urgent": True}), ([1, True, "sms"], {})]:
        with pytest.raises(InvalidArguments):
            signature.check_decorated(newer, args, kwargs)


def test_a_command_waits_for_an_option_that_it_does_not_have_yet(project):
    project.configure(JOBS={"verify": {"command": "check"}})
    job_id = store_row("verify", '[[],{"colour":"red"}]')
    project.start()
    wait_for_errors([job_id], "do not fit the command check")


def test_a_disabled_entry_and_a_stored_schedule_come_back_without_a_restart(project):
    project.write("shop.py", GOOD)
    project.write("other.py", HEADER + "@task\ndef job(): record('stored')")
    setting = "from django_async_background import control; control.set_schedule('stored', 'other.job', every=1)"
    assert project.python(setting).wait() == 0
    project.write("shop.py", "raise ImportError('not yet')")
    project.write("other.py", "import os; os.abort()")
    project.configure("BACKGROUND['JOBS'] = {'named': {'task': 'shop.job'}, 'tick': {'task': 'shop.job', 'every': 1}}")
    ids = [store_row("named"), store_row("named", spec=IN_CHILD)]
    worker = project.start()
    wait_for_errors(ids, "is disabled")
    worker.wait_for("It is disabled")
    project.write("shop.py", GOOD)
    project.write("other.py", HEADER + "@task\ndef job(): record('stored')")
    assert_succeed_at_first_attempt(ids)
    project.wait_for("stored")
    wait_until(lambda: any(job.task == "tick" for job in control.jobs(state="succeeded").jobs))
    assert worker.output.count("started (pid") == 1


def test_a_child_with_other_code_than_its_worker_makes_the_job_wait(project):
    project.write("shop.py", GOOD)
    project.start()
    assert_succeed_at_first_attempt([store_row("shop.job")])
    project.write("shop.py", "import os; os._exit(1)")
    job_id = store_row("shop.job", spec=IN_CHILD)
    wait_for_errors([job_id], "died")
    project.write("shop.py", GOOD)
    assert_succeed_at_first_attempt([job_id])


def test_waiting_jobs_do_not_recycle_the_worker(project):
    project.configure(WORKERS={1: {"max_jobs": 20}})
    ids = [store_row("missing.job") for _ in range(100)]
    worker = project.start()
    wait_for_errors(ids, "missing")
    assert worker.output.count("started (pid") == 1


def test_the_tries_of_a_large_backlog_are_spread_out_but_end_at_the_deadline(configure):
    configure(UNKNOWN_TASK_WAIT=30)
    deferrals = Deferrals()
    outcome = outcomes.unknown(claimed_job(), UnknownTask("missing"), 30)
    delays = [deferrals.spread(outcome).delay for _ in range(60 * TRIES_PER_SECOND)]
    assert delays[0] == 1
    assert delays[20 * TRIES_PER_SECOND] > 10
    assert max(delays) == 30
