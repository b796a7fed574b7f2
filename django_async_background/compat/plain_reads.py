"""Whether a job has only read ordinary tables on PostgreSQL, which leaves nothing in its session.

Asking the session instead means reading pg_locks, which costs the server more than most queries do.
"""

import re
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

_WORD = re.compile(r"[\w$]+")
# One SELECT, in which each quoted name is a single word.
_SELECT = re.compile(r"""SELECT (?:[^";]++|"[\w$]++")*+""")
_MOST_WORDS = 2000
_MOST_ANSWERS = 500
_MAX_AGE = 60.0  # A migration may replace a table with a view.
# Whether a SELECT with these words may run other code. PostgreSQL's own objects have ids below 16384.
_MAY_RUN_CODE = """
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_proc WHERE proname = ANY ({0}::name[]) AND (provolatile = 'v' OR oid >= 16384)
    ) OR EXISTS (
        SELECT FROM pg_catalog.pg_class
        WHERE relname = ANY ({0}::name[]) AND oid >= 16384 AND (relkind IN ('v', 'f') OR relrowsecurity)
    )
"""

_answers: dict[object, tuple[float, bool]] = {}  # by database and words, with the time when they expire


class PlainReads:
    """Follows one psycopg 3 connection, whose every exchange with the server goes through `wait`."""

    def __init__(self, raw: Any, is_reported: Callable[[], bool]) -> None:
        """`is_reported` says whether the current exchange is for a statement that `note` gets."""
        self._raw = raw
        self._words: set[str] | None = set()  # None once the job has done anything else
        self._original = vars(raw).get("wait")
        raw.wait = partial(self._wait, raw.wait, is_reported)

    def note(self, sql: object) -> None:
        """Record a statement."""
        words = self._words
        if words is not None and len(words) < _MOST_WORDS and isinstance(sql, str) and _SELECT.fullmatch(sql):
            words.update(_WORD.findall(sql), _WORD.findall(sql.lower()))
        else:
            self._words = None

    @property
    def has_only_selects(self) -> bool:
        """Whether each statement was a SELECT, whatever it has named."""
        return self._words is not None

    def has_only_read(self, ask: Callable[[str], list[bool]]) -> bool:
        """Whether plain reads are all that the job has done. `ask` runs a query and returns its row."""
        if self._words is None or "into" in self._words:
            return False
        pgconn, now = self._raw.pgconn, time.monotonic()
        key = pgconn.host, pgconn.port, pgconn.db, frozenset(self._words)
        expires, may_run_code = _answers.get(key, (0, True))
        if now > expires:
            [may_run_code] = ask(_MAY_RUN_CODE.format(name_array(self._words)))
            if len(_answers) >= _MOST_ANSWERS:
                _answers.clear()
            _answers[key] = now + _MAX_AGE, may_run_code
        return not may_run_code

    def stop(self) -> None:
        """Leave the connection as it was."""
        vars(self._raw).pop("wait", None)
        if self._original:
            self._raw.wait = self._original

    def _wait(self, wait: Callable[..., Any], is_reported: Callable[[], bool], /, *args: Any, **kwargs: Any) -> Any:
        if not is_reported():
            self._words = None
        return wait(*args, **kwargs)


def name_array(words: Iterable[str]) -> str:
    """An SQL array of names. They must be single words, since nothing is escaped."""
    return "'{" + ",".join(f'"{word}"' for word in words) + "}'"
