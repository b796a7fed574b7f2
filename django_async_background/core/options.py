"""Task options: their names, defaults and accepted values."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, TypedDict

from django.conf import settings

from ..compat.tasks import Task, is_task
from ..durations import parse_duration
from ..exceptions import InvalidOption, suggestion
from .backoff import BACKOFF_KINDS, Backoff, BackoffFunction
from .dotted_paths import path_of

Duration = float | timedelta | str
Key = str | Callable[..., object]

_DEFAULT_BACKOFF = Backoff()


class Rate(NamedTuple):
    """A rate limit: at most `starts` jobs start in any `period` seconds."""

    starts: int
    period: float


class Handler(NamedTuple):
    """The task that `on_failure` names."""

    target: Any  # a task, or its name
    overrides: object = ()  # Two tasks are equal even if `using` has given them different options.

    def __str__(self) -> str:
        return self.target if isinstance(self.target, str) else str(self.target.module_path)


class Options(TypedDict, total=False):
    """Task options as users write them."""

    priority: int
    queue_name: str
    max_attempts: int
    backoff: Duration | Backoff | Mapping[str, Any] | BackoffFunction
    retry_on: type[BaseException] | str | tuple[type[BaseException] | str, ...] | list[type[BaseException] | str] | None
    timeout: Duration | None
    process: bool
    on_interrupt: Literal["retry", "fail"]
    unique: bool
    debounce: Duration | None
    unique_key: Key | None
    max_running: int | None
    rate: str | None
    key: Key | None
    kill_after: Duration
    expires: Duration | datetime | None
    on_failure: "Task[..., Any] | str | None"


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """Every task option, parsed. Build a Policy from merged `parse_options` results."""

    priority: int = 0
    queue_name: str = "default"
    max_attempts: int = 1
    backoff: BackoffFunction = _DEFAULT_BACKOFF
    retry_on: tuple[str, ...] | None = None  # class paths, which can be matched without an import
    timeout: float | None = None
    process: bool = False
    on_interrupt: Literal["retry", "fail"] = "retry"
    unique: bool = False
    debounce: float | None = None
    unique_key: Key | None = None
    max_running: int | None = None
    rate: Rate | None = None
    key: Key | None = None
    kill_after: float = 1  # how long the job may take to stop, once it has been told to
    expires: float | datetime | None = None
    on_failure: Handler | None = None


OPTION_NAMES = tuple(field.name for field in fields(Policy))
DEFAULT_POLICY = Policy()
# What other queues call our options.
_NAMES_IN_OTHER_QUEUES = {
    **dict.fromkeys(("countdown", "delay", "eta"), ".using(run_after=...)"),
    **dict.fromkeys(("max_retries", "retries"), "max_attempts, which counts the first attempt too"),
    "bind": "takes_context",
    "link_error": "on_failure",
    "soft_time_limit": "timeout, with kill_after for the time to clean up",
    "time_limit": "timeout",
}


def parse_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Parse each option with `parse_option`."""
    return {name: parse_option(name, value) for name, value in options.items()}


def parse_option(name: str, value: object) -> Any:
    """The value as `Policy` holds it. Raises InvalidOption for an unknown name or a bad value."""
    if name not in _PARSERS:
        our_name = _NAMES_IN_OTHER_QUEUES.get(name)
        hint = f" Use {our_name}." if our_name else suggestion(name, (*OPTION_NAMES, "run_after"))
        raise InvalidOption(f"Unknown task option {name!r}.{hint}")
    if value is None and getattr(DEFAULT_POLICY, name) is None:
        return None
    try:
        return _PARSERS[name](value)
    except ValueError as error:
        raise InvalidOption(f"{name} {error}") from None


def parse_count(value: object) -> int:
    """A whole number of 1 or more that fits in 32 bits. Raises ValueError otherwise."""
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value < 2**31:
        raise ValueError(f"must be a whole number of 1 or more, not {value!r}.")
    return value


def parse_flag(value: object) -> bool:
    """True or False. Raises ValueError for any other value."""
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}.")
    return value


def parse_queue_name(value: object) -> str:
    """A valid queue name. Raises ValueError otherwise."""
    if not isinstance(value, str) or not 0 < len(value) <= 200 or not value.isprintable():
        raise ValueError(f"must be a name of 1 to 200 printable characters, not {value!r}.")
    return str(value)


def parse_positive_duration(value: object) -> float:
    """Like `parse_duration`, but zero raises ValueError too."""
    if not (seconds := parse_duration(value)):
        raise ValueError("must be longer than zero.")
    return seconds


def _priority(value: object) -> int:
    if not isinstance(value, int | float) or isinstance(value, bool) or value not in range(-100, 101):
        raise ValueError("must be a whole number between -100 and 100.")
    return int(value)


def _backoff(value: object) -> BackoffFunction:
    if isinstance(value, Backoff):
        return _backoff_from_fields(asdict(value))
    if callable(value):
        return value
    if isinstance(value, Mapping):
        return _backoff_from_fields(value)
    if value in BACKOFF_KINDS:
        return _backoff_from_fields({"kind": value})
    if isinstance(value, str) and not value[:1].isdigit():
        if "." in value and callable(function := _imported(value)):
            return function  # type: ignore[no-any-return]
        raise ValueError(f"{value!r} is not a kind of backoff.{suggestion(value, BACKOFF_KINDS)}")
    return _backoff_from_fields({"kind": "fixed", "delay": value})


def _backoff_from_fields(value: Mapping[str, Any]) -> Backoff:
    given = asdict(Backoff()) | dict(value)
    has_unknown_field = len(given) > len(fields(Backoff))
    if has_unknown_field or given["kind"] not in BACKOFF_KINDS:
        raise ValueError(f"takes a kind ({', '.join(BACKOFF_KINDS)}), delay, cap, jitter and factor, not {value!r}.")
    jitter = None if given["jitter"] is None else parse_flag(given["jitter"])
    factor = given["factor"]
    if isinstance(factor, bool) or not isinstance(factor, int | float) or not 1 <= factor < math.inf:
        raise ValueError(f"takes a factor of 1 or more, not {factor!r}.")
    if factor != _DEFAULT_BACKOFF.factor and given["kind"] != "exponential":
        raise ValueError(f"takes a factor only with the kind 'exponential', not with {given['kind']!r}.")
    return Backoff(given["kind"], parse_duration(given["delay"]), parse_duration(given["cap"]), jitter, factor)


def _retry_on(value: object) -> tuple[str, ...]:
    paths = []
    for item in value if isinstance(value, list | tuple) else [value]:
        kind = item
        if isinstance(item, str):
            kind = _imported(item if "." in item else f"builtins.{item}")
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise ValueError(f"takes exception classes or their dotted paths, not {item!r}.")
        paths.append(path_of(kind))
    return tuple(paths)


def _imported(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise ValueError(f"names {path!r}, which does not import: {error}") from None


def _on_interrupt(value: object) -> object:
    if value not in ("retry", "fail"):
        raise ValueError(f"must be 'retry' or 'fail', not {value!r}.")
    return value


def _key(value: object) -> object:
    if not (callable(value) or (isinstance(value, str) and value)):
        raise ValueError(f"must be a format string such as '{{account_id}}' or a function, not {value!r}.")
    return value


def _expires(value: object) -> float | datetime:
    if not isinstance(value, datetime):
        return parse_positive_duration(value)
    if settings.USE_TZ and value.utcoffset() is None:
        raise ValueError(f"must be a length of time or an aware datetime, not the naive {value}.")
    return value


def _on_failure(value: object) -> Handler:
    if not (is_task(value) or (isinstance(value, str) and value)):
        raise ValueError(f"must be a task or its dotted path, not {value!r:.80}.")
    return Handler(value, getattr(value, "overrides", ()))


def _rate(value: object) -> Rate:
    starts, _, period = (part.strip() for part in str(value).partition("/"))
    try:
        duration = period if period[0].isdigit() else f"1{period}"  # "m" means "1m"
        return Rate(parse_count(int(starts)), parse_positive_duration(duration))
    except (ValueError, IndexError):
        raise ValueError(f"must look like '100/m', '5/s' or '20/10m', not {value!r}.") from None


_PARSERS: dict[str, Callable[[object], object]] = {
    "priority": _priority,
    "queue_name": parse_queue_name,
    "max_attempts": parse_count,
    "backoff": _backoff,
    "retry_on": _retry_on,
    "timeout": parse_positive_duration,
    "process": parse_flag,
    "on_interrupt": _on_interrupt,
    "unique": parse_flag,
    "debounce": parse_positive_duration,
    "unique_key": _key,
    "max_running": parse_count,
    "rate": _rate,
    "key": _key,
    "kill_after": parse_positive_duration,
    "expires": _expires,
    "on_failure": _on_failure,
}
