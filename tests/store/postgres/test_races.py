"""What SQLite's single writer rules out. `other_client` stops one side of a race in the middle of its transaction."""

import json
import select
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django_async_background.store import encoding
from django_async_background.store.queries import actions
from tests.harness import wait_until
from tests.store.driver import ids, new_job, new_jobs, succeeded


@contextmanager
def overtaken(other_client, statement, values, call):
    """Runs `statement`, and commits it only when `call` is waiting for it. Gives the future of `call`."""
    with ThreadPoolExecutor(1) as thread:
        with other_client.transaction():
            other_client.execute(statement, values)
            future = thread.submit(call)
            waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
            wait_until(lambda: other_client.execute(waiting).rowcount)
        yield future


def adding(job):
    return "SELECT lock_constraints(), add_job(%s, clock())", [json.dumps(encoding.new_job_row(job))]


CLAIMING = "SELECT claim(ARRAY['s+0000default'], 's', 1, NULL, '[]', false, 9, 1, clock())", None


def test_a_dependent_added_while_its_parent_finishes_is_released(queue, other_client):
    parent = queue.add()
    finishing = "CALL complete(%s, %s, %s)", encoding.report([succeeded(*queue.claim())])
    with overtaken(other_client, *finishing, lambda: queue.add(after=(parent,))) as child:
        assert [child.result()] == queue.run()


def test_a_parent_that_finishes_while_its_dependent_is_added_releases_it(queue, other_client):
    child = new_job(after=(queue.add(),))
    [parent] = queue.claim()
    with overtaken(other_client, *adding(child), lambda: queue.finish(succeeded(parent))) as finishing:
        finishing.result()
    assert queue.run() == [child.id]


def test_twins_added_at_once_become_one_job(queue, other_client):
    first, second = new_job(fold_key="k"), new_job(fold_key="k")
    with overtaken(other_client, *adding(first), lambda: queue.store.add([second])) as folds:
        assert folds.result() == {second.id: first.id}


def test_a_job_is_not_folded_into_a_twin_that_is_being_claimed(queue, other_client):
    queue.add(fold_key="k")
    with overtaken(other_client, *CLAIMING, lambda: queue.add(fold_key="k")) as second:
        assert [second.result()] == queue.run()


def test_a_worker_that_skips_a_twin_during_a_fold_is_woken(queue):
    twin, session = queue.add(fold_key="k"), queue.session()
    queue.add(fold_key="k", route=9)
    assert select.select([session], [], [], 30)[0]
    assert queue.run() == [twin]


def test_cancelling_a_job_that_is_being_claimed_marks_it_for_its_worker(queue, other_client):
    job_id = queue.add()
    with overtaken(other_client, *CLAIMING, lambda: actions.cancel(queue.store, [job_id])) as cancelled:
        assert cancelled.result() == 1
    assert (queue.get(job_id).state, queue.get(job_id).cancelling) == ("running", True)


def test_plain_jobs_do_not_wait_for_the_lock_of_the_others(queue, other_client):
    queue.session()
    with other_client.transaction():
        other_client.execute("SELECT lock_constraints()")
        assert [queue.add()] == queue.run()


def test_batches_that_share_ids_in_opposite_orders_are_both_stored(queue, other_client):
    first, second = new_jobs(2)
    insert = "CALL add_plain_jobs(%s, '{}', false)"
    other_client.execute("SET deadlock_timeout = '1min'")  # so that the server undoes the store's side
    with ThreadPoolExecutor(1) as thread:
        with other_client.transaction():
            other_client.execute(insert, [json.dumps([second])])
            adding = thread.submit(queue.store.add, [first, second])
            wait_until(lambda: other_client.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            other_client.execute(insert, [json.dumps([first])])
        adding.result()
    assert sorted(queue.run()) == sorted([first.id, second.id])


def test_a_crowd_of_workers_and_producers_keeps_every_rule(queue, other_client):
    counting, running, finished, problems = threading.Lock(), Counter(), Counter(), []
    parents, expected = {}, set()

    def produce(_):
        for round in range(25):
            plain = new_jobs(4, queue=f"q{round % 3}")
            child = new_job(after=tuple(ids(plain)), task="gated", gate="g", max_running=2)
            twin = new_job(fold_key="k")
            parents[child.id] = ids(plain)
            queue.store.add(plain)
            folds = queue.store.add([child, twin])
            expected.update([*ids(plain), child.id, folds.get(twin.id, twin.id)])

    def work(number):
        jobs = []
        while jobs or not all(each.done() for each in producers) or len(finished) < len(expected):
            with counting:
                running.subtract(job.task for job in jobs)
                finished.update(ids(jobs))
            jobs = queue.complete_and_claim(*map(succeeded, jobs), threads=3, worker=number).jobs
            with counting:
                running.update(job.task for job in jobs)
                problems.extend(["past the limit"] * (running["gated"] > 2))
                problems.extend(job.id for job in jobs if not all(map(finished.get, parents.get(job.id, ()))))
            if not jobs and select.select([queue.session(number)], [], [], 0.02)[0]:
                queue.session(number).receive(None)

    with ThreadPoolExecutor(7) as threads:
        producers = [threads.submit(produce, number) for number in range(3)]
        for each in [*producers, *[threads.submit(work, number) for number in range(1, 5)]]:
            each.result()
    assert not problems
    assert finished == dict.fromkeys(expected, 1)
    assert other_client.execute("SELECT sum(count) FROM stats WHERE minute = 0").fetchone() == (len(expected),)


def test_among_many_queues_a_claim_passes_the_locked_jobs_and_takes_the_next_best(queue, other_client):
    urgent = [queue.add(queue=f"q{number}", priority=9) for number in range(50)]
    queue.add(priority=-9)
    queue.session(1)
    with other_client.transaction():
        other_client.execute("SELECT FROM jobs WHERE id = ANY (%s) FOR UPDATE", [urgent[:10]])
        assert ids(queue.claim(2)) == urgent[10:12]


def test_limits_hold_among_many_queues(queue):
    for number in range(50):
        queue.add(queue=f"q{number}", gate="g", max_running=3)
    assert len(queue.claim(8) + queue.claim(8)) == 3
