"""Connections that drop, answers that are lost, and a server that restarts or crashes."""

import select
import signal
import sys
import threading
from contextlib import closing, suppress

import pytest

from django_async_background.exceptions import QueueError, SessionLost
from django_async_background.store.queries import claims
from django_async_background.worker.recovery import recover
from tests.harness import PATIENCE, wait_until
from tests.store.driver import ids, new_job, succeeded, worker_info
from tests.store.postgres.conftest import SHORT
from tests.store.postgres.relay import Relay

TAKE_A_JOB = """
import signal
from django_async_background.store.postgres import PostgresStore
from tests.store.driver import Driver
queue = Driver(PostgresStore({database!r}))
queue.claim()
print("started")
signal.pause()
"""


@pytest.fixture
def relay(postgres_database):
    with closing(Relay(postgres_database)) as made:
        yield made


def persistently(call):
    """As a worker does."""

    def attempt():
        with suppress(QueueError):
            return [call()]

    return wait_until(attempt)[0]


def holds_lock(queue):
    return persistently(lambda: queue.store.read("SELECT holds_lock(1)")) == [(True,)]


def killed_worker(project, database, queue):
    queue.add()
    worker = project.spawn(sys.executable, "-c", TAKE_A_JOB.format(database=database))
    worker.wait_for("started")
    worker.kill()
    wait_until(lambda: not holds_lock(queue))
    return worker.pid


def test_a_number_with_running_jobs_stays_taken_until_its_worker_is_marked_dead(project, postgres_database, queue):
    pid = killed_worker(project, postgres_database, queue)
    queue.store.mark_dead(1, pid + 1)
    assert queue.store.is_alive(1)
    assert queue.store.open_session(worker_info(1)) is None
    queue.store.mark_dead(1, pid)
    assert not queue.store.is_alive(1)
    assert queue.session(1)


def test_a_worker_that_is_cut_off_hears_of_it_before_others_take_it_for_dead(
    relay, postgres_database, open_queue, other_client
):
    cut_off, other = open_queue(relay.database, **SHORT), open_queue(postgres_database, **SHORT)
    job_id, lost = other.add(), threading.Event()
    [job] = cut_off.claim()
    cut_off.session().watch(lambda error: lost.set())
    relay.silent = True
    other_client.execute(
        """SELECT pg_terminate_backend(pid, 30000) FROM pg_locks JOIN pg_database ON oid = database
           WHERE locktype = 'advisory' AND datname = current_database()"""
    )
    wait_until(lambda: not other.store.is_alive(1))
    assert lost.is_set()
    relay.silent = False
    with pytest.raises(SessionLost):
        cut_off.complete_and_claim(succeeded(job))
    assert other.states(job_id) == ["running"]


def test_a_worker_whose_idle_number_was_taken_meanwhile_claims_nothing(queue, other_client):
    queue.session()
    other_client.execute("UPDATE seats SET token = token + 1")
    job_id = queue.add()
    with pytest.raises(SessionLost):
        queue.claim()
    assert queue.states(job_id) == ["ready"]


def test_a_claim_whose_answer_was_lost_gives_the_same_jobs_and_counts_once(relay, open_queue):
    queue = open_queue(relay.database)
    _, second, third = queue.add_many(3)
    outcome = succeeded(*queue.claim(1))
    relay.lose_answer_with = second.encode()
    with pytest.raises(QueueError, match="Lost the connection"):
        queue.complete_and_claim(outcome, threads=1)
    assert ids(queue.complete_and_claim(outcome, threads=1).jobs) == [second]
    assert ids(queue.claim()) == [third]
    assert queue.store.read("SELECT count FROM stats WHERE minute = 0") == [(1,)]


def test_a_call_that_gets_no_answer_raises(relay, open_queue):
    queue = open_queue(relay.database)
    queue.add()
    relay.silent = True
    with pytest.raises(QueueError, match="did not answer in time"):
        queue.store.pool.use(lambda connection: connection.run("SELECT", timeout=0.05))
    relay.silent = False
    assert queue.rows("jobs") == 1


def test_a_wake_up_that_arrives_with_an_answer_is_not_lost(queue):
    session = queue.session()
    queue.store.wake()
    assert select.select([session], [], [], PATIENCE)[0]
    queue.complete_and_claim()
    assert select.select([session], [], [], 0)[0]
    session.receive(None)
    assert not select.select([session], [], [], 0)[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["restart", "crash"])
def test_a_worker_keeps_its_session_and_its_jobs_while_the_server_restarts(own_server, own_database, open_queue, how):
    queue, other = open_queue(own_database), open_queue(own_database)
    done, held = queue.add_many(2)
    waiting = queue.add()
    [job] = queue.complete_and_claim(succeeded(*queue.claim(1)), threads=1).jobs
    own_server.stop(how)
    with pytest.raises(QueueError, match="Cannot connect"):
        queue.add()
    own_server.start()
    assert other.store.is_alive(1)
    assert other.states(done, held, waiting) == ["succeeded", "running", "ready"]
    wait_until(lambda: holds_lock(other))
    assert select.select([queue.session()], [], [], PATIENCE)[0]
    assert ids(persistently(lambda: queue.complete_and_claim(succeeded(job), threads=1)).jobs) == [waiting]
    wait_until(lambda: other.store.read("SELECT unlocked_since FROM seats") == [(None,)])


def test_a_finishing_worker_and_its_successor_both_keep_their_jobs_while_the_server_restarts(
    own_server, own_database, open_queue
):
    old, new = open_queue(own_database), open_queue(own_database)
    added = old.add_many(2)
    [old_job] = old.claim(1)
    old.session().release_number()
    wait_until(lambda: not new.store.is_alive(1))
    [later_job] = new.claim(1)
    own_server.stop(signal.SIGQUIT)
    own_server.start()
    recover(new.store)
    assert new.states(*added) == ["running"] * 2
    wait_until(lambda: new.store.read("SELECT count(*) FROM seats WHERE holds_lock(session)") == [(2,)])
    persistently(lambda: old.complete_and_claim(succeeded(old_job)))
    persistently(lambda: new.complete_and_claim(succeeded(later_job)))
    assert new.states(*added) == ["succeeded"] * 2


def test_after_a_long_outage_a_job_that_could_not_be_stopped_still_keeps_its_number(
    own_server, own_database, open_queue
):
    queue, lost = open_queue(own_database, ping=0.1, lease=0.3, grace=600), threading.Event()
    queue.add()
    queue.claim()
    queue.session().watch(lambda error: lost.set())
    own_server.stop()
    was_lost = lost.wait(PATIENCE)
    own_server.start()
    assert was_lost
    wait_until(lambda: holds_lock(queue))
    with pytest.raises(SessionLost):
        queue.complete_and_claim()
    queue.leave(1)
    wait_until(lambda: not queue.store.is_alive(1))


@pytest.mark.parametrize(("count", "options"), [(1, {}), (3, {}), (1, {"fold_key": "k"})])
def test_an_enqueue_survives_a_crash_right_after_it(own_server, own_database, open_queue, count, options):
    queue = open_queue(own_database)
    added = queue.add_many(count, **options)
    own_server.stop(signal.SIGQUIT)
    own_server.start()
    assert queue.run() == added


def test_a_worker_stops_if_a_promoted_standby_has_not_heard_of_its_claim(queue, other_client):
    queue.store.add([new_job()])
    queue.claim()
    other_client.execute("UPDATE jobs SET state = 'ready', claim = NULL")
    other_client.execute("SELECT pg_terminate_backend(claiming_backend, 30000) FROM seats")
    with pytest.raises(QueueError):
        queue.complete_and_claim()
    with pytest.raises(SessionLost, match="forgotten"):
        queue.complete_and_claim()


def test_an_idle_worker_writes_nothing(queue, other_client):
    queue.session(), queue.session(2)
    with other_client.transaction():
        tables = other_client.execute(
            "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'background'"
        )
        other_client.execute(f"LOCK TABLE {tables.fetchone()[0]} IN EXCLUSIVE MODE")  # lets others read, and no more
        assert queue.complete_and_claim(threads=8, coroutines=8).jobs == []
        queue.session().maintain()
        assert [queue.store.is_alive(number) for number in (2, 3)] == [True, False]
        assert claims.running_sessions(queue.store) == []


def test_a_connection_that_is_borrowed_while_the_token_changes_does_not_keep_the_old_lock(
    queue, postgres_database, open_queue, monkeypatch
):
    old_token = queue.store.owner_token()

    def use_two_connections(closed_first):
        queue.rows("jobs")
        close = closed_first.close
        # As another thread might, borrow a connection while the pool is closing the first of them.
        monkeypatch.setattr(closed_first, "close", lambda: (close(), queue.rows("jobs")))

    queue.store.pool.use(use_two_connections)
    queue.store.abandon_batches()
    other = open_queue(postgres_database).store
    assert other.is_owner_alive(queue.store.owner_token())
    wait_until(lambda: not other.is_owner_alive(old_token))
