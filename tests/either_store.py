"""Running a test on each store. The tests share one PostgreSQL database, since making one costs more than they do."""

from contextlib import suppress
from functools import cache

import pytest
from django.db import connections

from django_async_background.store.selection import get_store
from tests.postgres_server import shared_server

only_sqlite = pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'background' AND tablename NOT IN ('meta', 'versions')"


@cache
def _database():
    """Its entry for DATABASES, and a connection to it on which no trigger fires. Both last as long as the server."""
    database = shared_server().create_database()
    client = shared_server().connect(database["NAME"])
    client.execute("SET session_replication_role = replica")
    return database, client


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.newest_only)])
def either_store(request, tmp_path, settings):
    """The keys of BACKGROUND that name an empty queue."""
    if request.param == "sqlite":
        yield {"PATH": tmp_path / "queue.sqlite3"}
        return
    database, client = _database()
    connections.settings["queue"] = connections.configure_settings({"default": dict(database)})["default"]
    yield {"DATABASE": "queue"}
    get_store().close()
    with suppress(AttributeError):
        del connections["queue"]
    del connections.settings["queue"]
    client.execute(";".join(f"DELETE FROM background.{table}" for (table,) in client.execute(_TABLES)))
