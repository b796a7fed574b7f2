"""One job's `DatabaseWrapper`, and when it gets and gives back the driver's connection.

Django and the backend connect as usual, with their set-up and `connection_created`, even if an
earlier job has used the connection.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from .connection_sources import InMemorySource, PostgresSource, Source, SqliteSource
from .pool_source import PoolSource
from .session_state import SessionState


class Owner(Protocol):
    """What a wrapper needs from its job."""

    shares_connections: bool

    def wait_for(self, connect: Callable[[], Any]) -> Any:
        """Call a function that may wait for a free connection."""


class JobWrapper:
    """Takes charge of a wrapper until `end` is called."""

    def __init__(self, wrapper: Any, owner: Owner) -> None:
        self.wrapper = wrapper
        self.session = SessionState(wrapper, reads_statements=owner.shares_connections)
        self._owner = owner
        self._source: Source | None = None  # that of the current connection
        self._pid = 0  # of the process that got the current connection
        self._keeping = False
        wrapper.connect = partial(self._connect, wrapper.connect)
        wrapper.get_new_connection = partial(self._get_new_connection, wrapper.get_new_connection)
        wrapper._cursor = partial(self._cursor, wrapper._cursor)
        wrapper._close = partial(self._close, wrapper._close)
        wrapper.inc_thread_sharing()  # The job's event loop and its ORM threads share the wrapper.

    @property
    def uses_pool(self) -> bool:
        """Whether the current connection is from Django's pool."""
        return isinstance(self._source, PoolSource)

    def release(self) -> None:
        """Give up the connection, which another job may then use. The next query gets another."""
        self._keeping = True
        try:
            self.wrapper.close()  # A backend may forget its own state here.
        finally:
            self._keeping = False

    def end(self) -> None:
        """Roll back, and give up the connection."""
        wrapper = self.wrapper
        try:
            self.session.close_cursors()
            wrapper.in_atomic_block = wrapper.closed_in_transaction = False
            if isinstance(self._source, InMemorySource):  # Django ignores `close` for it.
                self._source.keep(self.session)
            else:
                self.release()
        finally:
            # The wrapper is a reference cycle, so it may live on for a long time.
            wrapper.connection = None
            wrapper.queries_log.clear()

    def _connect(self, connect: Callable[[], None]) -> None:
        self.session.forget()
        self._set_up(connect)

    def _cursor(self, make_cursor: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        cursor = self._set_up(make_cursor, *args, **kwargs)
        self.session.watch(cursor)
        return cursor

    def _set_up(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.session.setting_up += 1
        try:
            return function(*args, **kwargs)
        finally:
            self.session.setting_up -= 1

    def _get_new_connection(self, connect: Callable[[Any], Any], params: dict[str, Any]) -> Any:
        self._source, source = None, _source_for(self.wrapper)
        get = partial(source.get, connect, params)
        raw = self._owner.wait_for(get) if isinstance(source, PoolSource) else get()
        self._source, self._pid = source, os.getpid()
        self.session.watch_driver(raw)
        return raw

    def _close(self, close: Callable[[], None]) -> None:
        source, self._source = self._source, None
        # A fork of the job shares the socket, so the session is not its own to reset.
        if source and self.wrapper.connection is not None and self._pid == os.getpid():
            self.session.close_cursors()
            self.session.leave_driver()
            if self._keeping and source.keep(self.session):
                return
            source.before_close()
        close()


def _source_for(wrapper: Any) -> Source:
    if wrapper.vendor == "postgresql":
        has_pool = wrapper.settings_dict["OPTIONS"].get("pool") and getattr(wrapper, "pool", None)
        return PoolSource(wrapper) if has_pool else PostgresSource(wrapper)
    if wrapper.vendor == "sqlite":
        return InMemorySource(wrapper) if wrapper.is_in_memory_db() else SqliteSource(wrapper)
    return Source(wrapper)
