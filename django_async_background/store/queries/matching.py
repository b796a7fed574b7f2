"""Which jobs a filter matches. SQL narrows the jobs down, and Python checks what SQL cannot."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from ...core.error_patterns import kind_of
from ...core.jobs import Job, State
from ...masking import MASK, masked_arguments
from .. import lane_sql

Condition = tuple[str, dict[str, Any]]

_SHORTEST_ID = 6  # Every id starts with the time, so a shorter start would match most jobs.
_LONGEST_PATTERN = 200
_JSON_WORD = re.compile(r"-?\d[\d.e+-]*|true|false|null")
# SQL's `lower` knows only ASCII, and a list may print a colon after the error's class, or one space for several.
_LEFT_TO_PYTHON = re.compile(r"[^\x00-\x7f]+|:?\s+")
_SQL_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    states: tuple[State, ...] = tuple(State)
    task: str | None = None
    task_suffix: str | None = None  # the last parts of the task's dotted name
    queue: str | None = None
    worker: int | None = None
    exception: str | None = None
    error_kind: str | None = None  # see core/error_patterns.py
    search: str | None = None  # in the error's class or message, or the start of an id
    argument: str | None = None  # a whole value that is not masked, at any depth
    anywhere: str | None = None  # as `search` or as `argument`
    since: float | None = None  # of the time that orders the state: due, started or finished
    until: float | None = None
    enqueued_before: float | None = None

    @property
    def reads_arguments(self) -> bool:
        return self.argument is not None or self.anywhere is not None

    @property
    def needs_check(self) -> bool:
        """Whether the SQL conditions can let through a job that `check` refuses."""
        return self.reads_arguments or bool(self.search) or self.error_kind is not None


def conditions(wanted: Filter) -> dict[str, Condition]:
    """The SQL for each part of the filter, apart from the states."""
    suffix = wanted.task_suffix
    simple = {
        "task": (wanted.task, "task || '' = :task"),  # The concatenation keeps the planner on the listing's index.
        "suffix": (suffix and f"%.{_escaped(suffix).translate(_SQL_LOWER)}", _like("'.' || lower(task)", "suffix")),
        "queue": (wanted.queue, lane_sql.expand("lane_queue(lane) = :queue")),
        "worker": (wanted.worker, "worker = :worker"),
        "exception": (wanted.exception, "exception || '' = :exception"),
        "error_kind": (wanted.error_kind, "exception || '' <> ''"),
        "since": (wanted.since, "at >= :since"),
        "until": (wanted.until, "at <= :until"),
        "before": (wanted.enqueued_before, "enqueued <= :before"),
    }
    found = {name: (sql, {name: value}) for name, (value, sql) in simple.items() if value is not None}
    if wanted.search:
        found["search"] = _either(_id_starts(wanted.search, "search_id"), _error_may_have(wanted.search, "search"))
    if wanted.argument is not None:
        found["argument"] = _arguments_may_have(wanted.argument, "argument")
    if (text := wanted.anywhere) is not None:
        in_id = [_id_starts(text, "any_id")] if len(text) >= _SHORTEST_ID else []
        in_error = _error_may_have(text, "any_error")
        in_arguments = [_arguments_may_have(value, f"any_value{n}_") for n, value in enumerate(_readings(text))]
        found["anywhere"] = _either(*in_id, in_error, *in_arguments)
    return found


def check(wanted: Filter, job: Job) -> bool:
    """Whether a job that meets the SQL conditions matches. It needs its payload if `reads_arguments`."""
    if wanted.error_kind is not None and kind_of(job.error) != wanted.error_kind:
        return False
    if wanted.search and not (job.id.startswith(wanted.search.lower()) or _error_has(job, wanted.search)):
        return False
    if wanted.argument is not None and not _arguments_have(job, wanted.argument):
        return False
    if (text := wanted.anywhere) is None:
        return True
    in_id = len(text) >= _SHORTEST_ID and job.id.startswith(text.lower())
    in_error = _error_has(job, text, _as_on_a_page)
    return in_id or in_error or any(_arguments_have(job, value) for value in _readings(text))


def _readings(text: str) -> list[str]:
    """The text, and also the string that it stands for if it was copied from a list with its quotes."""
    with suppress(ValueError):
        if text.startswith('"'):
            return [text, json.loads(text)]
    return [text]


def _as_on_a_page(text: str) -> str:
    """A browser shows any run of white space as one space."""
    return re.sub(r"\s+", " ", text.casefold())


def _id_starts(text: str, name: str) -> Condition:
    return _like("id", name), {name: f"{_escaped(text.lower()[:_LONGEST_PATTERN])}%"}


def _error_may_have(text: str, name: str) -> Condition:
    pattern = _LEFT_TO_PYTHON.sub("%", _escaped(text[:_LONGEST_PATTERN].rstrip(":")))
    return _like("lower(exception || ' ' || coalesce(error, ''))", name), {name: f"%{pattern.lower()}%"}


def _error_has(job: Job, text: str, fold: Callable[[str], str] = str.casefold) -> bool:
    lines = (f"{job.exception}{separator}{job.error or ''}" for separator in (" ", ": "))
    return job.exception is not None and any(fold(text) in fold(line) for line in lines)


def _arguments_may_have(text: str, name: str) -> Condition:
    """The stored JSON has the text as a whole string, or as a number between two delimiters."""
    quoted = json.dumps(text)[:_LONGEST_PATTERN]
    if not _JSON_WORD.fullmatch(text) or len(text) > _LONGEST_PATTERN:
        return _like("arguments", name), {name: f"%{_escaped(quoted)}%"}
    forms = [quoted, *(f"{before}{text}{after}" for before, after in ("[]", "[,", ",,", ",]", ":,", ":}"))]
    sql, params = _either(
        *((_like("arguments", f"{name}{n}"), {f"{name}{n}": f"%{form}%"}) for n, form in enumerate(forms))
    )
    return f"({_like('arguments', name)} AND {sql})", {name: f"%{text}%", **params}


def _arguments_have(job: Job, text: str) -> bool:
    if job.payload is None or MASK in text:
        return False
    return any(text in _values_as_text(value) for _, value in masked_arguments(job))


def _values_as_text(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values_as_text(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)


def _either(*options: Condition) -> Condition:
    params = {name: value for _, values in options for name, value in values.items()}
    return f"({' OR '.join(sql for sql, _ in options)})", params


def _like(column: str, name: str) -> str:
    return f"{column} LIKE :{name} ESCAPE '!'"


def _escaped(text: str) -> str:
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
