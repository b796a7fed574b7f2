"""Connecting as Django does: with its backend's credentials, its role and its driver, and under green threads."""

import sys
from unittest import mock

import pytest

from django_async_background.exceptions import QueueError, QueueUnreachable
from tests.postgres_server import shared_server
from tests.store.postgres.conftest import use_database

GREEN = """
{patch}
import django; django.setup()
from django.db import transaction
from django_async_background.store.selection import get_store
from tests.app.tasks import echo

def request(number):
    if number % 2:
        return echo.enqueue(number)
    with transaction.atomic():
        return echo.enqueue(number)

# This can end only if the green thread that waits for the lock lets the one that holds it run.
def hold_and_add(transaction):
    waiting = spawn(echo.enqueue)
    while not transaction.run("SELECT FROM pg_locks WHERE relation = 'jobs'::regclass AND NOT granted"):
        pass
    return waiting

results = [finish(thread) for thread in [spawn(request, number) for number in range(30)]]
results.append(finish(get_store().exclusive_transaction(hold_and_add)))
assert {{echo.get_result(each.id).status for each in results}} == {{"READY"}}
"""
PATCHES = {
    "eventlet": "import eventlet; eventlet.monkey_patch(); spawn, finish = eventlet.spawn, lambda each: each.wait()",
    "gevent": "import gevent.monkey; gevent.monkey.patch_all(); spawn, finish = gevent.spawn, lambda each: each.get()",
}
ON_PSYCOPG2 = """
from django.db import connections, transaction
from django_async_background import control, wait
from django_async_background.exceptions import QueueError
from django_async_background.store.selection import get_store
from tests.app.tasks import echo

with connections["queue"].cursor() as cursor:
    cursor.execute("SELECT 1 WHERE 1 IN %s", [(1, 2)])
values = [None, "", "é %s $1 '", "x" * 500_000]
with transaction.atomic():
    jobs = [echo.enqueue(value) for value in values]
jobs.append(echo.using(timeout=60).enqueue("in a child"))
assert [wait(job, timeout=30).return_value for job in jobs] == [*values, "in a child"]
assert [worker.answering for worker in control.workers(timeout=30)] == [True]
assert get_store().read("SELECT NULL, '', 1.5::float8, true") == [(None, "", 1.5, True)]
for statement, message in [("SELECT 1 / 0", "division"), ("SELECT pg_terminate_backend(pg_backend_pid())", "Lost")]:
    try:
        get_store().read(statement)
    except QueueError as error:
        assert message in str(error), error
    else:
        raise AssertionError(statement)
"""


def test_each_connection_asks_the_backend_for_credentials(postgres_database, open_queue):
    tokens = [{"user": "test"}, OSError("no token today"), {"user": "expired"}, {"user": "test"}]
    backend = {"ENGINE": "tests.store.postgres.token_backend", "OPTIONS": {"fetch": mock.Mock(side_effect=tokens)}}
    queue = open_queue({**postgres_database, **backend, "USER": "nobody"})
    queue.add()
    queue.store.close()
    with pytest.raises(QueueUnreachable, match="no token today"):
        queue.add()
    with pytest.raises(QueueError, match='"expired" does not exist'):
        queue.add()
    assert queue.rows("jobs") == 1


def test_a_logins_default_role_is_kept(postgres_database, open_queue):
    name = postgres_database["NAME"]
    owner, login = f"{name}_owner", f"{name}_login"
    with shared_server().connect(name) as connection:
        connection.execute(
            f"""CREATE ROLE {owner}; GRANT CREATE ON DATABASE {name} TO {owner};
                CREATE ROLE {login} LOGIN NOINHERIT IN ROLE {owner}; ALTER ROLE {login} SET role = {owner}"""
        )
    queue = open_queue({**postgres_database, "USER": login})
    assert [queue.add()] == queue.run()
    assert queue.store.read("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'background'") == [(owner,)]


@pytest.mark.parametrize("library", PATCHES)
def test_green_threads_enqueue_and_let_each_other_run(project, postgres_database, library):
    project.databases["default"] = postgres_database  # A wait for SQLite's lock would block every green thread.
    use_database(project, postgres_database)
    assert project.spawn(sys.executable, "-c", GREEN.format(patch=PATCHES[library])).wait() == 0


def test_a_site_and_its_workers_need_only_psycopg2(project, postgres_database, pooled_database):
    project.databases["direct"] = postgres_database
    use_database(project, pooled_database, POLL=600)
    project.hide_modules("psycopg")
    project.configure("BACKGROUND['WORKER_DATABASE'] = 'direct'")
    running = project.start()
    assert project.python(ON_PSYCOPG2).wait() == 0
    assert running.stop() == 0
