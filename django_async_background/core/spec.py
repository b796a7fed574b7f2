"""The options that are stored with a job."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from ..durations import format_duration
from .backoff import Backoff
from .options import DEFAULT_POLICY, OPTION_NAMES, Handler, Policy, Rate, parse_option

_IN_CODE = "(function)"
_IN_OWN_COLUMNS = ("priority", "queue_name")


class Spec(NamedTuple):
    """What a job records about its task when it is enqueued.

    With the spec, a job's row is enough to recover the job and to show it, without the task's code.
    """

    params: tuple[str, ...]  # the names of the positional arguments, with a `*rest` last
    options: Mapping[str, Any]  # the options that differ from the defaults, as JSON values
    policy: Policy
    backoff_in_code: bool  # The backoff is a function, which the worker takes from the task's code.
    unknown: tuple[str, ...]  # options from a newer release, which `policy` leaves out

    @staticmethod
    def encode(params: tuple[str, ...], policy: Policy) -> str:
        """The JSON `[params, options]` that is stored with a job."""
        options = {}
        for name in OPTION_NAMES:
            value = getattr(policy, name)
            in_own_column = name in _IN_OWN_COLUMNS or isinstance(value, datetime)
            if not in_own_column and value != getattr(DEFAULT_POLICY, name):
                options[name] = _to_json(value)
        return json.dumps([params, options], separators=(",", ":"))

    @staticmethod
    @lru_cache(maxsize=1024)
    def decode(text: str) -> "Spec":
        """Read a stored spec. An option that this release cannot read is listed in `unknown`."""
        params, options = json.loads(text)
        values, unknown = {}, []
        for name, stored in options.items():
            try:
                values[name] = _from_json(name, stored)
            except (ValueError, TypeError):
                unknown.append(name)
        return Spec(tuple(params), options, Policy(**values), options.get("backoff") == _IN_CODE, tuple(unknown))

    def describe_options(self) -> dict[str, str]:
        """The options as people read them."""
        return {
            name: json.dumps(value) if name in self.unknown else _describe(name, value)
            for name, value in self.options.items()
        }


def _describe(name: str, value: Any) -> str:
    if name in ("timeout", "debounce", "expires", "kill_after"):
        return format_duration(value)
    if name == "rate":
        starts, period = value
        return f"{starts} / {format_duration(period)}"
    if name == "backoff" and isinstance(value, dict):
        factor = f", factor {value['factor']:g}" if value.get("factor", 2) != 2 else ""
        return f"{value['kind']}, {format_duration(value['delay'])}{factor}"
    return ", ".join(value) if isinstance(value, list) else str(value)


def _to_json(value: object) -> object:
    if isinstance(value, Backoff):
        return asdict(value)
    if isinstance(value, Handler):
        return str(value)
    return _IN_CODE if callable(value) else value


def _from_json(name: str, stored: Any) -> Any:
    """Parse a stored option, without importing anything that it names.

    Raises ValueError or TypeError if this release does not know the option, or this form of it.
    """
    match name, stored:
        case "backoff", dict():
            return parse_option(name, stored)
        case "backoff", str() if stored == _IN_CODE:
            return DEFAULT_POLICY.backoff
        case "retry_on", list() if all(isinstance(path, str) for path in stored):
            return tuple(stored)
        case "rate", [int(starts), int(period) | float(period)]:
            return Rate(starts, period)
        case "backoff" | "retry_on" | "rate", _:
            raise ValueError(stored)
        case _:
            return parse_option(name, stored)
