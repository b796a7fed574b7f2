"""The state inside Django's database connection wrappers."""

import logging
import threading
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from .event_loop import running_loop
from .job_connections import job_on, thread_storage, visible_job
from .pool_source import note_used

logger = logging.getLogger(__name__)

_by_thread: WeakKeyDictionary[threading.Thread, dict[str, BaseDatabaseWrapper]] = WeakKeyDictionary()


def note_connection(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Record where the current thread keeps its connections. Receives `connection_created`."""
    if connection.settings_dict["OPTIONS"].get("pool"):
        note_used(connection.connection)
    # This wrapper may not be the one that `atomic()` uses: it may be an extra one, or belong to an event loop.
    _by_thread[threading.current_thread()] = thread_storage(connections)


def connections_of(thread: threading.Thread) -> list[BaseDatabaseWrapper]:
    """Return the connections of a thread, or of its job. Django shows a thread only its own."""
    job = job_on(thread)
    by_alias = job.wrappers if job else _by_thread.get(thread)
    return _wrappers_in(by_alias) if by_alias else []


def _wrappers_in(storage: dict[str, Any]) -> list[BaseDatabaseWrapper]:
    # asgiref keeps the values of an event loop under "cvar". The copy is safe while the owner adds more.
    return [wrapper for alias, wrapper in storage.copy().items() if alias != "cvar"]


def own_connections() -> list[BaseDatabaseWrapper]:
    """Return the connections on which the calling code itself can be in a transaction."""
    if job := visible_job():
        # Async code sees its job's wrappers, but another of its tasks may be using them on a thread.
        return list(job.wrappers.values()) if job.wrappers and not (job.thread and running_loop()) else []
    return list(connections.all(initialized_only=True)) if running_loop() else _wrappers_in(thread_storage(connections))


def reset_connections() -> None:
    """Reset every connection that one of the worker's own threads has opened. Call this on that thread."""
    for connection in connections_of(threading.current_thread()):
        reset_connection(connection)


def reset_connection(connection: BaseDatabaseWrapper) -> None:
    """Do what Django does between requests, and roll back a transaction that a signal's receiver left open."""
    connection.queries_log.clear()
    if connection.connection is None:
        return
    try:
        if connection.in_atomic_block:
            logger.error("A transaction was left open on %r. It has been rolled back.", connection.alias)
            connection.in_atomic_block = False
            connection.atomic_blocks.clear()
            connection.rollback()
            connection.close()
        connection.close_if_unusable_or_obsolete()
    except Exception:
        logger.exception("Could not close the connection to %r.", connection.alias)
        connection.connection = None
    # A kept connection may be idle for hours, so Django must check it before its next query.
    connection.health_check_enabled = True


def close_connections_and_pools() -> None:
    """Close this thread's connections and their pools, so that a fork shares no socket."""
    connections.close_all()
    connection: Any
    for connection in connections.all(initialized_only=True):
        if hasattr(connection, "close_pool"):  # Only some backends have pools.
            connection.close_pool()
