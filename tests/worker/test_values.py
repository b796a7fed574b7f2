"""No value that a job reports, returns or raises can keep an outcome from being stored."""

from collections import deque
from contextlib import closing
from contextvars import Context
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from django_async_background import Retry, control, enqueue_many, progress, task, wait
from django_async_background.compat.tasks import signals
from django_async_background.core import outcomes
from django_async_background.core.current_job import Run
from django_async_background.core.jobs import Ending, Outcome, State
from django_async_background.store.base import Capacity, DataRefused
from django_async_background.store.queries import claims, stats
from django_async_background.store.queries.sql import BATCH
from django_async_background.store.selection import get_store
from django_async_background.worker.executor import execute
from django_async_background.worker.runners import messages
from django_async_background.worker.unstored import MAX_BATCH_SIZE, Unstored, store_outcomes, take_batch
from tests.app import tasks
from tests.fake_worker import worker_info
from tests.harness import MANAGE, PATIENCE
from tests.worker.rows import claimed_job

current = {}


def explode(*args):
    raise SystemExit("This value cannot be used.")


class OddInt(int):
    __str__ = __repr__ = explode


class OddText(str):
    encode = explode

    def __getitem__(self, index):
        return self

    def __str__(self):
        return self


@task(max_attempts=2, backoff=lambda failures: current["backoff"]())
def behave():
    return current["job"]()


texts = st.text(st.sampled_from('a\0\n:"\\%\ud800\udfff\U0001f600'), max_size=8)
numbers = st.one_of(
    st.integers(),
    st.floats(),
    st.decimals(),
    st.fractions(),
    st.booleans(),
    st.timedeltas(),
    st.sampled_from([400, 5000]).map(lambda digits: 10**digits),
    st.builds(OddInt),
    st.just(Decimal("0.00")),
)
values = st.recursive(
    st.one_of(numbers, texts, texts.map(OddText), st.none(), st.binary(max_size=3)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


def make_error(base, name, module, broken, value):
    members = {attribute: explode if attribute == "__str__" else property(explode) for attribute in broken}
    kind = type("Odd", (base,), {**members, "__module__": module, "__init__": lambda *args: None})
    kind.__qualname__ = name
    error = kind(value)
    error.delay = error.lineno = error.text = value
    return error


errors = st.builds(
    make_error,
    st.sampled_from([Exception, BaseException, SyntaxError, Retry]),
    texts | st.just("n" * 100_000),
    values,
    st.sets(st.sampled_from(["__str__", "__notes__", "__cause__"]), max_size=2),
    values,
)


def test_every_outcome_and_progress_can_be_stored_and_read(any_project, caplog):
    caplog.set_level("CRITICAL", "django_async_background")  # pytest-xdist cannot carry these messages
    caplog.set_level("CRITICAL", signals.logger.name)
    store = get_store()

    @settings(max_examples=120)
    @example((0, Decimal("0.00"), ""), False, None, 0)
    @example((), True, Retry(1e300), 0)
    @example((), True, ValueError(), timedelta.max)
    @given(st.just(()) | st.tuples(numbers, numbers | values, values), st.booleans(), errors | values, values)
    def check(reported, raises, ending, backoff):
        def job():
            if reported:
                progress(*reported)
            if raises and isinstance(ending, BaseException):
                raise ending
            return ending

        current.update(job=job, backoff=lambda: explode() if backoff is None else backoff)
        job_id = behave.enqueue().id
        [claimed] = session.complete_and_claim([], Capacity(1, 0, ())).jobs
        run = Run(claimed, lambda run: None)
        outcome = Context().run(execute, behave, run)
        _, sent = messages.decode(messages.encode(messages.ANSWER, outcome[1:]))
        if run.progress:
            claims.save_progress(store, claimed, run.progress)
        session.complete_and_claim([messages.read_outcome(claimed, sent)], Capacity(0, 0, ()))
        stored = control.job(job_id)
        assert stored.attempts[0].ending == outcome.ending
        assert stored.progress == run.progress
        assert stored.due < 2**33
        control.cancel(job_id)

    with closing(store.open_session(worker_info(1))) as session:
        check()


def test_a_batch_is_bounded_by_count_and_by_size():
    small = Outcome(claimed_job(), State.SUCCEEDED, Ending.SUCCEEDED)
    assert len(take_batch(deque([small] * (BATCH + 1)))) == BATCH
    for field in ("result", "traceback"):
        waiting = deque([small._replace(**{field: "x" * (MAX_BATCH_SIZE // 4)})] * 10)
        assert (len(take_batch(waiting)), len(waiting)) == (4, 6)


# Makes the store refuse any write that has this text in it.
REFUSING = """
from django_async_background.store import base, encoding
report = encoding.report
def refuse(outcomes):
    if any("unstorable" in (each.result or "") for each in outcomes):
        raise base.DataRefused("The test refuses it.")
    return report(outcomes)
encoding.report = refuse
"""


def test_only_the_job_that_the_store_refuses_fails_and_each_job_counts_once(any_project):
    any_project.write("manage.py", f"import django; django.setup()\n{REFUSING}{MANAGE}")
    results = enqueue_many(tasks.aecho, [("unstorable" if n in (7, 30) else n,) for n in range(50)])
    any_project.start()
    failed = [n for n, each in enumerate(results) if wait(each, PATIENCE).status == "FAILED"]
    assert failed == [7, 30]
    assert "cannot be stored. The test refuses it." in results[7].errors[0].traceback
    counted = [(row.ending, row.attempts) for _, row in stats.totals(get_store(), ("task",))]
    assert [sum(count for ending, count in counted if ending == each) for each in ("succeeded", "failed")] == [48, 2]


def test_recovery_fails_only_the_job_whose_outcome_the_database_refuses(any_project):
    store = get_store()
    enqueue_many(tasks.echo, [()] * 3)
    with closing(store.open_session(worker_info(1))) as session:
        decided = [
            Outcome(job, State.CANCELLED, Ending.CANCELLED)
            for job in session.complete_and_claim([], Capacity(3, 0, ())).jobs
        ]
    decided[1] = decided[1]._replace(state=None)
    store_outcomes(store, decided)
    assert [control.job(each.job.id).state for each in decided] == ["cancelled", "failed", "cancelled"]


def test_a_store_that_refuses_everything_is_an_error_of_the_queue():
    unstored = Unstored()
    unstored.batches.append([Outcome(claimed_job(), State.SUCCEEDED, Ending.SUCCEEDED)])
    for _ in range(2):
        unstored.note_refused(DataRefused("no"))
    with pytest.raises(DataRefused):
        unstored.note_refused(DataRefused("no"))


@pytest.mark.parametrize("delay", ["soon", ValueError("down")])
def test_retry_names_a_delay_that_is_no_number(delay):
    with pytest.raises(ValueError, match="Retry takes seconds, a timedelta or text such as '5m', not"):
        Retry(delay)


@pytest.mark.parametrize("delay", [300, "300", "5m", "4 min 60 s", timedelta(minutes=5)])
def test_retry_takes_a_delay_in_each_form(delay):
    assert Retry(delay).delay == 300


def test_a_retry_whose_own_code_raises_fails_its_job():
    for broken, delay in [({"__cause__"}, 1), ((), [OddInt()])]:
        outcome = outcomes.raised(claimed_job(), make_error(Retry, "Odd", "odd", broken, delay), 0)
        assert (outcome.state, outcome.exception) == (State.FAILED, "builtins.SystemExit")
