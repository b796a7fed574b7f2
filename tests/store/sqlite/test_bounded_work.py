"""The hot queries take as many steps of SQLite's virtual machine in a large queue as in a small one."""

from contextlib import closing
from functools import partial

import pytest

from django_async_background.core.jobs import FINISHED, Ending, Outcome, State
from django_async_background.store.queries import action_plans, actions, browse, edges, expiry, names, pauses, pruning
from django_async_background.store.queries.jobs import jobs_by_id
from django_async_background.store.queries.steps import Step, await_jobs, finished_values, save
from django_async_background.store.sqlite import SqliteStore
from tests.store.driver import HOUR, Driver, new_job, succeeded

pytestmark = pytest.mark.newest_only

GRAIN = 10
QUEUES = 100
CROWDS = {
    "ready": {"state": "'ready'"},
    "ready in 100 queues": {"state": "'ready'", "lane": f"'s+0000q' || (n % {QUEUES})"},
    "paused": {"state": "'ready'", "lane": "'s+0000paused'", "priority": "9"},
    "expired": {"state": "'ready'", "due": "1", "expires": "2"},
    "expired and held": {"state": "'held'", "due": "1", "expires": "2", "gate": "'crowd'", "max_running": "1"},
    "future": {"state": "'scheduled'", "due": f":now + {HOUR}"},
    "asleep": {
        "state": "'scheduled'",
        "due": f":now + {HOUR}",
        "waits_for": "json_object('kind', 'sleep', 'name', 'nap')",
    },
    "held": {"state": "'held'", "gate": "'crowd'", "max_running": "1"},
    "finished": {"state": "'succeeded'", "started": ":now", "finished": ":now"},
}


def fill(queue, count, crowd):
    """Rows that share one time, as those of a bulk enqueue do."""
    columns = {"id": "printf('%032x', n)", "task": "'crowd'", "lane": "'s+0000default'", "priority": "0"}
    columns |= {"enqueued": ":now", "due": ":now", "spec": "'[[],{}]'", "payload": "'[[],{}]'", **crowd}
    queue.store.write(
        f"""INSERT INTO jobs ({", ".join(columns)})
            WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
            SELECT {", ".join(columns.values())} FROM numbers"""
    )
    pauses.pause(queue.store, "paused")
    expiry.mark_live_ranges(queue.store, HOUR)
    queue.add(gate="crowd", max_running=1)
    queue.claim(1)


def wait_and_wake(queue, other):
    waiter = queue.add(priority=99)
    [job] = queue.claim(1)
    finished_values(queue.store, job)
    save(queue.store, job, Step("go", "receive", 0), durable=False, forget_inner=True)
    await_jobs(queue.store, job, [other])
    queue.finish(Outcome(job, State.SCHEDULED, Ending.SUSPENDED, waits_for='{"kind":"receive","name":"go"}'))
    queue.add(recipient=waiter, message="go")
    assert queue.run(threads=1) == [waiter]


def operations(queue, count, state):
    store, middle = queue.store, f"{count // 2:032x}"
    yield "enqueue", queue.add
    yield "enqueue with constraints", lambda: queue.add(gate="crowd", max_running=1, fold_key="k", priority=1)
    yield "enqueue a dependent", lambda: queue.add(after=(middle,))
    yield "enqueue in a transaction", lambda: queue.stage(new_job(), new_job(gate="crowd", max_running=1)).commit()
    yield "roll back", lambda: queue.stage(new_job()).roll_back()
    yield "claim and finish", lambda: queue.finish(*map(succeeded, queue.claim(8, 8)))
    yield "wait in a step, and get a message", lambda: wait_and_wake(queue, middle)
    yield "get", lambda: queue.get(middle)
    yield "count", lambda: browse.count(store, state, cap=100)
    yield "look for jobs to prune", lambda: next(pruning.prune(store, HOUR, HOUR), None)
    [(lane, rank, at, seq)] = store.read("SELECT lane, rank, at, seq FROM jobs WHERE id = :id", {"id": middle})
    part = str((*browse._UNFINISHED, State.SUCCEEDED).index(state))
    deep = browse._encode_cursor(*((part + lane, (rank, at, seq)) if state == "ready" else (part, (at, seq))))
    for where in ({}, {"task": "crowd"}, {"task": "rare"}, {"anywhere": "rare"}, {"since": 1, "until": 2**40}):
        wanted = browse.Filter(states=FINISHED if state in FINISHED else (state,), **where)
        for name, cursor in (("first", None), ("deep", deep)):
            yield f"{name} page by {where}", lambda at=cursor, wanted=wanted: browse.page(store, wanted, 3, at)
    yield "names", lambda: (names.tasks(store), names.exceptions(store))
    yield "rows of a list", lambda: jobs_by_id(store, [middle], 5000)
    yield "relatives", lambda: [*edges.waiting_dependents(store, [middle]), *edges.failed_parents(store, [middle])]
    action_plans.create(store, 1, "")
    plan, condition = action_plans.read(store, 1), actions.can_change("cancel", [state], even_unknown=False)
    yield "count for an action", lambda: action_plans.add_jobs(store, plan, [middle], condition)
    yield "cancel", lambda: actions.cancel(store, [middle])


def steps(path, count, crowd, make_operations):
    """The steps of each named operation that `make_operations(queue, count)` gives."""
    with closing(SqliteStore(path, fsync=False)) as store:
        queue, calls, counted = Driver(store), [], {}
        fill(queue, count, crowd)
        for connection in store.pool._idle:
            connection.db.set_progress_handler(lambda: bool(calls.append(None)), GRAIN)
        for name, operation in make_operations(queue, count):
            calls.clear()
            operation()
            counted[name] = len(calls) * GRAIN
        queue.leave(1)
        return counted


@pytest.mark.parametrize("crowd", CROWDS)
def test_work_does_not_grow_with_the_jobs_that_are(crowd, tmp_path, monkeypatch):
    monkeypatch.setattr(browse, "SCAN_LIMIT", 200)
    monkeypatch.setattr(names, "_NEWEST_JOBS", 200)
    make = partial(operations, state=State(CROWDS[crowd]["state"].strip("'")))
    small, large = (steps(tmp_path / str(count), count, CROWDS[crowd], make) for count in (1000, 100_000))
    assert small["claim and finish"] > 0
    assert {name: (small[name], large[name]) for name in small if large[name] > 2 * small[name] + 500} == {}


def test_a_claim_takes_no_more_steps_among_more_queues(tmp_path):
    def claim(queue, count):
        yield "claim", lambda: queue.finish(*map(succeeded, queue.claim(8, 8)))

    crowd = {"state": "'ready'", "lane": "'s+0000q' || n"}
    small, large = (steps(tmp_path / str(count), count, crowd, claim)["claim"] for count in (500, 10_000))
    assert 0 < large <= small + GRAIN
