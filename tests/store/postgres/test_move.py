from contextlib import closing

import pytest

from django_async_background import control
from django_async_background.exceptions import QueueError
from django_async_background.store.base import Tick
from django_async_background.store.queries import pauses, schedules, stats, transfer
from django_async_background.store.sqlite import SqliteStore
from tests.store.driver import HOUR, Driver, failed, ids, new_job, retried
from tests.store.postgres.conftest import use_database

DEBOUNCED = {"fold_key": "k", "delay": HOUR, "longest_delay": HOUR}


@pytest.fixture
def file_queue(tmp_path):
    with closing(SqliteStore(tmp_path / "queue" / "jobs.sqlite3")) as store:
        yield Driver(store)


@pytest.fixture(params=["to the database", "to the file"])
def queues(request, queue, file_queue):
    return (file_queue, queue) if request.param == "to the database" else (queue, file_queue)


def fill(queue):
    """A job of every kind, by name."""
    jobs = {"succeeded": queue.add("é" * 3000)}
    queue.run()
    jobs["failed"] = queue.add()
    queue.run(retried)
    queue.run(failed)
    jobs["running"] = queue.add(gate="g", max_running=1)
    queue.claim()
    jobs["held"] = queue.add(gate="g", max_running=1)
    jobs["parent"] = queue.add()
    jobs["child"] = queue.add(after=(jobs["parent"],))
    jobs["debounced"], jobs["folded"] = queue.add(1, **DEBOUNCED), queue.add(2, **DEBOUNCED)
    jobs["paused"] = queue.add(queue="mail")
    pauses.pause(queue.store, "mail")
    schedules.define(queue.store, "nightly", "{}")
    queue.store.fire([Tick("nightly", 1, 100.0, tick := new_job())])
    queue.leave(1)
    return {**jobs, "tick": tick.id}


def contents(queue, jobs):
    store = queue.store
    totals = sorted(stats.totals(store, ("worker", "task")))
    return [*map(queue.get, jobs.values())], schedules.states(store), pauses.paused_queues(store), totals


def test_everything_arrives_and_goes_on_working(queues):
    source, target = queues
    jobs, resident = fill(source), target.add()
    before = contents(source, jobs)
    moved = transfer.move(source.store, target.store)
    assert (sum(moved.jobs.values()), moved.attempts, moved.schedules) == (9, 2, 1)
    assert contents(target, jobs) == before
    assert contents(source, jobs) == ([None] * 10, {}, set(), [])

    assert target.get(target.add(3, **DEBOUNCED)).payload == "[[3], {}]"
    assert sorted(target.run()) == sorted([jobs["parent"], jobs["tick"], resident])
    newcomer = target.add()
    assert target.run() == [jobs["child"], newcomer]
    assert not schedules.states(target.store)["nightly"].busy
    target.leave(1)


def test_it_refuses_while_either_side_has_a_live_worker(queues):
    source, target = queues
    job_id = source.add()
    for side in queues:
        side.session(3)
        with pytest.raises(QueueError, match=r"has live workers \(3\)"):
            transfer.move(source.store, target.store)
        side.leave(3)
    assert (source.states(job_id), target.states(job_id)) == (["ready"], [None])


def test_an_interruption_while_copying_changes_nothing(queues):
    source, target = queues
    added = source.add_many(1200)

    def interrupt(count):
        if count > 500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transfer.move(source.store, target.store, interrupt)
    assert (source.rows("jobs"), target.rows("jobs")) == (1200, 0)
    transfer.move(source.store, target.store)
    assert ids(target.claim(2000)) == added
    target.leave(1)


def test_an_interruption_between_the_two_commits_is_made_good_by_moving_again(queues):
    source, target = queues
    jobs = fill(source)
    before = contents(source, jobs)
    source.store.exclusive_transaction(
        lambda giving: target.store.exclusive_transaction(lambda taking: transfer.copy(giving, taking, print))
    )
    late = source.add()
    moved = transfer.move(source.store, target.store)
    assert (moved.already_there, sum(moved.jobs.values())) == (9, 1)
    assert contents(target, jobs) == before
    assert (target.states(late), source.rows("jobs")) == (["ready"], 0)


def test_a_copy_whose_counts_are_wrong_is_undone(queue, file_queue, other_client):
    file_queue.add_many(3)
    other_client.execute("CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    other_client.execute(
        "CREATE TRIGGER swallow BEFORE INSERT ON jobs FOR EACH ROW WHEN (new.seq = 2) EXECUTE FUNCTION swallow()"
    )
    with pytest.raises(QueueError, match="Nothing was changed"):
        transfer.move(file_queue.store, queue.store)
    assert (file_queue.rows("jobs"), queue.rows("jobs")) == (3, 0)


def test_a_backup_is_a_private_queue_file(queue, tmp_path):
    jobs, path = fill(queue), tmp_path / "backup.sqlite3"
    queue.session()
    queue.store.backup(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600
    with closing(SqliteStore(path)) as copy:
        assert contents(Driver(copy), jobs) == contents(queue, jobs)


def test_the_command_moves_either_way(project, postgres_database, queue, file_queue):
    job_id = file_queue.add()
    use_database(project, postgres_database)
    there = project.manage("background", "move", "--from", project.path)
    assert f"Moved 1 job and 0 schedules from {project.path} to postgresql://" in there.output
    assert queue.states(job_id) == ["ready"]
    back = project.manage_json("background", "move", "--from", "queue", "--to", project.path)
    assert back["jobs"]["ready"] == 1
    assert file_queue.states(job_id) == ["ready"]


def test_a_mistake_in_naming_a_queue_moves_nothing(project):
    with pytest.raises(ValueError, match=r"not an alias in DATABASES\. Did you mean 'other'"):
        control.move(target="othre")
    with pytest.raises(QueueError, match="There is no queue at"):
        control.move(source=project.folder / "missing.sqlite3")
    with pytest.raises(ValueError, match="the same queue"):
        control.move(target=project.path)
