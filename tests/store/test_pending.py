"""Pending jobs, and enqueues that take several writes, on both stores."""

import time

import pytest

from django_async_background.exceptions import QueueError
from django_async_background.store import staging
from django_async_background.store.base import BatchState
from django_async_background.store.queries import actions, browse, deletion, pending, pruning
from django_async_background.worker.settlement import Settlement
from tests.harness import wait_until
from tests.store.driver import HOUR, ids, new_job, new_jobs


@pytest.fixture
def short_writes(monkeypatch):
    monkeypatch.setattr(staging, "MAX_WEIGHT", 30)


def settle_as_a_worker(queue):
    """Once the store has noticed that the owner has gone."""
    wait_until(lambda: len(pending.ownerless_batches(queue.store)) == queue.rows("pending_batches"))
    Settlement(queue.store, 1).settle()


def fail_as_unknown(queue):
    queue.store.abandon_batches()
    queue.pass_time(HOUR)
    settle_as_a_worker(queue)


def test_a_pending_job_does_not_run_fold_take_folds_or_touch_its_gate(queue):
    before = queue.add(fold_key="before")
    jobs = [new_job(), new_job(fold_key="before"), new_job(fold_key="after"), new_job(gate="g", max_running=1)]
    batch = queue.stage(*jobs)
    after = queue.add(fold_key="after")
    assert (queue.states(*batch.ids), queue.rows("gates"), queue.rows("aliases")) == (["pending"] * 4, 0, 0)
    assert ids(browse.page(queue.store, browse.Filter(states=("pending",)), 10).jobs) == batch.ids
    assert batch.commit() == {jobs[1].id: before, jobs[2].id: after}
    assert set(queue.run()) == {before, after, jobs[0].id, jobs[3].id}
    assert queue.rows("pending_batches") == 0


@pytest.mark.parametrize("constraints", [{}, {"delay": 0}, {"fold_key": "k"}])
def test_large_arguments_survive_staging(queue, constraints):
    job = new_job("é" * 5000, **constraints)
    queue.stage(job).commit()
    assert [claimed.payload for claimed in queue.claim()] == [job.payload]


@pytest.mark.parametrize("constraints", [{}, {"delay": 0}, {"fold_key": "k"}])
@pytest.mark.parametrize("commits", [True, False])
def test_a_dependent_of_a_pending_job_follows_it(queue, constraints, commits):
    twin = queue.add(fold_key="k", queue="default", delay=HOUR)
    batch = queue.stage(parent := new_job(**constraints))
    child = queue.add(after=(parent.id,))
    assert queue.run() == []
    if commits:
        folds = batch.commit()
        assert (queue.run(), queue.run()) == ([twin if folds else parent.id], [child])
    else:
        batch.roll_back()
        queue.settle()
        assert queue.states(parent.id, child) == [None, "failed"]


def test_the_time_in_a_transaction_does_not_count_as_time_in_the_queue(queue):
    batch = queue.stage(job := new_job(at=time.time() - HOUR))
    earlier = queue.add()
    batch.commit()
    assert queue.run() == [earlier, job.id]


def test_a_worker_leaves_the_batch_of_a_live_process_alone_however_old(queue):
    batch = queue.stage(new_job())
    queue.pass_time(HOUR)
    Settlement(queue.store, 1).settle()
    assert queue.states(*batch.ids) == ["pending"]


def test_giving_up_one_batch_leaves_the_other_batches_of_the_process_alone(queue):
    given_up, kept = (staging.StagedBatch(queue.store, new_jobs(n), BatchState.COMMITTED, 1) for n in (1, 2))
    given_up.abandon()
    wait_until(lambda: pending.ownerless_batches(queue.store))
    Settlement(queue.store, 1).settle()
    assert (len(queue.run()), queue.rows("pending_batches")) == (1, 1)
    kept.roll_back()


def test_a_commit_that_was_recorded_is_released_by_a_worker(queue, short_writes):
    batch = queue.stage(*new_jobs(100), new_job(fold_key="k"), new_job(fold_key="k"))
    batch.mark_committed()
    assert queue.run() == []
    batch.abandon()
    settle_as_a_worker(queue)
    assert queue.run(threads=200) == batch.ids[:-1]


def test_an_unknown_commit_fails_after_a_wait_and_keeps_its_constraints_for_a_retry(queue):
    parent = new_job(gate="g", max_running=1)
    batch = queue.stage(parent, new_job(gate="g", max_running=1), new_job(after=(parent.id,)))
    batch.abandon()
    settle_as_a_worker(queue)
    assert queue.states(*batch.ids) == ["pending"] * 3
    fail_as_unknown(queue)
    assert {(job.state, job.exception) for job in map(queue.get, batch.ids)} == {("failed", pending.COMMIT_UNKNOWN)}
    assert (actions.retry(queue.store, batch.ids), queue.run()) == (0, [])

    for job_id in reversed(batch.ids):  # as a pass over the failed jobs finds them
        assert actions.retry_even_unknown(queue.store, [job_id]) == 1
    assert [queue.run(), queue.run(), queue.run()] == [[batch.ids[1]], [parent.id], [batch.ids[2]]]
    assert queue.rows("pending_batches") == 0


@pytest.mark.parametrize("commits", [True, False])
def test_a_slow_owner_that_was_taken_for_dead_still_decides(queue, commits):
    batch = queue.stage(new_job(), new_job(delay=0))
    fail_as_unknown(queue)
    assert queue.states(*batch.ids) == ["failed"] * 2
    if commits:
        batch.commit()
    else:
        batch.roll_back()
    assert (sorted(queue.run()), queue.rows("jobs")) == ((sorted(batch.ids), 2) if commits else ([], 0))


def test_a_large_enqueue_takes_short_writes_and_ends_as_a_single_write_would(queue, short_writes, monkeypatch):
    first = new_jobs(70)
    jobs = [*first, *(new_job(n, fold_key=str(n % 5)) for n in range(20)), new_job(after=tuple(ids(first)))]
    stage, staged = queue.store.stage, []

    def watch(batch, part, **options):
        assert queue.claim() == []
        staged.append(len(part))
        stage(batch, part, **options)

    monkeypatch.setattr(queue.store, "stage", watch)
    assert staging.add_all(queue.store, jobs) == {jobs[70 + n].id: jobs[70 + n % 5].id for n in range(5, 20)}
    assert (max(staged), sum(staged)) == (30, len(jobs))
    assert (queue.run(), queue.run()) == (ids(jobs[:75]), [jobs[-1].id])


@pytest.mark.parametrize(
    ("step", "nth", "expected"), [("stage", 1, 0), ("stage", 4, 0), ("release", 1, 100), ("release", 3, 100)]
)
def test_a_large_enqueue_is_all_or_none_wherever_it_fails(queue, short_writes, monkeypatch, step, nth, expected):
    original, calls = getattr(queue.store, step), []

    def fail_once(*args, **options):
        calls.append(args)
        if len(calls) == nth:
            raise QueueError("no room")
        return original(*args, **options)

    monkeypatch.setattr(queue.store, step, fail_once)
    if expected:
        staging.add_all(queue.store, new_jobs(100))
    else:
        with pytest.raises(QueueError):
            staging.add_all(queue.store, new_jobs(100))
    settle_as_a_worker(queue)
    assert (len(queue.run(threads=200)), queue.rows("jobs"), queue.rows("pending_batches")) == (expected, expected, 0)


def test_an_enqueue_whose_first_jobs_a_worker_has_discarded_cannot_go_on(queue, short_writes, monkeypatch):
    stage = queue.store.stage

    def discard_after(batch, part, **options):
        stage(batch, part, **options)
        assert batch.state is BatchState.STAGING
        queue.store.abandon_batches()
        settle_as_a_worker(queue)

    monkeypatch.setattr(queue.store, "stage", discard_after)
    with pytest.raises(QueueError, match="has discarded these jobs"):
        staging.add_all(queue.store, new_jobs(100))
    assert queue.rows("jobs") == 0


def test_jobs_with_much_attached_are_deleted_a_few_at_a_time(queue, monkeypatch):
    monkeypatch.setattr(deletion, "_MAX_ROWS", 20)
    queue.add_many(75, fold_key="k")
    queue.store.add([new_job("x" * 15_000) for _ in range(3)])
    queue.run()
    assert max(pruning.prune(queue.store, -HOUR, -HOUR)) == 1
    assert (queue.rows("jobs"), queue.rows("aliases")) == (0, 0)
