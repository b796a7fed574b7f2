"""What each key of an entry accepts. The key's name is put before a parser's error message."""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from ..compat.tasks import is_task
from ..config.workers import parse_number
from ..core.json_size import MAX_DEPTH
from ..core.options import OPTION_NAMES, parse_count, parse_flag, parse_option
from ..durations import parse_duration
from ..exceptions import InvalidOption, suggestion
from ..timing import Interval
from .commands import parse_command
from .declarations import Ambiguous
from .yaml_scalars import plain_value

# The keys that take a number or a flag, which mean the same with and without quotes.
_FLAGS = ("enabled", "catch_up", "process", "unique")
_NUMBERS = ("worker", "priority", "max_attempts", "max_running", "every", "jitter", "timeout", "debounce", "backoff")
_TEXTS = ("queue_name", "key", "unique_key")  # An unquoted 2024 is a name here.
_CODES = {"task": "E105", "command": "E105", "args": "E107", "kwargs": "E107", "worker": "E109"}
_TIMING_KEYS = ("every", "cron", "timezone", "jitter", "catch_up")


def parse_field(key: str, value: object) -> Any:
    """Return the parsed value of one key. Raises ValueError with a message that names the key."""
    if key in _FLAGS or key in _NUMBERS:
        value = _unquoted(value)
    elif key in _TEXTS and type(value) is int:
        value = str(value)
    if key == "backoff" and isinstance(value, Mapping):
        value = {name: _unquoted(inner) for name, inner in value.items()}
    try:
        return PARSERS[key](value)
    except InvalidOption:
        raise
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None


def problem_code(key: str) -> str:
    """Return the code of the system check that reports a bad value for this key."""
    return "E106" if key in _TIMING_KEYS else _CODES.get(key, "E108")


def _unquoted(value: object) -> object:
    """Return the number or flag that a text spells, or else the value itself."""
    meant = plain_value(value.strip()) if isinstance(value, str) else None
    if isinstance(meant, Ambiguous):
        meant = meant.flag
    return meant if isinstance(meant, int | float) else value


def _worker(value: object) -> int:
    return parse_number(parse_count(value))  # `parse_number` alone would take text such as 010.


def _target(value: object) -> object:
    target = value
    if isinstance(value, str):
        try:
            target = pkgutil.resolve_name(value.strip())
            if inspect.ismodule(target):  # A package may export a task under its module's name.
                package, _, name = target.__name__.rpartition(".")
                target = getattr(sys.modules.get(package), name, target)
        except (Exception, SystemExit) as error:
            near = suggestion(error.name, dir(error.obj)) if isinstance(error, AttributeError) else ""
            raise ValueError(
                f"{value!r} does not import: {type(error).__name__}: {error}.{near or ' Give its full dotted path.'}"
            ) from None
    # The qualified name of a lambda or a nested function has "<lambda>" or "<locals>" in it.
    is_importable_function = inspect.isfunction(target) and "<" not in target.__qualname__
    if not (is_task(target) or is_importable_function):
        raise ValueError(f"must be a task or a function defined at the top of a module, not {value!r}.")
    return target


def _args(value: object) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list, such as [{value!r:.60}].")
    _refuse_ambiguous(value)
    return tuple(value)


def _kwargs(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError(f"must be a mapping from parameter names to values, not {value!r:.60}.")
    _refuse_ambiguous(value)
    return dict(value)


def _refuse_ambiguous(value: object, depth: int = 0) -> None:
    if isinstance(value, Ambiguous):
        other = "the number in plain digits" if value.flag is None else str(value.flag).lower()
        raise ValueError(f'has an unquoted {value}, which YAML reads in more than one way. Write "{value}" or {other}.')
    if isinstance(value, dict | list) and depth < MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            _refuse_ambiguous(inner, depth + 1)


def _every(value: object) -> Interval:
    if isinstance(value, str) and len(value.split()) == 5 and "*" in value:
        raise ValueError(f"takes a length of time. For {value!r}, use `cron`.")
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]+):([0-9]+)", value)):
        raise ValueError(f"{value!r} needs units. Write {match[1]}h{match[2]}m or {match[1]}m{match[2]}s.")
    return Interval.parse(value)


def parse_zone(value: object) -> ZoneInfo:
    """Return the time zone with this name. Raises ValueError."""
    try:
        return value if isinstance(value, ZoneInfo) and value.key else ZoneInfo(str(value).strip())
    except (KeyError, ValueError, OSError):
        advice = suggestion(value, available_timezones()) or " Give a name such as 'Europe/Berlin'."
        raise ValueError(f"{value!r} is not a known time zone.{advice}") from None


def _catch_up(value: object) -> float:
    if isinstance(value, bool):
        return inf if value else 0
    try:
        return parse_duration(value)
    except ValueError:
        raise ValueError(f"must be true, false or a length of time such as '1h', not {value!r}.") from None


PARSERS: dict[str, Callable[[object], object]] = {
    "task": _target,
    "command": parse_command,
    "args": _args,
    "kwargs": _kwargs,
    "worker": _worker,
    "every": _every,
    "cron": lambda value: value,  # `read_entry` parses this, once the time zone is known.
    "timezone": parse_zone,
    "jitter": parse_duration,
    "catch_up": _catch_up,
    "enabled": parse_flag,
    **{name: partial(parse_option, name) for name in OPTION_NAMES},
}
