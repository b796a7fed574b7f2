"""`unique` and `debounce`, on both stores."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from django_async_background.core import outcomes
from django_async_background.store.queries import actions, pauses
from tests.store.driver import HOUR, failed, ids, new_job, new_jobs, retried, succeeded

DEBOUNCED = {"fold_key": "k", "delay": HOUR, "longest_delay": 3 * HOUR}


def test_a_twin_folds_into_the_waiting_job_and_its_id_resolves_to_it(queue):
    first, other = queue.add("first", fold_key="k"), queue.add(fold_key="other")
    twin = new_job("second", fold_key="k")
    assert queue.store.add([twin]) == {twin.id: first}
    assert queue.run() == [first, other]
    assert (queue.get(twin.id).id, queue.get(twin.id).payload) == (first, '[["first"], {}]')
    assert queue.store.add([twin]) == {twin.id: first}
    assert queue.claim() == []


def test_twins_in_one_batch_fold_into_the_first(queue):
    first, *rest = jobs = new_jobs(600, fold_key="k")
    assert queue.store.add(jobs) == dict.fromkeys(ids(rest), first.id)


def test_twins_from_many_threads_make_one_job(queue):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda _: queue.add(fold_key="k"), range(40)))
    assert {queue.get(job_id).id for job_id in added} == set(queue.run())
    assert queue.rows("jobs") == 1


def test_a_fold_keeps_the_earlier_time_and_the_higher_priority(queue):
    job_id = queue.add(fold_key="k", delay=HOUR, priority=1)
    queue.add(fold_key="k", priority=-5)
    queue.add(fold_key="k", delay=2 * HOUR, priority=7)
    assert [(job.id, job.priority) for job in queue.claim()] == [(job_id, 7)]


def test_a_fold_moves_a_held_job_up_its_gate(queue):
    queue.add(gate="g", max_running=1)
    job_id = queue.add(gate="g", max_running=1, fold_key="k")
    queue.settle()
    queue.add(gate="g", max_running=1, fold_key="k", priority=1)
    assert queue.run() == [job_id]


@pytest.mark.parametrize("ending", [retried, lambda job: outcomes.cut_off(job, None, 0)], ids=["retry", "recovery"])
def test_a_job_that_has_started_neither_folds_nor_takes_twins(queue, ending):
    first = queue.add(fold_key="k")
    [running] = queue.claim()
    second = queue.add(fold_key="k")
    queue.finish(ending(running))
    assert queue.get(queue.add(fold_key="k")).id == second
    assert sorted(queue.run()) == sorted([first, second])


def test_a_job_that_is_retried_by_hand_runs_beside_its_twin(queue):
    first = queue.add(fold_key="k")
    queue.run(failed)
    second = queue.add(fold_key="k")
    assert actions.retry(queue.store, [first]) == 1
    assert queue.run(succeeded) == [second, first]


@pytest.mark.parametrize("action", [actions.cancel, actions.delete])
def test_nothing_folds_into_a_job_that_will_not_run(queue, action):
    action(queue.store, [queue.add(fold_key="k")])
    job_id = queue.add(fold_key="k")
    assert queue.run() == [job_id]


def test_a_burst_runs_once_after_its_last_enqueue_with_its_arguments(queue):
    job_id = queue.add("first", **DEBOUNCED)
    queue.pass_time(HOUR / 2)
    queue.add("last", **DEBOUNCED)
    queue.pass_time(HOUR / 2)
    assert queue.claim() == []
    queue.pass_time(HOUR / 2)
    assert [(job.id, job.payload) for job in queue.claim()] == [(job_id, '[["last"], {}]')]


def test_steady_traffic_cannot_put_a_debounced_job_off_for_ever(queue):
    started = []
    for _ in range(8):
        queue.add(**DEBOUNCED)
        queue.pass_time(HOUR / 2)
        started.append(len(queue.run()))
    assert started == [0] * 7 + [1]


def test_a_debounced_job_that_is_ready_but_unclaimed_is_put_off_again(queue):
    job_id = queue.add(**DEBOUNCED)
    queue.pass_time(HOUR)
    queue.settle()
    queue.add(**DEBOUNCED)
    assert (queue.claim(), queue.states(job_id)) == ([], ["scheduled"])


def test_a_task_can_change_from_unique_to_debounced_while_a_job_waits(queue):
    job_id = queue.add(fold_key="k")
    assert queue.get(queue.add(**DEBOUNCED)).id == job_id
    queue.pass_time(HOUR)
    assert queue.run() == [job_id]


@pytest.mark.parametrize("debounce", [{}, {"longest_delay": HOUR}])
def test_twins_fold_only_within_one_queue(queue, debounce):
    jobs = [new_job(fold_key="k", queue=name, **debounce) for name in ("bulk", "urgent", "urgent", "bulk")]
    assert queue.store.add(jobs) == {jobs[2].id: jobs[1].id, jobs[3].id: jobs[0].id}
    pauses.pause(queue.store, "bulk")
    assert queue.run() == [jobs[1].id]
