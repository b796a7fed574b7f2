"""Cancel, retry, run now, delete, pause and prune, on both stores."""

import time

import pytest

from django_async_background import control
from django_async_background.core import outcomes
from django_async_background.core.jobs import State
from django_async_background.store.queries import actions, browse, pauses, pruning, stats
from tests.store.driver import HOUR, failed, ids, new_job, retried, succeeded


@pytest.fixture
def one_in_each_state(queue):
    jobs = {"succeeded": queue.add()}
    queue.run()
    jobs["failed"] = queue.add()
    queue.run(failed)
    jobs["running"], jobs["held"] = queue.add_many(2, gate="g", max_running=1)
    queue.claim()
    jobs |= {"ready": queue.add(), "scheduled": queue.add(delay=HOUR), "cancelled": queue.add()}
    jobs["pending"] = queue.stage(new_job()).ids[0]
    jobs["blocked"] = queue.add(after=(jobs["running"],))
    actions.cancel(queue.store, [jobs["cancelled"]])
    assert queue.states(*jobs.values()) == list(jobs)
    return jobs


@pytest.mark.parametrize(
    ("action", "count", "changes"),
    [
        (actions.cancel, 5, dict.fromkeys(["ready", "held", "blocked", "scheduled"], "cancelled")),
        (actions.retry, 2, dict.fromkeys(["failed", "cancelled"], "ready")),
        (actions.run_now, 2, dict.fromkeys(["scheduled", "blocked"], "ready")),
        (actions.delete, 7, dict.fromkeys(set(State) - {"pending", "running"})),
    ],
)
def test_an_action_changes_only_the_states_that_it_is_for(queue, one_in_each_state, action, count, changes):
    assert action(queue.store, [*one_in_each_state.values(), "0" * 32]) == count
    queue.settle()
    assert queue.states(*one_in_each_state.values()) == [changes.get(state, state) for state in one_in_each_state]


@pytest.mark.parametrize(
    ("ending", "state"),
    [(succeeded, "succeeded"), (retried, "cancelled"), (lambda job: outcomes.cut_off(job, None, 0), "cancelled")],
)
def test_a_cancelled_running_job_is_told_to_its_worker_and_never_runs_again(queue, ending, state):
    job_id = queue.add()
    [job] = queue.claim()
    actions.cancel(queue.store, [job_id])
    assert (queue.complete_and_claim().cancelling, queue.complete_and_claim(worker=2).cancelling) == ([job_id], [])
    answer = queue.complete_and_claim(ending(job), threads=1)
    assert (answer.jobs, answer.cancelling, queue.states(job_id)) == ([], [], [state])
    assert queue.get(job_id).finished and queue.get(job_id).cancel_requested


def test_a_retry_gives_back_every_attempt_and_keeps_the_history(queue):
    job_id = queue.add()
    queue.run(lambda job: outcomes.cut_off(job, None, 0))
    queue.run(failed)
    actions.retry(queue.store, [job_id])
    [job] = queue.claim()
    assert (job.failures, job.losses, [each.ending for each in job.earlier]) == (0, 0, ["lost", "failed"])


def test_a_debounced_job_that_is_run_now_is_not_put_off_again(queue):
    debounced = {"fold_key": "k", "delay": HOUR, "longest_delay": HOUR}
    job_id = queue.add(**debounced)
    actions.run_now(queue.store, [job_id])
    queue.add(**debounced)
    assert queue.run() == [job_id]


def test_running_now_by_filter_ends_and_counts_each_job_once(queue, monkeypatch):
    monkeypatch.setattr(control.actions, "get_store", lambda: queue.store)
    queue.add_many(600, task="waits", after=(queue.add(),))
    queue.add_many(600, task="waits", delay=HOUR)

    def stay_within_the_queue(count):
        assert count <= 1200

    assert control.run_now(task="waits", on_batch=stay_within_the_queue) == 1200
    assert browse.count(queue.store, State.READY) == 1201


def test_a_paused_queue_starts_nothing_whatever_the_lane(queue):
    paused = [queue.add(), queue.add(is_async=True), queue.add(route=1), queue.add(gate="g", max_running=1)]
    other = queue.add(queue="default2")
    for _ in range(2):
        pauses.pause(queue.store, "default")
    assert (ids(queue.claim(9, 9, routes=(1,))), pauses.paused_queues(queue.store)) == ([other], {"default"})
    pauses.resume(queue.store, "default")
    assert sorted(ids(queue.claim(9, 9, routes=(1,)))) == sorted(paused)


def test_pruning_takes_only_finished_jobs_that_are_old_enough(queue, one_in_each_state):
    def left():
        return {state for state, job_id in one_in_each_state.items() if queue.get(job_id)}

    queue.pass_time(10 * HOUR)
    assert list(pruning.prune(queue.store, 11 * HOUR, 11 * HOUR)) == []
    assert sum(pruning.prune(queue.store, HOUR, 11 * HOUR)) == 1
    assert set(one_in_each_state) - left() == {"succeeded"}
    assert sum(pruning.prune(queue.store, HOUR, HOUR)) == 2
    assert set(one_in_each_state) - left() == {"succeeded", "failed", "cancelled"}


def test_pruning_goes_in_batches_and_leaves_nothing_but_the_totals(queue):
    queue.add_many(700)
    queue.add(after=(queue.add("x" * 5000, fold_key="k"), queue.add(fold_key="k")))
    queue.run(failed, threads=1000)
    queue.pass_time(HOUR)
    queue.store.write(
        "INSERT INTO stats VALUES (:minute, 1, '', 'failed', 0, 1, 0, 0, '')", {"minute": int(time.time() / 60) - 2000}
    )
    assert [step for step in pruning.prune(queue.store, 1, 1) if step] == [500, 202]
    assert [queue.rows(table) for table in ("jobs", "attempts", "aliases", "edges")] == [0] * 4
    assert [row.attempts for _, row in stats.totals(queue.store, ("task",))] == [701]
    assert sum(row.attempts for _, row in stats.steps_since(queue.store, 1, 60)) == 701
