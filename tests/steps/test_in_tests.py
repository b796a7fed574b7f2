"""What `testing` does with jobs that have steps."""

import asyncio
from datetime import timedelta

import pytest
from django.db import transaction

from django_async_background import control, steps, testing
from tests.app.models import Counter
from tests.app.tasks import echo
from tests.steps.inline import error, start, state, value


def order():
    steps.sleep("cool-off", "3d")
    ids = steps.run("split", lambda: [echo.using(run_after=timedelta(days=2)).enqueue(each).id for each in (1, 2)])
    return [steps.wait("parts", ids, timeout="1h"), steps.receive("review", timeout="1h")]


def test_drain_passes_sleeps_and_delays_but_no_timeout(db):
    result = start(order)
    testing.drain()
    echo.using(run_after=timedelta(days=30)).enqueue()
    testing.drain()
    assert state(result) == "scheduled"
    steps.send(result, "review", 5)
    assert [each.return_value for each in testing.drain()] == [[[1, 2], 5]]


def test_drain_lets_timeouts_pass_in_the_order_of_time_on_request(db):
    result = start(order)
    testing.drain(timeouts=True)
    assert error(result) == "TimeoutError: Step 'parts' has waited until its timeout."


def test_drain_leaves_a_sleep_with_due_only():
    result = start(order)
    testing.drain(due_only=True)
    assert (state(result), len(testing.enqueued())) == ("scheduled", 1)


def test_eager_runs_a_job_up_to_its_receive_and_goes_on_at_the_send(db):
    with testing.eager():
        result = start(order)
        with transaction.atomic():
            steps.send(result, "review", 5)
            assert state(result) == "scheduled"
        assert result.return_value == [[1, 2], 5]


def test_eager_wakes_an_earlier_job_from_async_code_and_raises_its_error():
    result = start(lambda: [steps.receive("go"), steps.sleep("pause", "1d"), 1 / 0])
    testing.drain()
    with testing.eager(), pytest.raises(ZeroDivisionError):
        asyncio.run(steps.asend(result, "go"))


@pytest.mark.parametrize(
    ("where", "before", "after", "ending"),
    [
        ({"step": "last"}, "a123", "z", "interrupted"),
        ({"step": "first", "kill": True}, "a", "a123z", "lost"),
        ({"step": "rows"}, "a", "123z", "interrupted"),
        ({"step": "rows", "item": 2}, "a1", "23z", "interrupted"),
        ({"step": "rows", "item": Counter(pk=2), "kill": True}, "a12", "23z", "lost"),
        ({"step": "pause"}, "a123", "z", "interrupted"),
    ],
)
def test_interrupt_stops_a_job_once_at_a_step_or_an_item(db, caplog, where, before, after, ending):
    Counter.objects.bulk_create(Counter(pk=key) for key in (1, 2, 3))
    calls = []

    async def job():
        await steps.arun("first", calls.append, "a")
        async for counter in steps.aeach("rows", Counter.objects):
            calls.append(str(counter.pk))
        await steps.asleep("pause", 0)
        await steps.arun("last", calls.append, "z")

    result = start(job)
    with testing.interrupt(**where):
        testing.drain(limit=1)
        assert "".join(calls) == before
        testing.drain()
    assert "".join(calls) == before + after
    assert [each.ending for each in control.job(result.id).attempts] == [ending, "succeeded"]
    assert "failed" not in caplog.text


def test_interrupt_says_when_no_job_came_to_its_step():
    result = start(lambda: [str(item) for item in steps.each("loop", [1])])
    with pytest.raises(AssertionError, match="No job came to item 2 of step 'loop'"), testing.interrupt("loop", item=2):
        testing.drain()
    assert value(result) == ["1"]


@pytest.mark.parametrize(
    ("step", "kill", "advice"),
    [("nab", False, r"came to these steps: \['nap'\]"), ("nap", True, "a `run` or an item must end there")],
)
def test_interrupt_says_why_it_missed_a_job_that_ran(step, kill, advice):
    start(lambda: steps.sleep("nap", 1))
    with pytest.raises(AssertionError, match=advice), testing.interrupt(step, kill=kill):
        testing.drain()
