"""`max_running` and `rate`, on both stores."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from django_async_background.store.queries import actions, pauses
from django_async_background.store.queries.waiting import gate
from django_async_background.worker.recovery import recover
from tests.harness import wait_until
from tests.store.driver import HOUR, failed, ids, retried, succeeded

ONE_AT_A_TIME = {"gate": "g", "max_running": 1}
TWO_AN_HOUR = {"gate": "g", "rate": 2, "period": HOUR}


@pytest.mark.parametrize("ending", [succeeded, failed, lambda job: retried(job, HOUR)])
def test_a_held_job_starts_when_another_ends(queue, ending):
    added = queue.add_many(4, gate="g", max_running=2)
    running = queue.claim()
    assert (ids(running), queue.claim(worker=2)) == (added[:2], [])
    assert [(job.state, job.attempt_count) for job in map(queue.get, added[2:])] == [("held", 0)] * 2
    assert ids(queue.complete_and_claim(ending(running[0]), threads=5).jobs) == [added[2]]


def test_a_held_job_takes_no_slot_and_each_key_has_its_own_limit(queue):
    first = queue.add_many(5, priority=9, **ONE_AT_A_TIME)[0]
    rest = [queue.add(gate="other", max_running=1), queue.add()]
    assert ids(queue.claim(3)) == [first, *rest]


def test_one_limit_covers_every_lane(queue):
    for lane in ({}, {"queue": "b"}, {"queue": "c"}, {"is_async": True}):
        queue.add_many(3, gate="g", max_running=2, priority=1, **lane)
    plain = queue.add()
    claimed = ids(queue.claim(3, 3))
    assert (len(claimed), plain in claimed) == (3, True)


def test_workers_that_claim_together_stay_within_the_limit(queue):
    for number in range(1, 5):
        queue.session(number)
        queue.add_many(20, queue=f"q{number}", gate="g", max_running=3)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            running = [job for got in pool.map(lambda n: queue.claim(2, worker=n), range(1, 5)) for job in got]
            assert len(running) == 3
            queue.finish(*map(succeeded, running))


def test_a_limit_can_be_large(queue):
    queue.add_many(300, gate="g", max_running=250)
    assert len(queue.claim(1000)) == 250


@pytest.mark.parametrize("obstacle", ["paused", "unserved"])
def test_jobs_that_nobody_can_take_do_not_use_up_their_gate(queue, obstacle):
    queue.session(1, ("default",) if obstacle == "unserved" else None)
    pauses.pause(queue.store, "stuck" if obstacle == "paused" else "another")
    queue.add_many(3, queue="stuck", priority=9, **ONE_AT_A_TIME)
    queue.settle()
    first, second = queue.add_many(2, **ONE_AT_A_TIME)
    assert (queue.run(), queue.run(), queue.run()) == ([first], [second], [])


def test_priority_counts_within_a_gate(queue):
    low = queue.add(**ONE_AT_A_TIME)
    queue.settle()
    high, middle = queue.add(priority=9, **ONE_AT_A_TIME), queue.add(priority=5, **ONE_AT_A_TIME)
    assert queue.run() + queue.run() + queue.run() == [high, middle, low]


@pytest.mark.parametrize("action", [actions.cancel, actions.delete])
def test_removing_the_job_at_the_head_lets_the_next_through(queue, action):
    first, second = queue.add_many(2, **ONE_AT_A_TIME)
    queue.settle()
    action(queue.store, [first])
    assert queue.run() == [second]


def test_cancelling_a_running_job_at_a_full_gate_leaves_it_running_until_it_ends(queue):
    first, second = queue.add_many(2, **ONE_AT_A_TIME)
    [job] = queue.claim()
    actions.cancel(queue.store, [first])
    assert (queue.claim(worker=2), queue.complete_and_claim().cancelling) == ([], [first])
    queue.finish(retried(job))
    assert queue.run() == [second]


def test_a_dead_workers_share_is_freed_with_its_jobs(queue):
    first, second = queue.add_many(2, **ONE_AT_A_TIME)
    queue.claim()
    queue.leave(1)
    assert queue.claim(worker=2) == []
    wait_until(lambda: not queue.store.is_alive(1))
    recover(queue.store)
    assert queue.run() + queue.run() == [first, second]


def test_delayed_retried_and_dependent_jobs_meet_their_limit_when_their_time_comes(queue):
    by_hand = queue.add(**ONE_AT_A_TIME)
    queue.run(failed)
    parent = queue.add(delay=HOUR)
    queue.add(after=(parent,), **ONE_AT_A_TIME)
    queue.add(delay=HOUR, **ONE_AT_A_TIME)
    queue.settle()
    actions.run_now(queue.store, [parent])
    queue.run()
    queue.pass_time(HOUR)
    actions.retry(queue.store, [by_hand])
    assert [len(queue.run()) for _ in range(4)] == [1, 1, 1, 0]


def test_a_rate_counts_starts_in_a_sliding_window(queue):
    first = queue.add(**TWO_AN_HOUR)
    assert queue.run() == [first]
    queue.pass_time(HOUR / 2)
    second, third, fourth = queue.add_many(3, **TWO_AN_HOUR)
    assert (queue.run(), queue.run()) == ([second], [])
    assert HOUR / 2 - 120 < queue.complete_and_claim(threads=1).next_due <= HOUR / 2
    queue.pass_time(HOUR / 2)
    assert (queue.run(), queue.run()) == ([third], [])
    queue.pass_time(HOUR / 2)
    assert queue.run() == [fourth]


def test_a_rate_counts_retries_and_outlasts_its_jobs(queue):
    job_id = queue.add(**TWO_AN_HOUR)
    assert [queue.run(retried) for _ in range(3)] == [[job_id], [job_id], []]
    actions.delete(queue.store, [job_id])
    queue.settle()
    queue.add(**TWO_AN_HOUR)
    assert queue.run() == []


def test_gates_leave_nothing_behind(queue):
    for key in range(120):
        queue.add(gate=f"user:{key}", max_running=1, **({"rate": 5, "period": HOUR} if key % 2 else {}))
    actions.delete(queue.store, [queue.add(gate="deleted", max_running=1)])
    actions.cancel(queue.store, [queue.add(gate="cancelled", max_running=1)])
    assert len(queue.run(threads=200)) == 120
    assert queue.rows("gates") == 60
    queue.pass_time(HOUR)
    queue.settle()
    assert (queue.rows("gates"), queue.rows("starts"), queue.complete_and_claim(threads=1).next_due) == (0, 0, None)


@pytest.mark.parametrize("due_in", [0, HOUR])
def test_a_job_with_a_higher_limit_does_not_raise_the_limit_of_the_others(queue, due_in):
    strict = queue.add_many(5, gate="g", max_running=1)
    loose = queue.add(gate="g", max_running=8, delay=due_in)
    running = queue.claim()
    assert ids(running) == ([strict[0]] if due_in else [strict[0], loose])
    queue.finish(succeeded(running[0]))
    # The count is shared, so a strict job also waits for the loose one.
    assert ids(queue.claim()) == ([strict[1]] if due_in else [])


def test_a_job_with_a_lower_limit_does_not_hold_up_the_others(queue):
    queue.add(gate="g", max_running=3)
    queue.claim()
    strict = queue.add_many(200, gate="g", max_running=1, priority=9)
    loose = queue.add_many(5, gate="g", max_running=3)
    assert ids(queue.claim()) == loose[:2]
    assert gate(queue.store, strict[0])[:2] == (3, 1)


def test_each_job_counts_the_shared_starts_in_its_own_period(queue):
    slow = queue.add_many(10, gate="g", rate=2, period=10 * HOUR)
    assert queue.run() == slow[:2]
    fast = queue.add_many(5, gate="g", rate=3, period=HOUR)
    assert queue.run() == fast[:1]
    queue.pass_time(HOUR)
    assert queue.run() == fast[1:4]
    queue.pass_time(8 * HOUR)
    assert queue.run() == fast[4:]
    queue.pass_time(HOUR)  # The slow jobs' own starts have expired, but the fast jobs' still count.
    assert queue.run() == []
    queue.pass_time(HOUR)
    assert queue.run() == slow[2:3]


def test_a_start_without_a_rate_counts_for_the_waiting_jobs_that_have_one(queue):
    unrated, rated = queue.add(gate="g", max_running=5), queue.add(gate="g", rate=1, period=HOUR)
    assert (queue.run(), queue.states(rated)) == ([unrated], ["held"])


def test_after_the_clock_steps_back_a_rate_waits_one_period_and_no_longer(queue):
    jobs = queue.add_many(1400, gate="g", rate=700, period=HOUR)
    assert queue.run(threads=1000) == jobs[:700]
    queue.pass_time(-100 * HOUR)
    assert queue.run() == []
    queue.pass_time(HOUR + 60)
    assert queue.run(threads=1000) == jobs[700:]


def test_after_the_clock_steps_back_an_interrupted_job_and_a_dependent_do_not_wait(queue):
    parent = queue.add()
    child = queue.add(after=(parent,))
    [job] = queue.claim()
    queue.pass_time(-HOUR)
    queue.finish(retried(job, delay=None))
    assert (queue.run(), queue.run()) == ([parent], [child])
