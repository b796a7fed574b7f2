"""Adding, claiming and finishing, on both stores."""

import json
import random
import select
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from django_async_background import Retry
from django_async_background.core import outcomes
from django_async_background.core.jobs import Ending, Progress, State
from django_async_background.core.lanes import Lane
from django_async_background.exceptions import QueueError
from django_async_background.store.base import DataRefused, Vitals
from django_async_background.store.queries import claims, pauses, stats
from django_async_background.worker.recovery import recover
from tests.harness import PATIENCE, wait_until
from tests.store.driver import HOUR, failed, ids, new_job, new_jobs, retried, succeeded, worker_info

SHAPES = {
    "one plain": lambda: [new_job()],
    "one large": lambda: [new_job("x" * 5000)],
    "one with limits": lambda: [new_job(gate="g", max_running=5)],
    "many alike": lambda: new_jobs(3),
    "many mixed": lambda: [new_job(), new_job("x" * 5000), new_job(fold_key="k")],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_adding_a_known_id_changes_nothing(queue, shape):
    jobs = SHAPES[shape]()
    queue.store.add(jobs)
    assert queue.store.add(jobs) == {}
    assert sorted(queue.run()) == sorted(ids(jobs))
    queue.store.add(jobs)
    assert queue.claim() == []
    assert queue.rows("jobs") == len(jobs)


def test_a_batch_is_stored_whole_or_not_at_all(queue):
    with pytest.raises(QueueError):
        queue.store.add([new_job(), new_job(gate="g", max_running=1), new_job()._replace(task=None)])
    assert queue.rows("jobs") == queue.rows("gates") == 0


@pytest.mark.parametrize("padding", [0, 5000])
@pytest.mark.parametrize("count", [1, 2])
def test_a_job_comes_back_as_it_went_in(queue, count, padding):
    text = "'\"\\ \0 \ud800 é 🙂 :now $1 ?" + "x" * padding
    job = new_job(text, 2**70, 0.1, task="it's 🙂", queue="~ q'%", priority=-7)
    queue.store.add([job, job._replace(id="f" * 32)][:count])
    claimed = queue.claim()[0]
    assert claimed[2:8] == job[:6]
    assert claimed.enqueued == pytest.approx(job.enqueued, abs=1e-4)
    queue.finish(succeeded(claimed, json.dumps(text)))
    stored = queue.get(job.id)
    assert (stored.payload, json.loads(stored.result), stored.lane) == (job.payload, text, Lane("~ q'%", False))


def test_claims_go_by_priority_and_then_age_across_queues(queue):
    added = [(-priority, index, queue.add(queue=f"q{index % 3}", priority=priority))
             for index, priority in enumerate([0, 5, 0, -3, 5, 0, 100, 5, -100, 0])]  # fmt: skip
    assert [job.id for size in (1, 3, 2, 9) for job in queue.claim(size)] == [job_id for *_, job_id in sorted(added)]


@pytest.mark.parametrize("seed", range(6))
def test_claims_keep_their_order_and_fill_their_slots_among_many_queues(queue, seed):
    rng, names = random.Random(seed), ["default"] * 10 + [f"q{number}" for number in range(80)]
    served = tuple(rng.sample(names, 40)) if seed % 2 else None
    queue.session(1, served)
    pauses.pause(queue.store, "paused")
    queue.add_many([1, 100, 400][seed % 3], queue="paused", priority=1)
    jobs = [
        new_job(
            queue=rng.choice(names),
            is_async=rng.random() < 0.2,
            route=rng.choice([0] * 8 + [1, 2]),
            priority=rng.choice([-1, 0, 0, 2]),
            at=time.time() - 1000 + index,
        )
        for index in range(600)
    ]
    queue.store.add(jobs)
    left = {False: [], True: []}
    for job in sorted(jobs, key=lambda job: -job.priority):
        lane = Lane.decode(job.lane)
        if lane.route == 1 or (lane.route == 0 and lane.queue in (served or names)):
            left[lane.is_async].append(job.id)
    while any(left.values()):
        threads, coroutines = rng.choice([0, 1, 8, 40]), rng.choice([0, 3, 100])
        assert sorted(ids(queue.claim(threads, coroutines, routes=(1,)))) == sorted(
            left[False][:threads] + left[True][:coroutines]
        )
        del left[False][:threads], left[True][:coroutines]
    assert queue.claim(8, 8, routes=(1,)) == []


def test_a_batch_is_claimed_in_its_own_order(queue):
    added = queue.add_many(30)
    assert ids(queue.claim(7) + queue.claim(23)) == added


def test_threads_and_coroutines_are_filled_apart(queue):
    threaded, coroutines = queue.add_many(3, priority=9), queue.add_many(3, is_async=True)
    assert ids(queue.claim(0, 2)) == coroutines[:2]
    assert ids(queue.claim(2, 5)) == [*threaded[:2], coroutines[2]]
    assert queue.claim(0, 0) == []


def test_a_worker_takes_its_queues_and_its_routes_alone(queue):
    queue.session(1, ("mail",))
    queue.session(2, ())
    mail, other = queue.add(queue="mail"), queue.add(queue="mail2")
    pinned, homed = queue.add(route=2), queue.add(queue="mail", route=-2)
    assert ids(queue.claim(worker=1, routes=(1, -1))) == [mail]
    assert ids(queue.claim(worker=1, routes=(1, -1, -2))) == [homed]
    assert ids(queue.claim(worker=2, routes=(2, -2))) == [pinned]
    assert queue.states(other) == ["ready"]


def test_workers_that_claim_together_get_each_job_once(queue):
    added = queue.add_many(300, queue="a") + queue.add_many(300, queue="b")

    def drain(number):
        got = []
        while jobs := queue.claim(7, worker=number):
            queue.complete_and_claim(*map(succeeded, jobs), worker=number)
            got += ids(jobs)
        return got

    with ThreadPoolExecutor(4) as pool:
        assert sorted(job_id for got in pool.map(drain, range(1, 5)) for job_id in got) == sorted(added)


def test_a_delayed_job_says_when_it_is_due_and_waits_until_then(queue):
    assert queue.complete_and_claim(threads=1).next_due is None
    job_id = queue.add(delay=HOUR)
    answer = queue.complete_and_claim(threads=1)
    assert answer.jobs == []
    assert HOUR - 120 < answer.next_due <= HOUR
    queue.pass_time(HOUR)
    assert queue.run() == [job_id]


def test_a_time_that_has_passed_does_not_jump_the_line(queue):
    added = [queue.add(), queue.add(run_after=1.0)]
    assert queue.run() == added


def test_any_number_of_jobs_can_come_due_together(queue):
    added = queue.add_many(1200, delay=HOUR)
    queue.pass_time(HOUR)
    assert sorted(queue.run(threads=2000)) == sorted(added)


def test_a_retry_waits_and_every_attempt_is_kept(queue):
    job_id = queue.add()
    queue.run(lambda job: retried(job, HOUR))
    assert queue.claim() == []
    assert (queue.get(job_id).state, queue.get(job_id).error) == ("scheduled", "boom")
    queue.pass_time(HOUR)
    [job] = queue.claim(worker=2)
    assert (job.failures, [each.traceback for each in job.earlier]) == (1, ["ValueError: boom"])
    queue.finish(succeeded(job, "1"))
    stored = queue.get(job_id)
    assert [(each.worker, each.ending) for each in stored.attempts] == [(1, "failed"), (2, "succeeded")]
    assert (stored.result, stored.exception, stored.attempt_count) == ("1", None, 2)


def test_a_job_that_is_handed_back_keeps_its_place_and_its_attempts(queue):
    first, second = queue.add(), queue.add()
    queue.run(outcomes.unstarted, threads=1)
    assert [(job.id, job.failures, job.earlier) for job in queue.claim()] == [(first, 0, ()), (second, 0, ())]


def test_an_outcome_can_move_a_job_to_another_lane(queue):
    job_id = queue.add(gate="g", max_running=1)
    queue.run(lambda job: outcomes.misplaced(job, is_async=True))
    assert queue.claim(1, 0) == []
    assert ids(queue.claim(0, 1)) == [job_id]


@pytest.mark.parametrize("ending", [succeeded, failed, retried])
def test_a_completion_with_an_old_claim_changes_nothing(queue, ending):
    job_id = queue.add(gate="g", max_running=1)
    queue.add(gate="g", max_running=1)
    [old] = queue.claim()
    queue.finish(outcomes.cut_off(old, None, 0))
    [current] = queue.claim(worker=2)
    before = queue.get(job_id), stats.totals(queue.store, ("task",))
    queue.finish(ending(old))
    claims.save_progress(queue.store, old, Progress(1))
    assert (queue.get(job_id), stats.totals(queue.store, ("task",))) == before
    assert (current.id, queue.claim()) == (job_id, [])


def test_a_late_completion_misses_the_job_that_has_taken_its_row(queue):
    queue.add()
    [old] = queue.claim()
    queue.finish(failed(old))
    queue.store.write("DELETE FROM jobs")
    job_id = queue.add()
    assert queue.claim()[0].earlier == ()
    queue.finish(succeeded(old))
    assert queue.states(job_id) == ["running"]


def test_a_repeated_completion_counts_once(queue):
    added = queue.add_many(3)
    first, second, third = queue.claim()
    for _ in range(2):
        queue.complete_and_claim(succeeded(first, seconds=2), succeeded(second, seconds=3), retried(third, HOUR))
    assert [queue.get(job_id).attempt_count for job_id in added] == [1, 1, 1]
    counted = {row.ending: row[2:4] for _, row in stats.totals(queue.store, ("task",))}
    assert counted == {"succeeded": (2, 5), "failed": (1, 0)}
    assert sum(row.attempts for _, row in stats.steps_since(queue.store, 1, 60)) == 3


def test_progress_is_kept_with_the_outcome_and_cleared_by_the_next_attempt(queue):
    job_id = queue.add()
    [job] = queue.claim()
    claims.save_progress(queue.store, job, Progress(1, 4, "é"))
    queue.finish(retried(job))
    assert queue.get(job_id).progress == (1, 4, "é")
    [job] = queue.claim()
    assert queue.get(job_id).progress is None
    queue.finish(succeeded(job, "7")._replace(progress=Progress(4, 4)))
    stored = queue.get(job_id)
    assert (stored.state, stored.result, stored.progress, stored.attempt_count) == ("succeeded", "7", (4, 4, ""), 2)


def test_a_number_has_one_holder_at_a_time(queue):
    assert not queue.store.is_alive(1)
    queue.session(1)
    assert queue.store.is_alive(1)
    assert queue.store.open_session(worker_info(1)) is None
    queue.leave(1)
    assert queue.session(1)


def test_only_a_dead_workers_jobs_are_recovered(queue):
    lost, interrupted = queue.add(), queue.add()
    claims.record_exit_reason(queue.store, queue.claim()[1:], Ending.INTERRUPTED)
    recover(queue.store)
    assert queue.states(lost, interrupted) == [State.RUNNING] * 2
    queue.leave(1)
    wait_until(lambda: not queue.store.is_alive(1))
    recover(queue.store)
    again = [(job.id, job.losses, job.earlier[0].ending) for job in queue.claim(worker=2)]
    assert again == [(lost, 1, Ending.LOST), (interrupted, 0, Ending.INTERRUPTED)]
    assert queue.states(lost) == [State.RUNNING]


@pytest.mark.parametrize("cause", ["an enqueue", "a parent's end", "room under a limit", "a retry"])
def test_an_idle_worker_is_woken_by(queue, cause):
    limits = {"gate": "g", "max_running": 1}
    parent = queue.add(**limits)
    [running] = queue.claim()
    if cause in ("a parent's end", "room under a limit"):
        queue.add(**({"after": (parent,)} if cause == "a parent's end" else limits))
        queue.settle()
    idle = queue.session(2)
    while select.select([idle], [], [], 0)[0]:
        idle.receive(lambda: Vitals(0, 0))
    if cause == "an enqueue":
        queue.add()
    else:
        queue.complete_and_claim((retried if cause == "a retry" else succeeded)(running))
    assert select.select([idle], [], [], PATIENCE)[0]
    assert len(queue.claim(worker=2)) == 1


def test_large_arguments_reach_the_worker_whole_beside_small_ones(queue):
    jobs = [new_job("é" * size) for size in (1, 50_000, 2, *[20_000] * 40)]
    queue.store.add(jobs)
    assert [job.payload for job in queue.claim()] == [job.payload for job in jobs]


def test_the_time_that_a_job_is_put_off_for_its_code_adds_up_until_its_next_attempt(queue):
    queue.add()
    seen = []
    for ending in (None, None, Ending.FAILED, None):
        [job] = queue.claim()
        seen.append(job.deferred)
        queue.finish(retried(job, delay=10)._replace(ending=ending))
        queue.pass_time(HOUR)
    assert seen == [0, 10, 20, 0]


def test_a_value_that_the_store_cannot_take_is_told_from_an_outage(queue):
    queue.add()
    [job] = queue.claim()
    with pytest.raises(DataRefused):
        queue.finish(retried(job)._replace(seconds=None, ending=None, state=None))
    queue.finish(succeeded(job))
    assert queue.states(job.id) == ["succeeded"]


def test_a_job_that_polls_keeps_its_first_attempt_its_latest_and_its_recent_errors(queue):
    job_id = queue.add()
    for number in range(1, 151):
        [job] = queue.claim()
        assert job.attempt == number
        queue.finish(retried(job) if number in (40, 60) else outcomes.raised(job, Retry(), 0))
    assert [each.number for each in queue.get(job_id).attempts] == [1, 60, *range(131, 151)]
    assert queue.get(job_id).attempt_count == 150
