"""A queue is often empty when its statistics are taken and its plans made, and full a moment later."""

import json

import pytest

from django_async_background.core.jobs import Ending, Outcome, State
from django_async_background.store.queries import actions, browse, claims, pruning, steps
from tests.harness import wait_until
from tests.store.driver import HOUR, new_job, retried, succeeded
from tests.store.health_reads import health_reads

pytestmark = pytest.mark.newest_only

EACH = 3000
# Rows of `jobs` that have been read, by any scan. A session adds its own to these when it ends.
READ = """SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'jobs')
          FROM pg_stat_user_tables WHERE relname = 'jobs'"""
FILL = f"""
    INSERT INTO jobs (id, state, task, lane, priority, enqueued, due, finished, gate, spec, payload)
    SELECT md5(random()::text), state, 'filler', 's+0000default', -1, 0, due + n, finished + n, gate, '', '[[],{{}}]'
    FROM generate_series(1, {EACH}) AS n, (VALUES
        ('ready', 0, NULL, NULL), ('held', 0, NULL, 'full'), ('scheduled', 9e9, NULL, NULL), ('blocked', 0, NULL, NULL),
        ('succeeded', 0, 9e9, NULL), ('failed', 0, 9e9, NULL)
    ) AS kinds (state, due, finished, gate)
"""


def rows_read(queue, other_client):
    queue.leave(1)
    queue.store.close()
    others = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'django%'"
    wait_until(lambda: not other_client.execute(others).rowcount)
    return wait_until(lambda: other_client.execute(READ).fetchone()[0])


def exercise_steps(queue):
    waiter, other = queue.add(priority=9), queue.add(priority=8)
    for kind in ("wait", "receive"):
        [job] = queue.claim(1)
        steps.finished_values(queue.store, job)
        steps.reason_to_stop(queue.store, job)
        steps.save(queue.store, job, steps.Step(kind, kind, 0), durable=False, forget_inner=True)
        steps.await_jobs(queue.store, job, [other])
        waits_for = json.dumps({"kind": kind, "name": "go"})
        queue.finish(Outcome(job, State.SCHEDULED, Ending.SUSPENDED, waits_for=waits_for))
        assert queue.states(waiter) == ["blocked"]
        if kind == "wait":
            queue.run(threads=1)
    steps.recipient(queue.store, waiter)
    queue.add(recipient=waiter, message="go")
    queue.settle()
    assert queue.run(threads=1) == [waiter]


def exercise(queue):
    exercise_steps(queue)
    parent = queue.add()
    queue.store.add([new_job(after=(parent,)), new_job(queue="other"), *(new_job(fold_key="k") for _ in range(2))])
    queue.add(gate="full", max_running=1)
    queue.stage(new_job(), new_job(gate="rated", rate=1, period=HOUR), new_job(after=(parent,))).commit()
    queue.stage(new_job()).roll_back()
    later = queue.add(delay=HOUR)
    queue.run(retried, threads=2)
    for _ in range(3):
        queue.run(succeeded, threads=3)
    actions.cancel(queue.store, [later])
    actions.retry(queue.store, [later])
    actions.delete(queue.store, [later])
    queue.get(parent)
    claims.running_jobs(queue.store, 1)
    claims.running_sessions(queue.store)
    for read in health_reads(queue.store, "full").values():
        read()
    for state in ("pending", "ready", "held", "succeeded"):
        wanted = browse.Filter(states=(state,))
        browse.page(queue.store, wanted, 5, browse.page(queue.store, wanted, 5).cursor)
    assert sum(pruning.prune(queue.store, 0, 0))


@pytest.mark.parametrize("statistics", ["none", "empty", "full"])
def test_no_call_reads_through_the_queue_whatever_the_statistics_say(queue, other_client, statistics):
    other_client.execute("ALTER TABLE jobs SET (autovacuum_enabled = off)")
    if statistics == "empty":
        other_client.execute("VACUUM ANALYZE jobs, edges, gates, aliases, dependents_to_resolve")
    exercise(queue)
    other_client.execute(FILL)
    if statistics == "full":
        other_client.execute("ANALYZE jobs")
    exercise(queue)
    assert 0 < rows_read(queue, other_client) < EACH


@pytest.mark.parametrize("statistics", ["none", "full"])
def test_a_claim_does_not_look_at_every_one_of_many_queues(queue, other_client, statistics):
    other_client.execute("ALTER TABLE jobs SET (autovacuum_enabled = off)")
    queue.store.add([new_job(queue=f"q{number}") for number in range(EACH)])
    if statistics == "full":
        other_client.execute("ANALYZE jobs")
    for _ in range(8):
        queue.finish(*map(succeeded, queue.claim(4, 4)))
    assert 0 < rows_read(queue, other_client) < EACH
