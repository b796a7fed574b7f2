"""Making the schema, and bringing an older one up to it."""

from importlib.resources import files

from ...exceptions import QueueError
from .address import SCHEMA, Address
from .connection import Connection

# UPGRADES[n] takes a schema from version n + 1 to version n + 2. A released step never changes.
UPGRADES: list[str] = []
_SCRIPTS = ("tables", "transactions", "seats", "enqueue", "dependencies", "limits", "outcomes", "exchange")
_LOCK = "1145127495, 0"
_UPGRADE_TIMEOUT = 3600


def latest_version() -> int:
    return len(UPGRADES) + 1


def connect(address: Address) -> Connection:
    """A connection to a queue of the latest version."""
    connection = Connection(address)
    try:
        if _stored_version(connection, address) != latest_version():
            connection.run(f"SELECT pg_advisory_lock({_LOCK})")
            _upgrade(connection, _stored_version(connection, address))
            connection.run(f"SELECT pg_advisory_unlock({_LOCK})")
    except BaseException:
        connection.close()
        raise
    return connection


def _stored_version(connection: Connection, address: Address) -> int:
    """It is 0 if there is no schema yet. Refuses one that this release must not write to."""
    tables = {name for (name,) in connection.run("SELECT tablename FROM pg_tables WHERE schemaname = $1", SCHEMA)}
    if not tables:
        return 0
    if not {"meta", "seats"} <= tables:
        raise QueueError(
            f"The schema {SCHEMA!r} in {address} belongs to something else. Give the queue its own database."
        )
    [(version,)] = connection.run(f"SELECT version FROM {SCHEMA}.meta")
    if version > latest_version():
        raise QueueError(
            f"The queue {address} has format {version}, and this release reads up to {latest_version()}. "
            "Upgrade django-async-background."
        )
    return int(version)


def _upgrade(connection: Connection, version: int) -> None:
    if version:
        steps = UPGRADES[version - 1 :]
    else:
        steps = [files(__package__).joinpath(f"sql/{name}.sql").read_text("utf-8") for name in _SCRIPTS]
        # IF NOT EXISTS would ask for the right to create a schema even of someone who has been given one.
        if not connection.run("SELECT FROM pg_namespace WHERE nspname = $1", SCHEMA):
            steps.insert(0, f"CREATE SCHEMA {SCHEMA}")
    if steps:
        stamp = f"UPDATE meta SET version = {latest_version()}"
        connection.run(";\n".join([*steps, stamp, "SELECT flush()"]), timeout=_UPGRADE_TIMEOUT)
