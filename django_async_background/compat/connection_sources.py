"""Where a job's wrapper gets the driver's connection, and what becomes of the connection afterwards."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

from .idle_connections import idle_connections
from .postgres_reset import Session, session_for
from .session_state import SessionState

# With CONN_MAX_AGE = 0, a busy worker replaces a connection at this age. It then soon follows a
# change of address, or of a role's settings.
SPARE_MAX_AGE = 10.0

Params = dict[str, Any]
Connect = Callable[[Params], Any]  # the backend's `get_new_connection`


class Source:
    """The source of one connection of one wrapper. This base class reuses nothing."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper

    def get(self, connect: Connect, params: Params) -> Any:
        """Return a connection that looks new."""
        return connect(params)

    def keep(self, state: SessionState) -> bool:
        """Keep the connection for another job. If this returns False, the caller must close it."""
        return False

    def before_close(self) -> None:
        """Do what must be done before Django closes the connection."""


class _Kept(NamedTuple):
    session: Any  # has `raw`, `is_ready` and `close`
    params: object
    close_at: float

    def close(self) -> None:
        self.session.close()


class _ReusingSource(Source, ABC):
    """Takes an idle connection if there is one, and keeps it for as long as CONN_MAX_AGE allows."""

    _kept: _Kept | None = None

    def keep(self, state: SessionState) -> bool:
        wrapper, kept = self._wrapper, self._kept
        if not kept or kept.session.raw is not wrapper.connection or time.monotonic() >= kept.close_at:
            return False
        is_spare = wrapper.settings_dict["CONN_MAX_AGE"] == 0
        if not self._make_like_new(kept.session, state, is_spare):
            return False
        idle_connections.put(kept, wrapper.alias, kept.params, until=None if is_spare else kept.close_at)
        return True

    def _reuse_or_open(self, params: object, open_session: Callable[[], Any]) -> Any:
        alias = self._wrapper.alias
        if (kept := idle_connections.take(alias, params)) is None:
            idle_connections.make_room(alias)
        elif kept.session.is_ready():
            self._kept = kept
            return kept.session.raw
        else:
            kept.close()
        max_age = self._wrapper.settings_dict["CONN_MAX_AGE"]
        close_at = inf if max_age is None else time.monotonic() + (max_age or SPARE_MAX_AGE)
        self._kept = _Kept(open_session(), params, close_at)
        return self._kept.session.raw

    @abstractmethod
    def _make_like_new(self, session: Any, state: SessionState, is_spare: bool) -> bool:
        """Return False if a later job could notice this job on the connection."""


class _Driver:
    """Stands in for a driver's module."""

    def __init__(self, module: Any, connect: Callable[..., Any]) -> None:
        self._module = module
        self.connect = connect

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class PostgresSource(_ReusingSource):
    """Only the driver's `connect` is replaced, so the backend sets the connection up as usual."""

    def get(self, connect: Connect, params: Params) -> Any:
        driver = self._wrapper.Database
        self._wrapper.Database = _Driver(driver, partial(self._connect, driver))
        try:
            return connect(params)
        finally:
            self._wrapper.Database = driver

    def _connect(self, driver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._reuse_or_open((args, kwargs), lambda: session_for(driver.connect(*args, **kwargs)))

    def _make_like_new(self, session: Session, state: SessionState, is_spare: bool) -> bool:
        # A project that sets CONN_MAX_AGE has such traces on its requests' connections too.
        return not (is_spare and state.outlasts_reset) and session.reset(self._wrapper.timezone_name)


class SqliteSource(_ReusingSource):
    """SQLite has no reset, so a connection is kept only if the job has not changed it."""

    def get(self, connect: Connect, params: Params) -> Any:
        from . import sqlite_session  # Python can be built without SQLite.

        if not sqlite_session.can_watch(self._wrapper, params):
            return connect(params)
        open_session = partial(sqlite_session.SqliteSession, connect, params)
        return self._reuse_or_open((params, self._wrapper.init_commands), open_session)

    def _make_like_new(self, session: Any, state: SessionState, is_spare: bool) -> bool:
        session.end_turn()
        # In WAL mode an idle connection holds a lock. A job that copied the file would make the
        # process lose that lock, and later writes with it. Only CONN_MAX_AGE accepts that risk.
        return bool(session.is_unchanged() and not (is_spare and session.uses_wal()))


class InMemorySource(Source):
    """Closing the connection would destroy a SQLite database in memory, so its session is kept."""

    def get(self, connect: Connect, params: Params) -> Any:
        self._params = params
        return idle_connections.take(self._wrapper.alias, params) or connect(params)

    def keep(self, state: SessionState) -> bool:
        raw = self._wrapper.connection
        raw.rollback()
        idle_connections.put(raw, self._wrapper.alias, self._params, until=inf)
        return True
