"""A connection to a SQLite file that knows whether it is still as Django has set it up."""

import os
import re
import sqlite3
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3.base import DatabaseWrapper, SQLiteCursorWrapper

from .sqlite_turns import Turns, turns_at

# The driver runs one statement for each call, so its first word says what it does.
_PLAIN_STATEMENT = re.compile(
    r"\s*(?:SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|BEGIN|SAVEPOINT|RELEASE|ROLLBACK|COMMIT)\b", re.IGNORECASE
)
_WRITE = re.compile(r"\s*(?:INSERT|UPDATE|DELETE|REPLACE|BEGIN\s+(?:IMMEDIATE|EXCLUSIVE))\b", re.IGNORECASE)
_HARMLESS_METHODS = {"getlimit", "getconfig", "interrupt"}


class SqliteSession:
    """Opens a connection with the backend's `get_new_connection`."""

    def __init__(self, connect: Callable[[dict[str, Any]], Any], params: dict[str, Any]) -> None:
        self.raw = connect(params | {"factory": _Connection})
        (_, _, self._path), *attached = self._pragma("database_list")
        self._file = _identity(self._path)
        self.raw.turns = turns_at(self._path)
        self.raw.is_changed = bool(attached)  # A job could leave rows in a temporary database.

    def is_unchanged(self) -> bool:
        """Whether the connection has run only plain statements, and has no open transaction."""
        return not self.raw.is_changed and not self.raw.in_transaction

    def end_turn(self) -> None:
        """End a turn that is left over from a cursor which the job has dropped."""
        self.raw._end_turn()

    def uses_wal(self) -> bool:
        return self._pragma("journal_mode") == [("wal",)]

    def is_ready(self) -> bool:
        """Whether the path still leads to the same file. A restore may have replaced the file."""
        return self._file is not None and _identity(self._path) == self._file and self.is_unchanged()

    def close(self) -> None:
        self.raw.close()

    def _pragma(self, name: str) -> list[Any]:
        return sqlite3.Cursor(self.raw).execute(f"PRAGMA {name}").fetchall()


def can_watch(wrapper: Any, params: dict[str, Any]) -> bool:
    """A backend with a set-up of its own may need to run that for each wrapper."""
    return "factory" not in params and type(wrapper).get_new_connection is DatabaseWrapper.get_new_connection


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _Connection(sqlite3.Connection):
    """Any use counts as a change, except what Django does to run plain statements."""

    is_changed = False
    turns: Turns | None = None
    _has_turn = False

    def __setattr__(self, name: str, value: object) -> None:
        if name != "isolation_level":  # Django sets this one for each wrapper.
            super().__setattr__("is_changed", True)
        super().__setattr__(name, value)

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        if factory is SQLiteCursorWrapper:  # Only Django's cursors are closed at the end of a job.
            return super().cursor(_Cursor)
        self.is_changed = True
        return super().cursor(factory)

    def commit(self) -> None:
        self._then_end_turn(super().commit)

    def rollback(self) -> None:
        self._then_end_turn(super().rollback)

    def close(self) -> None:
        self.is_changed = True
        try:
            super().close()
        finally:
            self._end_turn(is_closed=True)

    def _begin_turn(self) -> None:
        # A transaction may hold a lock that the other writers wait for, so it must not wait for them.
        if self.turns and not self._has_turn and not self.in_transaction:
            vars(self)["_has_turn"] = self.turns.begin()

    def _then_end_turn(self, method: Callable[[], Any]) -> Any:
        try:
            return method()
        finally:
            self._end_turn()

    def _end_turn(self, *, is_closed: bool = False) -> None:
        if self.turns and self._has_turn and (is_closed or not self.in_transaction) and vars(self).pop("_has_turn", 0):
            self.turns.end()


def _changing(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: _Connection, /, *args: Any, **kwargs: Any) -> Any:
        vars(self)["is_changed"] = True
        return method(self, *args, **kwargs)

    return call


for _name, _method in vars(sqlite3.Connection).items():
    if callable(_method) and not _name.startswith("_") and _name not in {*_HARMLESS_METHODS, *vars(_Connection)}:
        setattr(_Connection, _name, _changing(_method))


class _Cursor(SQLiteCursorWrapper):
    connection: Any

    def execute(self, query: Any, params: Any = None) -> Any:
        return self._run(super().execute, query, params)

    def executemany(self, query: Any, param_list: Any) -> Any:
        return self._run(super().executemany, query, param_list)

    def fetchone(self) -> Any:
        return self.connection._then_end_turn(super().fetchone)

    def fetchall(self) -> Any:
        return self.connection._then_end_turn(super().fetchall)

    def close(self) -> None:
        self.connection._then_end_turn(super().close)

    def executescript(self, script: str, /) -> Any:
        self.connection.is_changed = True
        return super().executescript(script)

    def _run(self, execute: Callable[[Any, Any], Any], query: object, params: object) -> Any:
        if not (isinstance(query, str) and _PLAIN_STATEMENT.match(query)):
            self.connection.is_changed = True
        elif _WRITE.match(query):
            self.connection._begin_turn()
        try:
            return execute(query, params)
        finally:
            if self.description is None:  # A write that returns rows ends only when they have been read.
                self.connection._end_turn()
