from importlib.util import find_spec

import pytest

from django_async_background import control, enqueue_many, wait
from tests.harness import PATIENCE, wait_until
from tests.postgres_server import backends, shared_server
from tests.services import require
from tests.worker import connection_jobs as jobs
from tests.worker.test_databases import values_of

SET_TENANT = """
    CREATE FUNCTION set_tenant(name text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.t', name, false) $$
"""
TEMP_TABLE = ("CREATE TEMP TABLE t AS SELECT 'kept' AS v", "SELECT v FROM t", "DROP TABLE t")
SQLITE_STATE = [TEMP_TABLE, ("PRAGMA case_sensitive_like = ON", "SELECT 'kept' WHERE 'a' NOT LIKE 'A'", "SELECT 1")]
POSTGRES_STATE = [
    TEMP_TABLE,
    ("/* tag */ SET app.t = 'kept'", "SHOW app.t", SET_TENANT),
    ("SELECT set_config('app.t', 'kept', false)", "SHOW app.t", "SELECT 1"),
    ("SELECT set_tenant('kept')", "SHOW app.t", "SELECT 1"),
    ("SELECT pg_advisory_lock(1)", "SELECT 'kept' WHERE pg_advisory_unlock(1)", "SELECT 1"),
    ("LISTEN kept", "SELECT pg_listening_channels()", "SELECT 1"),
    ("BEGIN; SET LOCAL app.t = 'kept'", "SHOW app.t", "COMMIT"),
]


def start(project, database=None, **worker):
    if database:
        project.databases["default"] = database
    project.configure(WORKERS={1: worker}, POLL=0.2, GRACE=0.1)
    project.create_table()
    return project.start()


@pytest.mark.parametrize("options", [None, {}, {"pool": {"min_size": 1, "max_size": 1}}], ids=str)
def test_async_jobs_share_a_connection_and_each_keeps_its_own_state(project, postgres_database, options):
    database = None if options is None else postgres_database | {"OPTIONS": options}
    start(project, database, connections=2 if options else 1)
    assert values_of(enqueue_many(jobs.query_and_meet, [(n, 10) for n in range(10)])) == [[n, n] for n in range(10)]

    rows = POSTGRES_STATE if database else SQLITE_STATE
    rival = jobs.keep_querying.enqueue()
    assert values_of([jobs.use_state.enqueue(rows), rival]) == [["kept"] * len(rows) + [3], None]


LONG_IDLE_TIME = """
from django_async_background.compat import connection_sources, idle_connections
idle_connections.IDLE_TIME = connection_sources.SPARE_MAX_AGE = 1000
"""


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_jobs_of_every_kind_reuse_one_connection_and_survive_its_loss(project, postgres_database, driver):
    require(find_spec(driver), f"{driver} is not installed.")
    if driver == "psycopg2":
        project.hide_modules("psycopg")
    project.add_app("patient", LONG_IDLE_TIME)
    start(project, postgres_database)
    in_child = jobs.backend.using(process=True)
    for tasks in ([jobs.backend, jobs.abackend] * 3, [in_child] * 3, [jobs.backend] * 2):
        [pid] = {values_of([each.enqueue()])[0] for each in tasks}
        wait_until(lambda pid=pid: backends(postgres_database) == [pid])
    for each in (jobs.backend, jobs.abackend, in_child):
        [pid] = values_of([each.enqueue()])
        with shared_server().connect() as connection:
            connection.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
        assert values_of([each.enqueue()]) != [pid]


def test_an_idle_worker_and_its_children_close_their_connections(project, postgres_database):
    start(project, postgres_database)
    tasks = [jobs.backend, jobs.abackend, jobs.backend.using(process=True)] * 3
    assert all(values_of([each.enqueue() for each in tasks]))
    wait_until(lambda: not backends(postgres_database))


def test_an_async_job_has_its_thread_to_itself_and_spare_threads_end(project):
    project.prepend_to_manage("import django_async_background.worker.runners.orm_threads as o; o._IDLE_THREADS = 1")
    start(project, connections=1)
    assert values_of(enqueue_many(jobs.keep_in_thread_local, [(n, 10) for n in range(10)])) == list(range(10))
    wait_until(lambda: values_of([jobs.count_orm_threads.enqueue()]) == [1])


def test_an_exhausted_pool_is_reported_and_waiting_for_it_is_not_timed(any_project):
    def is_reported():
        return "pool_exhausted" in [finding.kind for finding in control.diagnose()]

    running = start(any_project, connections=1)
    jobs.hold_transaction.enqueue()
    values_of([jobs.attend.enqueue("holding")])
    waiting = jobs.count_in_time.enqueue()
    wait_until(is_reported)
    assert values_of([jobs.attend.enqueue("release"), waiting]) == [None, 0]
    wait_until(lambda: not is_reported())
    assert "replaced" not in running.output


def test_a_timeout_in_a_slow_query_fails_only_that_job(project, postgres_database):
    running = start(project, postgres_database)
    ended = wait(jobs.slow_query.enqueue(), PATIENCE)
    assert ended.errors[-1].exception_class_path.endswith("TaskTimeout")
    assert values_of([jobs.count.enqueue()]) == [1]
    assert "replaced" not in running.output


def test_an_unfinished_iterator_is_not_closed_inside_a_later_jobs_transaction(project, postgres_database):
    start(project, postgres_database | {"CONN_MAX_AGE": None}, threads=1)
    first, second = values_of([jobs.leave_iterator.enqueue(), jobs.drop_iterator.enqueue()])
    assert first == second


def test_djangos_default_pool_has_room_for_every_thread(project, postgres_database):
    start(project, postgres_database | {"OPTIONS": {"pool": True}})
    assert values_of(enqueue_many(jobs.query_on_every_thread, [()] * 8)) == [None] * 8


def test_a_job_does_not_get_the_session_that_other_code_has_left_in_the_pool(project, postgres_database):
    start(project, postgres_database | {"OPTIONS": {"pool": {"min_size": 1, "max_size": 1}}}, threads=1)
    assert values_of(enqueue_many(jobs.set_path_on_another_thread, [()] * 2)) == [['"$user", public']] * 2


def test_a_job_that_keeps_playwright_running_does_not_fail_later_jobs(project):
    start(project, threads=1)
    for process in (False, True):
        tasks = [jobs.use_playwright, jobs.count] * 2
        assert values_of([each.using(process=process).enqueue() for each in tasks]) == ["used", 0] * 2


def test_an_in_memory_database_and_cache_clients_outlast_a_job(project):
    start(project, {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}, threads=1)
    assert values_of(enqueue_many(jobs.add_row, [()] * 3)) == [1, 2, 3]
    assert len(set(values_of(enqueue_many(jobs.cache_client, [()] * 3)))) == 1
    at_once = set(values_of(enqueue_many(jobs.acache_client, [(2,)] * 2)))
    assert len(at_once) == 2
    assert values_of([jobs.acache_client.enqueue(1)])[0] in at_once


def test_an_asyncio_task_can_query_while_the_job_that_started_it_ends(project):
    start(project, coroutines=1)
    assert values_of([jobs.leave_querying_task.enqueue(), jobs.await_querying_task.enqueue()]) == [None, [0] * 10]
