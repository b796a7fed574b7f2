"""`expires`, on both stores."""

import random
import time

import pytest

from django_async_background.core import outcomes
from django_async_background.store.queries import actions, endings, expiry
from tests.store.driver import HOUR, ids, retried


def expire(queue):
    return sum(iter(lambda: expiry.expire_some(queue.store), 0))


def test_an_expired_job_never_starts_even_before_it_is_swept(queue):
    expired = queue.add_many(3, priority=9, expires_after=HOUR)
    live = queue.add(expires_after=3 * HOUR)
    queue.pass_time(2 * HOUR)
    assert queue.run(threads=1) == [live]
    assert expire(queue) == 3
    assert {(job.state, job.exception.rpartition(".")[2]) for job in map(queue.get, expired)} == {
        ("cancelled", "JobExpired")
    }
    assert sorted(job.id for job in endings.unannounced(queue.store)) == sorted(expired)


def test_a_length_of_time_counts_from_when_the_job_is_first_due(queue):
    parent = queue.add(delay=5 * HOUR, expires_after=HOUR)
    child = queue.add(after=(parent,), expires_after=HOUR)
    late = queue.add(after=(parent,), expires_after=HOUR, priority=-1)
    queue.pass_time(5.5 * HOUR)
    assert (expire(queue), queue.run()) == (0, [parent])
    queue.pass_time(0.9 * HOUR)
    assert queue.run(threads=1) == [child]
    queue.pass_time(0.2 * HOUR)
    assert (queue.run(), expire(queue), queue.states(late)) == ([], 1, ["cancelled"])


def test_a_time_ends_a_job_in_any_waiting_state_and_fails_its_dependents(queue):
    soon = {"expires_at": time.time() + HOUR}
    queue.add(gate="one", max_running=1)
    queue.claim()
    waiting = [queue.add(delay=9 * HOUR, **soon), queue.add(gate="one", max_running=1, **soon)]
    waiting.append(queue.add(after=(queue.add(delay=9 * HOUR),), **soon))
    dependent = queue.add(after=(waiting[0],))
    queue.pass_time(2 * HOUR)
    assert expire(queue) == 3
    queue.settle()
    assert queue.states(*waiting, dependent) == ["cancelled"] * 3 + ["failed"]


def test_only_the_first_start_can_be_too_late(queue):
    job = queue.add(expires_after=HOUR)
    [claimed] = queue.claim()
    queue.pass_time(2 * HOUR)
    assert expire(queue) == 0
    queue.finish(retried(claimed, HOUR))
    queue.pass_time(2 * HOUR)
    assert (expire(queue), queue.run()) == (0, [job])


def test_an_expired_job_can_be_retried(queue):
    job = queue.add(expires_after=HOUR)
    queue.pass_time(2 * HOUR)
    expire(queue)
    actions.retry(queue.store, [job])
    assert queue.run() == [job]


def test_an_expired_job_gives_up_its_place_at_a_limit(queue):
    queue.add_many(3, gate="one", max_running=1, expires_after=HOUR)
    live = queue.add(gate="one", max_running=1)
    queue.settle()
    queue.pass_time(2 * HOUR)
    expire(queue)
    assert queue.run() == [live]


def test_a_folded_job_lasts_as_long_as_either_twin(queue):
    renewed = queue.add(fold_key="a", expires_after=HOUR)
    endless = queue.add(fold_key="b", expires_after=HOUR)
    queue.add(fold_key="b")
    queue.pass_time(2 * HOUR)
    queue.add(fold_key="a", expires_after=HOUR)
    assert sorted(queue.run()) == sorted([renewed, endless])


@pytest.mark.parametrize("limit", [{}, {"gate": "few", "max_running": 3}])
def test_claims_that_skip_a_backlog_find_every_live_job_in_order(queue, limit):
    chance, live = random.Random(1), []
    for priority in (5, 0, -100, 5, 100):
        queue.add_many(600, priority=priority, expires_after=HOUR, **limit)
        for _ in range(4):
            options = {"priority": chance.choice([100, 7, 5, 0, -1, -100]), "queue": chance.choice(["default", "b"])}
            live.append((-options["priority"], len(live), queue.add(expires_after=9 * HOUR, **options, **limit)))
    queue.pass_time(2 * HOUR)
    expiry.mark_live_ranges(queue.store, HOUR)
    assert queue.rows("live_ranges")
    live.append((-100, len(live), queue.add(priority=100, **limit)))
    ran = [job for _ in live for job in queue.run(threads=1)]
    assert ran == [job_id for *_, job_id in sorted(live)]


@pytest.mark.parametrize("limit", [{}, {"gate": "few", "max_running": 3}])
def test_a_job_that_returns_into_a_skipped_backlog_runs_once_the_ranges_lapse(queue, limit):
    job = queue.add(**limit)
    [claimed] = queue.claim()
    queue.add_many(600, expires_after=HOUR, **limit)
    queue.pass_time(2 * HOUR)
    expiry.mark_live_ranges(queue.store, HOUR)
    queue.finish(outcomes.unstarted(claimed))
    expire(queue)
    assert queue.run() == []
    queue.pass_time(2 * HOUR)
    assert queue.run() == [job]


def test_an_ending_is_not_taken_again_by_a_worker_that_has_read_more_of_them(queue):
    first, second = queue.add_many(2)
    actions.cancel(queue.store, [first])
    read_early = endings.unannounced(queue.store)
    actions.cancel(queue.store, [second])
    read_late = endings.unannounced(queue.store)
    assert (endings.take(queue.store, read_early), endings.take(queue.store, read_late)) == (True, False)
    assert ids(endings.unannounced(queue.store)) == [second]
