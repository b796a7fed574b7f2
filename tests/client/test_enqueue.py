import asyncio
import itertools
import os
import pickle
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from datetime import timezone as offset
from unittest import mock

import apsw
import hypothesis
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from django_async_background import (
    Backoff,
    InvalidArguments,
    InvalidOption,
    UnknownTask,
    aenqueue,
    aenqueue_many,
    async_wait,
    control,
    enqueue,
    enqueue_many,
    task,
    testing,
    wait,
)
from django_async_background.client import writer
from django_async_background.compat.tasks import InvalidTask, Task, TaskResult, TaskResultDoesNotExist, signals
from django_async_background.core.json_size import MAX_DEPTH, MAX_SIZE
from django_async_background.store.selection import get_store
from tests.app import tasks
from tests.app.models import Counter
from tests.client import jobs

OURS = {"BACKEND": "django_async_background.BackgroundBackend"}


def stock_backend(name):
    return {"BACKEND": f"{Task.__module__.removesuffix('.base')}.backends.{name}.{name.title()}Backend"}


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def test_a_result_is_djangos_own_and_reads_back_the_same():
    result = jobs.mail.enqueue("a@example.com", subject="Hi")
    assert isinstance(jobs.mail, Task)
    assert type(result) is TaskResult
    assert (result.status, result.args, result.kwargs, result.attempts) == (
        "READY",
        ["a@example.com"],
        {"subject": "Hi"},
        0,
    )
    assert jobs.mail.get_result(result.id) == result == asyncio.run(jobs.mail.aget_result(result.id))


@pytest.mark.parametrize("job_id", ["", "0" * 32, "' OR 1 --", "\ud800", None, 1])
def test_an_unknown_id_does_not_exist(job_id):
    with pytest.raises(TaskResultDoesNotExist):
        tasks.echo.get_result(job_id)


def test_the_ids_of_one_call_are_in_order_and_each_has_64_random_bits():
    ids = [each.id for each in enqueue_many(tasks.echo, [()] * 300)]
    assert all(len({each[position] for each in ids}) == 16 for position in range(16, 32))
    assert ids == sorted(ids)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@hypothesis.settings(max_examples=40)
@given(st.lists(json_values, max_size=3), st.dictionaries(st.text(), json_values, max_size=3), st.integers(0, 2))
def test_arguments_and_results_make_the_round_trip(args, kwargs, way):
    if way == 0:
        result = jobs.anything.enqueue(*args, **kwargs)
    elif way == 1:
        result = jobs.anything.using(run_after=timedelta(0)).enqueue(*args, **kwargs)
    else:
        result, kwargs = enqueue_many(jobs.anything, [args, ()])[0], {}
    testing.drain()
    result.refresh()
    assert repr([result.args, result.kwargs]) == repr(result.return_value) == repr([args, kwargs])


def test_arguments_at_the_limits_are_taken():
    results = [tasks.echo.enqueue("x" * (MAX_SIZE - 20)), tasks.echo.enqueue(nested(MAX_DEPTH))]
    assert [each.return_value for each in testing.drain()] == [each.args[0] for each in results]


def _exploding():
    value = ["x"]
    for _ in range(60):
        value = [value, value]
    return value


def _circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Counter(pk=1), "Pass its pk"),
        (lambda: {"rows": [Counter(pk=1)]}, "Pass its pk"),
        (Counter.objects.all, "values_list"),
        (lambda: [uuid.uuid4(), Counter(pk=1)], "Pass its pk"),
        (set, "set.*register_type"),
        (lambda: b"\xff", "not JSON"),
        (lambda: {(1, 2): 3}, "keys must be"),
        (lambda: "x" * MAX_SIZE, "larger than the limit"),
        (_exploding, "larger than the limit"),
        (lambda: nested(MAX_DEPTH + 1), "levels deep"),
        (lambda: nested(100_000), "levels deep"),
        (_circular, "levels deep"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_stored(make, cause):
    for call in (
        lambda: jobs.mail.enqueue("a", make()),
        lambda: jobs.mail.enqueue("a", subject=make()),
        lambda: enqueue_many(jobs.mail, [("fine",), ("a", make())]),
    ):
        with pytest.raises(InvalidArguments, match=f"Argument 'subject' of tests.client.jobs.mail .*{cause}"):
            call()
    assert not testing.enqueued()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jobs.mail.enqueue(), InvalidArguments, "missing a required argument: 'to'"),
        (lambda: jobs.mail.enqueue("a", subjet=""), InvalidArguments, "subjet"),
        (lambda: enqueue_many(tasks.echo, [1, 2]), InvalidArguments, r"\(value,\)"),
        (lambda: enqueue("tests.client.jobs.mial"), UnknownTask, "Did you mean 'tests.client.jobs.mail'"),
        (lambda: enqueue(jobs.plain), UnknownTask, "Decorate it"),
        (lambda: task(max_atempts=2), InvalidOption, "Did you mean 'max_attempts'"),
        (lambda: jobs.mail.using(countdown=5), InvalidOption, "run_after"),
        (lambda: jobs.mail.using(unique=True, key="{to}").enqueue("a"), InvalidOption, "without max_running or rate"),
        (lambda: task(rate="fast"), InvalidOption, "100/m"),
        (lambda: task(timeout=0), InvalidOption, "longer than zero"),
        (lambda: task(backoff="liner"), InvalidOption, "Did you mean 'linear'"),
        (lambda: task(retry_on=int), InvalidOption, "exception classes"),
        (lambda: task(key="{frist}")(jobs.plain), InvalidOption, "Did you mean 'first'"),
        (lambda: task(lambda: None), InvalidTask, "module level"),
        (lambda: jobs.mail.using(priority=101), InvalidTask, "between -100 and 100"),
        (lambda: jobs.mail.using(run_after=5), InvalidOption, "datetime or a timedelta"),
        (lambda: jobs.mail.using(run_after=timezone.now().replace(tzinfo=None)), InvalidTask, "aware"),
        (lambda: jobs.mail.using(backoff=abs), InvalidOption, "decorator"),
        (lambda: jobs.mail.using(after=[jobs.mail]), InvalidOption, "results of enqueue"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert not testing.enqueued()


@pytest.mark.parametrize(
    ("background", "code"),
    [([], "E001"), ({"FSINC": 1}, "E002"), ({"FSYNC": "no"}, "E003"), ({"WORKERS": {1: {"queues": "a"}}}, "E004")],
)
def test_bad_settings_are_numbered_checks_and_stop_an_enqueue(settings, background, code):
    settings.BACKGROUND = background
    with pytest.raises(SystemCheckError, match=f"background.{code}"):
        call_command("check")
    with pytest.raises(ImproperlyConfigured, match="BACKGROUND"):
        tasks.echo.enqueue()


def test_using_beats_the_entry_which_beats_the_decorator_which_beats_the_defaults(settings):
    settings.BACKGROUND = {
        "DEFAULTS": {"timeout": 1, "max_attempts": 1, "priority": 1, "queue_name": "defaults"},
        "JOBS": {"send": {"task": "tests.client.jobs.mail", "priority": 7, "queue_name": "entry"}},
    }
    result = jobs.mail.using(queue_name="using").enqueue("a")
    [job] = testing.enqueued(jobs.mail)
    assert (job.task, job.queue_name, job.priority) == ("send", "using", 7)
    assert job.options == {"timeout": 1, "max_attempts": 4}
    assert (result.task.queue_name, result.task.priority) == ("using", 7)


def test_an_entry_is_enqueued_by_name_with_its_arguments(settings):
    settings.BACKGROUND = {"JOBS": {"pair": {"task": "tests.client.jobs.plain", "args": [1]}}}
    enqueue("pair")
    asyncio.run(aenqueue("pair", second=3))
    asyncio.run(aenqueue_many("pair", [(4,), {"second": 5}]))
    assert [each.return_value for each in testing.drain()] == [[1, 2], [1, 3], [4, 2], [1, 5]]
    with pytest.raises(UnknownTask, match="Did you mean 'pair'"):
        enqueue("piar")


def test_run_after_takes_a_datetime_or_a_timedelta_counted_from_each_enqueue():
    moment = timezone.now() + timedelta(hours=2)
    assert tasks.echo.get_result(tasks.echo.using(run_after=moment).enqueue().id).task.run_after == moment
    later = tasks.echo.using(run_after=timedelta(hours=1))
    before = time.time()
    assert before + 3600 <= control.job(later.enqueue().id).due <= time.time() + 3600


@pytest.mark.parametrize(
    "moment",
    [datetime.fromtimestamp(0, UTC), datetime.min.replace(tzinfo=offset.max), datetime.max.replace(tzinfo=UTC)],
    ids=["epoch", "first", "last"],
)
def test_a_job_with_an_extreme_run_after_has_a_result(moment):
    result = tasks.echo.using(run_after=moment).enqueue()
    assert abs(tasks.echo.get_result(result.id).task.run_after - moment) < timedelta(days=4)


def test_a_delay_that_no_date_can_hold_is_refused():
    with pytest.raises(InvalidOption, match="run_after"):
        tasks.echo.using(run_after=timedelta.max)


def test_without_time_zones_times_are_naive(settings):
    settings.USE_TZ = False
    result = tasks.echo.using(run_after=timezone.now() + timedelta(hours=1)).enqueue()
    assert timezone.is_naive(result.enqueued_at)
    assert control.job(result.id).state == "scheduled"


def test_with_tasks_set_djangos_own_tasks_come_here_and_queues_are_checked(settings):
    settings.TASKS = {"default": OURS | {"QUEUES": ["default", "mail"]}}
    assert jobs.stock.enqueue(1).status == "READY"
    assert [(job.args, job.priority) for job in testing.enqueued()] == [([1], 3)]
    with pytest.raises(InvalidTask, match="not valid"):
        tasks.echo.using(queue_name="other")


def test_with_tasks_unset_our_enqueue_still_queues_djangos_own_task():
    enqueue(jobs.stock, 1)
    assert [each.return_value for each in testing.drain()] == [1]


def test_our_tasks_obey_djangos_test_backends_options_and_all(settings):
    settings.TASKS = {"default": stock_backend("immediate")}
    assert jobs.mail.using(timeout=5).enqueue("a").status == "SUCCESSFUL"
    assert [each.return_value for each in enqueue_many(jobs.rebuild, [(1,), (1,)])] == [1, 1]
    settings.TASKS = {"default": stock_backend("dummy")}
    result = asyncio.run(jobs.mail.using(run_after=timedelta(minutes=1)).aenqueue("a"))
    assert [each.id for each in jobs.mail.get_backend().results] == [result.id]
    assert result.task.run_after > timezone.now()
    assert not testing.enqueued()


def test_a_task_and_a_result_can_be_pickled():
    result = jobs.mail.using(priority=9, backoff=Backoff("linear")).enqueue("a")
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result
    assert copy.task.plan.policy.backoff.kind == "linear"


def test_a_task_of_an_entry_and_a_finished_result_can_be_pickled(settings):
    settings.BACKGROUND = {"JOBS": {"pair": {"task": "tests.client.jobs.plain"}}}
    enqueue("pair", 1)
    [result] = testing.drain()
    copy = pickle.loads(pickle.dumps(result))
    assert (copy, copy.return_value, copy.task.func) == (result, [1, 2], jobs.plain)


def test_backoff_grows_as_its_kind_says_up_to_its_cap():
    assert [Backoff("fixed", 3)(n) for n in (1, 9)] == [3, 3]
    assert [Backoff("linear", 3, cap=7)(n) for n in (1, 2, 3)] == [3, 6, 7]
    assert [Backoff(delay=1, jitter=False)(n) for n in (1, 2, 3, 10**6)] == [1, 2, 4, 3600]
    waits = {Backoff()(3) for _ in range(50)}
    assert len(waits) > 1
    assert 6 <= min(waits) <= max(waits) <= 8


def test_duplicates_are_found_however_their_arguments_were_passed():
    first = jobs.rebuild.enqueue(1)
    duplicates = [
        jobs.rebuild.enqueue(account_id=1),
        jobs.rebuild.enqueue(1, False),
        *enqueue_many(jobs.rebuild, [(1,)]),
    ]
    assert {each.id for each in duplicates} == {first.id} != {jobs.rebuild.enqueue(1, True).id}
    assert jobs.rebuild.using(after=[first]).enqueue(1).id != first.id


@pytest.mark.parametrize("name", ["target", "args"])
def test_a_keyword_with_a_parameters_name_hides_no_argument_from_unique(name):
    calls = [(1, 1), (2, 1), (1, 2), (1, 1)]
    ids = [jobs.relay.enqueue(*args, **{name: 0}).id for args in calls]
    assert (len(set(ids)), ids[0]) == (3, ids[-1])


def test_keys_work_with_the_arguments_that_a_decorator_uses_up():
    calls = [(("order",), {"tenant": "north"}), (("order",), {"tenant": "south"})]
    calls += [(("order", "north"), {}), (("order", "south"), {})]
    ids = [jobs.reindex.enqueue(*args, **kwargs).id for args, kwargs in calls * 2]
    assert (len(set(ids)), ids[:4]) == (4, ids[4:])
    limited = jobs.reindex.using(max_running=1, key="{model}").enqueue("invoice", tenant="north")
    assert control.job(limited.id).gate.endswith(":invoice")


def test_a_debounced_burst_runs_once_with_the_last_arguments():
    for text in "abc":
        jobs.save_draft.enqueue(1, text)
    jobs.save_draft.enqueue(text="other", account_id=2)
    assert [each.return_value for each in testing.drain()] == ["c", "other"]


def test_a_key_function_decides_who_shares_a_limit():
    gates = [control.job(jobs.sync.enqueue(account, note="x").id).gate for account in (11, 12, 21)]
    assert gates[0] == gates[1] != gates[2]


def test_waiting_times_out_and_asks_about_the_worker():
    result = tasks.echo.enqueue(1)
    with pytest.raises(TimeoutError, match="Is a worker running"):
        wait(result, 0.01)
    with pytest.raises(TimeoutError):
        asyncio.run(async_wait(result.id, 0.01))
    testing.drain()
    assert wait(result.id).return_value == asyncio.run(async_wait(result)).return_value == 1


def test_task_enqueued_is_sent_for_each_job_and_a_receiver_may_block():
    seen = []

    def receive(task_result, **kwargs):
        seen.append((control.job(task_result.id).state, asyncio._get_running_loop()))

    signals.task_enqueued.connect(receive)
    tasks.echo.enqueue()
    enqueue_many(tasks.echo, [(), ()])
    asyncio.run(tasks.echo.aenqueue())
    signals.task_enqueued.disconnect(receive)
    assert seen == [("ready", None)] * 4


def test_many_threads_and_coroutines_lose_no_job():
    async def together():
        return await asyncio.gather(*(tasks.echo.aenqueue(n) for n in range(100)))

    with ThreadPoolExecutor(8) as pool:
        groups = [pool.submit(asyncio.run, together()) for _ in range(3)]
        results = list(pool.map(tasks.echo.enqueue, range(200))) + [each for group in groups for each in group.result()]
    assert len({each.id for each in results}) == control.counts()["ready"] == 500


def test_aenqueue_leaves_the_loop_free_while_the_queue_is_locked():
    tasks.echo.enqueue()
    holder = apsw.Connection(get_store().location)
    holder.execute("BEGIN IMMEDIATE")

    async def enqueue_and_go_on():
        pending = asyncio.create_task(tasks.echo.aenqueue())
        await asyncio.wait([pending], timeout=0.05)
        assert not pending.done()
        holder.close()
        return await pending

    assert control.job(asyncio.run(enqueue_and_go_on()).id).state == "ready"


def test_a_sync_enqueue_starts_no_thread_or_loop(monkeypatch):
    for owner, name in ((threading.Thread, "start"), (asyncio.BaseEventLoop, "__init__")):
        monkeypatch.setattr(owner, name, None)
    assert control.job(tasks.echo.enqueue().id).state == "ready"


def test_a_refused_job_fails_no_other_aenqueue():
    get_store().write(
        "CREATE TRIGGER refuse BEFORE INSERT ON jobs WHEN new.payload LIKE '%bad%' BEGIN SELECT RAISE(ABORT, 'no'); END"
    )

    async def enqueue_together():
        return await asyncio.gather(*map(tasks.echo.aenqueue, [*range(20), "bad", *range(20)]), return_exceptions=True)

    results = asyncio.run(enqueue_together())
    assert [place for place, result in enumerate(results) if isinstance(result, Exception)] == [20]
    assert control.counts()["ready"] == 40


def test_aenqueue_recovers_after_its_thread_could_not_start(monkeypatch):
    asyncio.run(tasks.echo.aenqueue())
    monkeypatch.setattr(writer, "_requests", {})
    with monkeypatch.context() as limited, pytest.raises(RuntimeError, match="no threads"):
        limited.setattr(writer, "threading", mock.Mock(Thread=mock.Mock(side_effect=RuntimeError("no threads"))))
        asyncio.run(tasks.echo.aenqueue())
    assert control.job(asyncio.run(tasks.echo.aenqueue()).id).state == "ready"


def test_aenqueue_works_on_both_sides_of_a_fork(project):
    script = project.python(
        "import asyncio, os; from tests.app.tasks import echo\n"
        "asyncio.run(echo.aenqueue()); child = os.fork(); asyncio.run(echo.aenqueue())\n"
        "child and os.waitpid(child, 0)"
    )
    assert script.wait() == os.EX_OK
    assert control.counts()["ready"] == 3


def test_the_parents_of_a_job_and_the_links_of_a_call_have_limits():
    parents = [f"{number:032x}" for number in range(20_000)]
    with pytest.raises(InvalidOption, match="at most 20,000 jobs"):
        jobs.anything.using(after=itertools.cycle(parents))
    with pytest.raises(InvalidOption, match="results of enqueue"):
        jobs.anything.using(after=["f" * 1000])
    with pytest.raises(InvalidArguments, match="2,000,000 links"):
        enqueue_many(jobs.anything.using(after=parents), itertools.repeat(()))
    assert not any(control.counts().values())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", r"module of broken_jobs.send does not import .*'not_installed'\)\.$"),
        ("from os import gone", r"module of broken_jobs.send does not import \(ImportError"),
        ("", "There is no task or entry 'broken_jobs.send'"),
    ],
)
def test_a_broken_module_is_told_apart_from_a_missing_task(tmp_path, monkeypatch, source, message):
    (tmp_path / "broken_jobs.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnknownTask, match=message):
        enqueue("broken_jobs.send")
