"""What one job's connection is like for the next job. The jobs run in this process."""

import os
import shutil
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest
from django.db import IntegrityError, OperationalError, connections, transaction
from django.db.backends.signals import connection_created
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from django_async_background.compat import connection_sources, postgres_reset, session_state, sqlite_turns
from django_async_background.compat import idle_connections as idle
from django_async_background.compat.job_connections import visible_job
from django_async_background.worker.runners.django_state import DjangoState
from django_async_background.worker.runners.environment import JobEnvironment
from tests.harness import PATIENCE, wait_until
from tests.postgres_server import backends, pgbouncer, shared_server

POOL = {"OPTIONS": {"pool": {"min_size": 1, "max_size": 1}}}
KINDS = pytest.mark.parametrize("kind", [{}, {"CONN_MAX_AGE": None}, POOL], ids=["default", "persistent", "pool"])
SESSION = """
    SELECT current_user, current_setting('TimeZone'), current_setting('search_path'), to_regclass('scratch'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
        (SELECT count(*) FROM pg_cursors), (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_listening_channels()), 1
"""


@pytest.fixture
def use(django_db_blocker, monkeypatch):
    """Adds an alias. Its connections stay open for as long as a slow machine may need."""
    monkeypatch.setattr(idle, "IDLE_TIME", 1000)
    monkeypatch.setattr(connection_sources, "SPARE_MAX_AGE", 1000)
    monkeypatch.setattr(postgres_reset, "_ANSWER_TIME", PATIENCE)
    monkeypatch.setattr(postgres_reset, "_poolers", set())
    added = set()

    def add(entry, alias="jobs"):
        added.add(alias)
        connections.settings[alias] = connections.configure_settings({"default": dict(entry)})["default"]

    with django_db_blocker.unblock():
        yield add
    idle.idle_connections.close()
    for alias in added:
        getattr(connections.create_connection(alias), "close_pool", list)()
        del connections.settings[alias]


@pytest.fixture
def sqlite_database(tmp_path):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "db.sqlite3"}


def job(function, *args):
    """Runs the function as a job, on a new thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: JobEnvironment(DjangoState.current()).run(lambda _: function(*args), 0)).result()


def sql(statement, alias="jobs"):
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone() if cursor.description else None


def raw(alias="jobs"):
    connections[alias].ensure_connection()
    return connections[alias].connection


@KINDS
def test_the_next_job_gets_the_same_connection_with_a_new_session(use, postgres_database, kind):
    def look():
        connection = raw()
        driver = [connection.prepare_threshold, connection.read_only, hasattr(connection, "tenant")]
        return connection, sql(SESSION), driver, list(connection.notifies(timeout=0)), list(notices)

    def change():
        sql(
            "SET ROLE pg_read_all_data; CREATE TEMP TABLE scratch (); SELECT pg_advisory_lock(1); PREPARE p AS SELECT 1"
        )
        sql("SET search_path = x; SET TIME ZONE 'Asia/Tokyo'; DECLARE c CURSOR WITH HOLD FOR SELECT 1; LISTEN n")
        sql("NOTIFY n")
        connection = raw()
        connection.prepare_threshold, connection.read_only, connection.tenant = 0, True, "acme"
        connection.execute("SELECT 1")
        connection.adapters.register_loader("int4", TextLoader)
        connection.add_notice_handler(notices.append)
        connection.row_factory = dict_row
        transaction.atomic("jobs").__enter__()
        sql("SELECT 1")

    notices = []
    # Django cannot set a role for its pool.
    use(postgres_database | {"TIME_ZONE": "America/Lima", "OPTIONS": {"assume_role": "pg_monitor"}} | kind)
    new = job(look)
    assert new[1][:2] == ("test" if kind is POOL else "pg_monitor", "America/Lima")
    job(change)
    job(sql, "DO $$ BEGIN RAISE NOTICE 'hello'; END $$")
    assert job(look) == new


def test_a_busy_workers_job_adds_one_statement_and_gets_connection_created(
    use, postgres_database, monkeypatch, tmp_path
):
    monkeypatch.setattr(postgres_reset, "_RECENT", PATIENCE)
    use(postgres_database | {"TIME_ZONE": "America/Lima"})
    connection, created = job(raw), []
    with (tmp_path / "trace").open("w") as trace:
        connection.pgconn.trace(trace.fileno())
        connection_created.connect(receiver := lambda **_: created.append(1))
        for _ in range(5):
            job(sql, "SELECT 1")
        connection_created.disconnect(receiver)
        connection.pgconn.untrace()
    assert ((tmp_path / "trace").read_text().count("\tQuery\t"), len(created)) == (10, 5)


@pytest.mark.parametrize(
    ("statement", "is_kept"),
    [
        ("SET app.user_id = 7", False),
        ('BEGIN; set local "app.user_id" = 7; COMMIT', False),
        ("SELECT set_config('app.user_id', '7', true)", False),
        ("SELECT setseed(0.5)", False),
        ("SELECT set_config('search_path', 'x', false)", True),
        ("SET statement_timeout = '1.5min'", True),
    ],
)
def test_a_connection_is_closed_if_a_reset_would_leave_a_trace(use, postgres_database, statement, is_kept):
    use(postgres_database)
    first = job(raw)
    job(sql, statement)
    assert job(sql, "SELECT current_setting('app.user_id', true)") == (None,)
    assert (job(raw) is first) is is_kept


@KINDS
@pytest.mark.parametrize("recent", [0, PATIENCE])
def test_a_connection_that_the_server_has_dropped_costs_no_job(use, postgres_database, monkeypatch, kind, recent):
    monkeypatch.setattr(postgres_reset, "_RECENT", recent)
    use(postgres_database | kind)
    first = job(sql, "SELECT pg_backend_pid()")
    with shared_server().connect() as other:
        other.execute("SELECT pg_terminate_backend(%s, 60000)", first)
    assert job(sql, "SELECT pg_backend_pid()") != first


def test_a_connection_whose_server_has_gone_silent_costs_no_job(use, postgres_database, monkeypatch):
    use(postgres_database)
    first = job(raw)
    monkeypatch.setattr(postgres_reset, "_ANSWER_TIME", 0.05)
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        os.dup2(near.fileno(), first.fileno())
        assert job(sql, "SELECT 1") == (1,)
    assert first.closed


def test_a_job_that_ends_in_the_middle_of_a_statement_passes_nothing_on(use, postgres_database):
    use(postgres_database)
    job(lambda: raw().pgconn.send_query(b"SELECT 'unread'"))
    assert job(sql, "SELECT 1") == (1,)


def test_connections_close_when_idle_or_old_or_when_the_job_says_so(use, postgres_database, monkeypatch):
    use(postgres_database)
    assert job(lambda: [raw(), connections["jobs"].close()])[0].closed
    monkeypatch.setattr(connection_sources, "SPARE_MAX_AGE", 0)
    assert job(raw).closed
    monkeypatch.undo()
    monkeypatch.setattr(idle, "IDLE_TIME", 0.05)
    job(raw)
    wait_until(lambda: not backends(postgres_database))
    use(postgres_database | {"CONN_MAX_AGE": 0.2})
    job(raw)
    wait_until(lambda: not backends(postgres_database))


def test_no_more_connections_are_open_than_jobs_have_used_at_once(use, postgres_database):
    use(postgres_database)
    together = threading.Barrier(3, timeout=PATIENCE)
    with ThreadPoolExecutor(3) as threads:
        seen = set(threads.map(job, [lambda: (raw(), together.wait())[0]] * 3))
    assert {job(raw) for _ in range(5)} < seen
    for number in range(5):
        use(postgres_database, alias := f"tenant{number}")
        seen.add(job(raw, alias))
        assert sum(not each.closed for each in seen) == 3


def test_a_persistent_connection_gives_way_to_one_with_new_parameters(use, postgres_database):
    use(postgres_database | {"CONN_MAX_AGE": None, "PASSWORD": "first token"})
    first = job(raw)
    use(postgres_database | {"CONN_MAX_AGE": None, "PASSWORD": "second token"})
    assert job(raw) is not first
    assert first.closed


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_leaves_the_idle_connections_to_its_parent(use, postgres_database):
    use(postgres_database)
    first = job(sql, "SELECT pg_backend_pid()")
    if not (pid := os.fork()):
        status = 1
        try:
            status = int(job(sql, "SELECT pg_backend_pid()") == first)
            idle.idle_connections.close()
        finally:
            os._exit(status)
    assert os.waitpid(pid, 0)[1] == 0
    assert job(sql, "SELECT pg_backend_pid()") == first


@KINDS
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_behind_a_pooler_no_session_is_reset_or_held(use, postgres_database, project, caplog, mode, kind):
    """The pooler has one server connection. Only in transaction mode do its clients share that session."""
    use(postgres_database | kind | {"PORT": pgbouncer(project, mode, "default_pool_size = 1")})
    first = job(lambda: (sql("SET work_mem = '7MB'"), raw())[1])
    assert first.closed
    assert (job(sql, "SHOW work_mem") == ("7MB",)) is (mode == "transaction")
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def can_share_after(action):
    def act():
        visible_job().shares_connections = True
        action()
        return visible_job().release()

    return job(act)


HIDDEN_LOCKS = """
    CREATE VIEW locking AS SELECT pg_advisory_lock(1)::text AS n;
    CREATE VIEW "Two Words" AS TABLE locking;
    CREATE VIEW "MixedCase" AS TABLE locking;
    CREATE FUNCTION calm(t) RETURNS text STABLE LANGUAGE sql AS 'TABLE locking';
    CREATE RULE also AS ON INSERT TO t DO ALSO SELECT * FROM locking
"""
NOT_PLAIN_READS = [
    "SELECT * FROM LOCKING",
    'SELECT * FROM "Two Words"',
    'SELECT * FROM "MixedCase"',
    "SELECT t.calm FROM t",
    "SELECT n INTO TEMP scratch FROM t",
    "SELECT n FROM t; LISTEN n",
    "INSERT INTO t VALUES (1)",
]


@KINDS
def test_a_session_is_asked_for_its_state_unless_the_job_has_only_read_tables(
    use, postgres_database, kind, monkeypatch
):
    use(postgres_database | kind)
    job(sql, "CREATE TABLE t AS SELECT 1 AS n")
    with monkeypatch.context() as patch:
        patch.setattr(session_state, "_FIRST_LOOK", "a query that fails %s")
        assert can_share_after(lambda: sql('SELECT count(*) FROM "t" WHERE n IN (1, 2)'))
    job(sql, HIDDEN_LOCKS)
    assert [each for each in NOT_PLAIN_READS if can_share_after(partial(sql, each))] == []
    assert not can_share_after(lambda: [raw().execute("TABLE locking").close(), sql("SELECT n FROM t")])
    assert can_share_after(lambda: sql("UPDATE t SET n = 2"))
    assert "wait" not in job(lambda: dict(vars(raw())))

    def listen(**kwargs):
        sql("LISTEN news")

    connection_created.connect(listen)
    try:
        assert not can_share_after(lambda: sql("SELECT n FROM t"))
    finally:
        connection_created.disconnect(listen)


SQLITE_CHANGES = {
    "pragma": lambda: sql("PRAGMA case_sensitive_like = ON"),
    "table": lambda: sql("/* SELECT */ CREATE TEMP TABLE scratch (n)"),
    "script": lambda: connections["jobs"].cursor().executescript("SELECT 1; PRAGMA query_only = ON"),
    "inner cursor": lambda: connections["jobs"].cursor().cursor.execute("ATTACH ':memory:' AS other"),
    "driver": lambda: raw().execute("PRAGMA query_only = ON"),
    "driver's cursor": lambda: raw().cursor(),
    "function": lambda: raw().create_function("lower", 1, str.upper),
    "attribute": lambda: setattr(raw(), "text_factory", bytes),
    "transaction": lambda: sql("BEGIN"),
}


@pytest.mark.parametrize("change", SQLITE_CHANGES)
def test_a_sqlite_connection_is_kept_until_a_job_changes_it(use, sqlite_database, change):
    use(sqlite_database)
    job(sql, "CREATE TABLE t (n)")
    first = job(raw)
    job(transaction.atomic("jobs")(lambda: [sql("INSERT INTO t VALUES (1)"), sql("SELECT * FROM t")]))
    assert job(raw) is first
    job(SQLITE_CHANGES[change])
    assert job(raw) is not first


@pytest.mark.parametrize(
    ("command", "max_age", "is_kept"),
    [
        ("PRAGMA journal_mode = WAL", 0, False),
        ("PRAGMA journal_mode = WAL", None, True),
        ("CREATE TEMP TABLE t (n)", None, False),
    ],
)
def test_what_a_sqlite_connection_was_set_up_with_decides_too(use, sqlite_database, command, max_age, is_kept):
    use(sqlite_database | {"CONN_MAX_AGE": max_age, "OPTIONS": {"init_command": command}})
    assert (job(raw) is job(raw)) is is_kept


def test_a_kept_sqlite_connection_holds_no_lock_and_follows_a_replaced_file(use, sqlite_database, tmp_path):
    path = sqlite_database["NAME"]
    use(sqlite_database)
    job(sql, "CREATE TABLE t AS VALUES (1), (2), (3)")
    shutil.copy(path, tmp_path / "backup")
    unfinished = job(lambda: connections["jobs"].cursor().execute("SELECT * FROM t"))
    with closing(sqlite3.connect(path, timeout=0)) as other, other:
        other.execute("DELETE FROM t")
    assert job(sql, "SELECT count(*) FROM t") == (0,)
    assert job(raw) is unfinished.connection
    (tmp_path / "backup").replace(path)
    assert job(sql, "SELECT count(*) FROM t") == (3,)


@pytest.fixture
def impatient_database(use, sqlite_database):
    """A write fails at once if it finds the file locked."""
    options = {"init_command": "PRAGMA synchronous = OFF", "timeout": 0, "transaction_mode": "IMMEDIATE"}
    use(sqlite_database | {"OPTIONS": options, "CONN_MAX_AGE": None})
    job(sql, "PRAGMA journal_mode = WAL")
    job(sql, "CREATE TABLE t (n CHECK (n > 0))")
    job(sql, "INSERT INTO t VALUES (1)")


def rolled_back():
    with transaction.atomic("jobs"):
        sql("INSERT INTO t VALUES (1)")
        transaction.set_rollback(True, "jobs")


def refused():
    with suppress(IntegrityError):
        sql("INSERT INTO t VALUES (0)")


def left_open():
    sql("BEGIN IMMEDIATE")
    sql("INSERT INTO t VALUES (1)")


def test_jobs_write_to_a_sqlite_file_in_turns_however_each_write_ends(impatient_database, monkeypatch):
    monkeypatch.setattr(sqlite_turns, "LONGEST_TURN", 2 * PATIENCE)
    storing = [
        lambda: sql("INSERT INTO t VALUES (1)"),
        lambda: sql("INSERT INTO t VALUES (1) RETURNING n"),
        lambda: list(connections["jobs"].cursor().execute("INSERT INTO t VALUES (1) RETURNING n")),
        lambda: connections["jobs"].cursor().executemany("INSERT INTO t VALUES (%s)", [[1]]),
        transaction.atomic("jobs")(lambda: [sql("SELECT * FROM t"), sql("INSERT INTO t VALUES (1)")]),
    ]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(job, [*storing, rolled_back, refused, left_open] * 30, timeout=PATIENCE))
    assert job(sql, "SELECT count(*) FROM t") == (1 + 30 * len(storing),)


def test_a_long_transaction_leaves_other_jobs_to_sqlites_own_rules(impatient_database, monkeypatch):
    monkeypatch.setattr(sqlite_turns, "LONGEST_TURN", 0.01)

    @transaction.atomic("jobs")
    def beside_a_transaction():
        assert job(sql, "SELECT count(*) FROM t") == (1,)
        with pytest.raises(OperationalError, match="locked"):
            job(sql, "INSERT INTO t VALUES (1)")

    job(beside_a_transaction)
