import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from django_async_background.exceptions import QueueError
from django_async_background.store.queries import browse
from tests.harness import wait_until
from tests.postgres_server import free_port, shared_server
from tests.store.driver import ids
from tests.store.postgres.conftest import use_database


def test_many_hosts_can_make_the_schema_at_once(postgres_database, open_queue):
    queues = [open_queue(postgres_database) for _ in range(8)]
    with ThreadPoolExecutor(8) as threads:
        added = list(threads.map(lambda queue: queue.add(), queues))
    assert sorted(ids(queues[0].claim())) == sorted(added)


def test_a_schema_of_something_else_is_left_alone(postgres_database, open_queue):
    with shared_server().connect(postgres_database["NAME"]) as connection:
        connection.execute("CREATE SCHEMA background; CREATE TABLE background.images (name text)")
    with pytest.raises(QueueError, match="belongs to something else"):
        open_queue(postgres_database).add()


def test_a_role_that_owns_only_the_schema_is_enough(postgres_database, open_queue):
    role = f"owner_of_{postgres_database['NAME']}"
    with shared_server().connect(postgres_database["NAME"]) as connection:
        connection.execute(f"CREATE ROLE {role}; CREATE SCHEMA background AUTHORIZATION {role}")
    queue = open_queue({**postgres_database, "OPTIONS": {"assume_role": role, "pool": True, "sslmode": "disable"}})
    assert [queue.add()] == queue.run()
    assert queue.store.read("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'background'") == [(role,)]


def test_a_database_that_cannot_hold_every_character_is_refused(open_queue):
    with (
        shared_server().database("ENCODING LATIN1 TEMPLATE template0") as database,
        pytest.raises(QueueError, match="UTF8"),
    ):
        open_queue(database).add()


def test_an_unreachable_server_is_named_without_its_password(postgres_database, open_queue):
    port = free_port()
    with pytest.raises(QueueError, match=f"Cannot connect to the queue postgresql://127.0.0.1:{port}/") as raised:
        open_queue({**postgres_database, "PORT": port, "PASSWORD": "hunter2"}).add()
    assert "hunter2" not in str(raised.value)


def test_a_forked_process_leaves_its_parents_connections_and_session_alone(queue):
    first, session = queue.add(), queue.session()
    [backend] = queue.store.read("SELECT pg_backend_pid()")
    subprocess.run(["true"], preexec_fn=lambda: queue.add() and queue.store.close(), check=True)
    assert queue.store.read("SELECT pg_backend_pid()") == [backend]
    session.maintain()
    assert queue.run()[0] == first
    assert browse.count(queue.store, "succeeded") == 2


def test_many_threads_share_a_few_connections(queue, other_client):
    from django_async_background.store.postgres.pool import MAX_CONNECTIONS

    with ThreadPoolExecutor(40) as threads:
        backends = set(threads.map(lambda _: queue.store.read("SELECT pg_backend_pid(), pg_sleep(0.01)")[0], range(80)))
    assert 1 < len(backends) <= MAX_CONNECTIONS
    queue.store.close()
    ours = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'django%'"
    wait_until(lambda: not other_client.execute(ours).rowcount)


@pytest.mark.parametrize("text", ["'; DROP TABLE jobs; --", ":now $1 %s \\", 'é"{,}', "x" * 200])
def test_a_queues_name_stays_text(queue, text):
    queue.session(queues=(text,))
    job_id = queue.add(text, queue=text)
    assert ids(browse.page(queue.store, browse.Filter(queue=text), 5).jobs) == [job_id]
    assert browse.page(queue.store, browse.Filter(search=f"{text}\0"), 5).jobs == []
    assert queue.run() == [job_id]


def test_without_psycopg_the_error_says_what_to_install(project):
    use_database(project, {"ENGINE": "django.db.backends.postgresql", "NAME": "queue"})
    project.hide_modules("psycopg", "psycopg2")
    command = project.manage("background", "status")
    assert command.returncode == 1
    assert "django-async-background[postgres]" in command.output
