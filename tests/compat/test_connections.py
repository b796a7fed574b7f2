import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import current_thread
from unittest.mock import Mock

import pytest
from django.db import connections, transaction

from django_async_background.compat import connections as compat


def query(connection, sql="SELECT 1"):
    with connection.cursor() as cursor:
        return cursor.execute(sql).fetchall()


def test_another_threads_connections_are_found(make_databases, monkeypatch):
    def connect():
        query(databases["default"])
        databases.close_all()
        with closing(databases.create_connection("default")) as extra:
            query(extra)
        return current_thread(), databases["default"]

    databases = make_databases()
    monkeypatch.setattr(compat, "connections", databases)
    with ThreadPoolExecutor(1) as executor:
        thread, connection = executor.submit(connect).result()
    assert compat.connections_of(thread) == [connection]


@pytest.mark.parametrize(("max_age", "kept"), [(0, False), (None, True)])
def test_a_reset_clears_the_query_log_and_obeys_conn_max_age(make_databases, settings, max_age, kept):
    settings.DEBUG = True
    connection = make_databases(CONN_MAX_AGE=max_age)["default"]
    query(connection)
    assert connection.queries
    compat.reset_connection(connection)
    assert (connection.queries, connection.connection is not None) == ([], kept)


def test_a_reset_rolls_back_an_open_transaction(make_databases, monkeypatch, caplog):
    databases = make_databases()
    monkeypatch.setattr(transaction, "connections", databases)
    connection = databases["default"]
    query(connection, "CREATE TABLE numbers (value)")
    transaction.atomic().__enter__()
    query(connection, "INSERT INTO numbers VALUES (1)")

    compat.reset_connection(connection)

    assert [record.message for record in caplog.records] == [
        "A transaction was left open on 'default'. It has been rolled back."
    ]
    with transaction.atomic(durable=True):
        assert query(connection, "SELECT * FROM numbers") == []


def test_a_kept_connection_that_broke_is_replaced_before_its_next_query(make_databases):
    connection = make_databases(CONN_MAX_AGE=None)["default"]
    query(connection)
    compat.reset_connection(connection)
    connection.connection.close()
    connection.is_usable = lambda: False  # Django takes every SQLite connection for usable.
    assert query(connection) == [(1,)]


def test_a_postgresql_pool_is_closed(make_databases, monkeypatch):
    databases = make_databases(ENGINE="django.db.backends.postgresql", NAME="unused", OPTIONS={"pool": True})
    monkeypatch.setattr(compat, "connections", databases)
    pools, pool = databases["default"]._connection_pools, Mock()
    monkeypatch.setitem(pools, "default", pool)
    compat.close_connections_and_pools()
    pool.close.assert_called_once()
    assert "default" not in pools


def test_a_connection_without_a_pool_is_closed(make_databases, monkeypatch):
    databases = make_databases()
    monkeypatch.setattr(compat, "connections", databases)
    query(databases["default"])
    compat.close_connections_and_pools()
    assert databases["default"].connection is None


@pytest.mark.django_db
def test_a_thread_sees_its_own_wrappers_also_after_it_has_run_a_loop():
    async def use_other():
        connections["other"]
        return compat.own_connections()

    def look():
        seen = [compat.own_connections()]
        connections["default"]
        seen += asyncio.run(use_other()), compat.own_connections()
        return [[each.alias for each in wrappers] for wrappers in seen]

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(look).result() == [[], ["other"], ["default"]]


def test_a_connection_made_under_an_event_loop_does_not_hide_the_threads_own(make_databases, monkeypatch):
    async def query_on_the_loop():
        query(databases["default"])
        databases["default"].close()

    databases = make_databases()
    monkeypatch.setattr(compat, "connections", databases)
    monkeypatch.setattr(compat, "_by_thread", {})
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    query(databases["default"])
    asyncio.run(query_on_the_loop())
    assert compat.connections_of(current_thread()) == [databases["default"]]
