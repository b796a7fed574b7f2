"""Whether a job has state in a database session, which it would lose with its connection."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from django.db.backends.utils import CursorWrapper

from .plain_reads import PlainReads, name_array

_FLAGS = re.IGNORECASE | re.DOTALL
_STATEMENT = r"(?:^|;)(?:\s|/\*.*?\*/|--[^\n]*+)*+"

# PostgreSQL cannot list a session's custom settings, so the statements that make them are noted.
_POSTGRES_STATE = re.compile(
    _STATEMENT + r"(?:SET\s++(?!LOCAL\b|TRANSACTION\b|CONSTRAINTS\b)|(?:DO|CALL|LOAD|PREPARE)\b)"
    r"|\b(?:set_config\s*\((?![^()]*,\s*true\s*\))|setseed\b|dblink_connect)",
    _FLAGS,
)
# Other databases cannot be asked at all, so only plain queries count as leaving no state.
_OTHER_STATE = re.compile(
    _STATEMENT + r"(?!$|\(|(?:SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|SAVEPOINT|RELEASE|ROLLBACK|COMMIT)\b)"
    r"|\bGET_LOCK\b|\bDBMS_|:=|\bINTO\s+@",
    _FLAGS,
)
# What no reset undoes, in lower case. A custom setting, for one, becomes '' and is never unknown again.
_LASTING = re.compile(r"""set(?:_config\s*\((?!\s*'\w+')|seed\b|\s+(?:local\s+|session\s+)?"?\w+"?\.)""")
_CALL = re.compile(r'\b(\w++)"?\s*\(')

# The first column says that there is state, and the second that there may be.
_FIRST_LOOK = """
    SELECT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
        OR EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable)
        OR EXISTS (SELECT FROM pg_listening_channels()),
        pg_my_temp_schema() <> 0
        OR EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = ANY (%s::name[]) AND provolatile = 'v')
"""
# This takes the server several times as long to plan, and few jobs need it.
_CLOSER_LOOK = """
    SELECT pg_my_temp_schema() <> 0 AND EXISTS (
            SELECT FROM pg_catalog.pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema()
        )
        -- A volatile function of the project's own may have changed a setting.
        OR EXISTS (
            SELECT FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language ON pg_language.oid = prolang
            WHERE proname = ANY (%s::name[]) AND provolatile = 'v' AND lanname NOT IN ('c', 'internal')
                AND pronamespace <> 'pg_catalog'::regnamespace AND (prosrc ~* '\\mset(_config)?\\M' OR prosrc = '')
        )
"""


class SessionState:
    """Follows the cursors and the statements of one `DatabaseWrapper`."""

    def __init__(self, wrapper: Any, *, reads_statements: bool) -> None:
        self._wrapper = wrapper
        self._reads_statements = reads_statements
        self._cursors: WeakSet[Any] = WeakSet()
        self._functions: set[str] = set()
        self._changed = False
        self._plain_reads: PlainReads | None = None
        self.outlasts_reset = False  # whether PostgreSQL would still show a trace of the job after a reset
        # Above zero while the backend sets up a connection or a cursor. It repeats those statements
        # for the next connection, so they do not count.
        self.setting_up = 0
        self.is_querying = False

    def watch_driver(self, raw: Any) -> None:
        """Follow a new connection, until `leave_driver`."""
        if self._reads_statements and hasattr(raw, "pgconn"):
            self._plain_reads = PlainReads(raw, lambda: bool(self.is_querying or self.setting_up))

    def leave_driver(self) -> None:
        """Stop following the connection."""
        if plain_reads := self._plain_reads:
            self._plain_reads = None
            plain_reads.stop()

    def watch(self, cursor: Any) -> None:
        """Follow a cursor that Django has just made."""
        if not isinstance(cursor, CursorWrapper):
            self._changed = True
            return
        self._cursors.add(cursor.cursor)
        vars(cursor)["_session_state"] = self
        cursor.__class__ = _watched(type(cursor))  # type: ignore[arg-type,unused-ignore]

    def note_closed(self, cursor: Any) -> None:
        """Stop following a driver's cursor."""
        self._cursors.discard(cursor)

    def execute(self, execute: Callable[..., Any], sql: object, *args: Any) -> Any:
        """Run a statement through this method of a cursor."""
        self.note_statement(sql)
        self.is_querying = True
        try:
            return execute(sql, *args)
        finally:
            self.is_querying = False

    def note_statement(self, sql: object) -> None:
        """Record what a statement may leave in the session."""
        if self._plain_reads:  # A receiver of `connection_created` may take a lock too.
            self._plain_reads.note(sql)
        if self.setting_up:
            return
        vendor = self._wrapper.vendor
        if hasattr(sql, "as_string"):
            sql = sql.as_string(self._wrapper.connection)
        if vendor == "postgresql" and not self.outlasts_reset:
            text = str(sql).lower()
            self.outlasts_reset = bool(_LASTING.search(text)) or "dblink_connect" in text or text.startswith("load")
        if not self._reads_statements or self._changed:
            return
        if not isinstance(sql, str):
            self._changed = True
        elif vendor == "postgresql":
            self._changed = bool(_POSTGRES_STATE.search(sql))
            self._functions.update(map(str.lower, _CALL.findall(sql)))
        elif not (vendor == "sqlite" and sql.startswith("BEGIN")):  # `atomic()` sends this.
            self._changed = bool(_OTHER_STATE.search(sql))

    @property
    def has_sent_only_selects(self) -> bool:
        """False if that is not known."""
        return bool(self._plain_reads and self._plain_reads.has_only_selects)

    def is_needed(self) -> bool:
        """Whether the job would notice if its connection were replaced. This may ask the server."""
        wrapper, raw = self._wrapper, self._wrapper.connection
        if raw is None:
            return bool(wrapper.in_atomic_block)
        if wrapper.in_atomic_block or not wrapper.autocommit or self._cursors or self._changed:
            return True
        if wrapper.vendor != "postgresql":
            return getattr(raw, "in_transaction", False) is True
        try:
            if raw.info.transaction_status:  # Zero means idle.
                return True
            if self._plain_reads and self._plain_reads.has_only_read(partial(_ask, raw)):
                return False
            names = name_array(self._functions)
            has_state, may_have_state = _ask(raw, _FIRST_LOOK % names)
            return has_state or (may_have_state and _ask(raw, _CLOSER_LOOK % names)[0])
        except Exception:
            return True  # If the session is lost, the job must get the error and not a new session.

    def close_cursors(self) -> None:
        """Close what is still open. The garbage collector would do so in another job's transaction."""
        while self._cursors:
            with suppress(Exception):
                self._cursors.pop().close()

    def forget(self) -> None:
        """Start again, for a new connection."""
        self._cursors.clear()
        self._functions.clear()
        self._changed = self.outlasts_reset = False


def _ask(raw: Any, query: str) -> list[bool]:
    """One row of booleans. A psycopg 3 cursor would cost more than the round trip."""
    if not hasattr(raw, "pgconn"):
        with raw.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchone())
    result = raw.pgconn.exec_(query.encode(raw.info.encoding))
    if result.error_message:
        raise raw.OperationalError(result.error_message)
    return [result.get_value(0, column) == b"t" for column in range(result.nfields)]


@cache
def _watched(base: Any) -> Any:
    """A subclass of this cursor class that reports to a SessionState.

    An execute wrapper would be simpler, but the job could see it and remove it.
    """

    class Watched(base):  # type: ignore[misc]
        def _execute(self, sql: Any, *args: Any) -> Any:
            return self._session_state.execute(super()._execute, sql, *args)

        def _executemany(self, sql: Any, *args: Any) -> Any:
            return self._session_state.execute(super()._executemany, sql, *args)

        def callproc(self, *args: Any, **kwargs: Any) -> Any:
            self._session_state.note_statement("CALL")
            return super().callproc(*args, **kwargs)

        def close(self) -> Any:
            self._session_state.note_closed(self.cursor)
            return getattr(super(), "close", self.cursor.close)()

    return Watched
