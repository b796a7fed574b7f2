"""The types that a job can carry besides JSON's own: the built-in ones, and the registered ones."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from django.db.models import Model, QuerySet
from django.utils.dateparse import parse_duration
from django.utils.duration import duration_iso_string

from .dotted_paths import path_of

_T = TypeVar("_T")

JSON_TYPES = frozenset({str, int, float, bool, type(None), list, tuple, dict})
_LONGEST_NAME = 100


class ValueType(NamedTuple):
    """How the values of one class are stored. The name is stored with them, so it never changes."""

    name: str
    kind: type
    encode: Callable[[Any], object]
    decode: Callable[..., Any]
    # What the encoded form leaves out. `decode` gets these as keyword arguments.
    details: Callable[[Any], dict[str, Any]] | None = None


def _zone_and_fold(value: datetime | time) -> dict[str, Any]:
    """ISO 8601 has only the offset, with which arithmetic would ignore daylight saving time."""
    zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)  # zoneinfo, or pytz
    details: dict[str, Any] = {"zone": zone} if isinstance(zone, str) else {}
    return details | {"fold": 1} if value.fold else details


def _decode_datetime(text: str, zone: str | None = None, fold: int = 0) -> datetime:
    sent = datetime.fromisoformat(text).replace(fold=fold)
    if not (tzinfo := _known_zone(zone)):
        return sent
    local = sent.replace(tzinfo=tzinfo)
    # If this host has other rules for the zone, the instant matters more than the time of day.
    return local if local.utcoffset() == sent.utcoffset() else sent.astimezone(tzinfo)


def _decode_time(text: str, zone: str | None = None, fold: int = 0) -> time:
    sent = time.fromisoformat(text)
    return sent.replace(tzinfo=_known_zone(zone) or sent.tzinfo, fold=fold)


def _known_zone(key: str | None) -> ZoneInfo | None:
    try:
        return ZoneInfo(key) if key else None
    except (KeyError, ValueError, OSError):
        return None


def _encode_timedelta(value: timedelta) -> str:
    return duration_iso_string(timedelta.__pos__(value))


# Each calls the base class's method, because a subclass may write its values in another form.
_BUILT_IN = (
    ValueType("uuid", UUID, UUID.__str__, UUID),
    ValueType("decimal", Decimal, Decimal.__str__, Decimal),
    ValueType("datetime", datetime, datetime.isoformat, _decode_datetime, _zone_and_fold),
    ValueType("date", date, date.isoformat, date.fromisoformat),
    ValueType("time", time, time.isoformat, _decode_time, _zone_and_fold),
    ValueType("timedelta", timedelta, _encode_timedelta, parse_duration),
    ValueType("path", Path, Path.__str__, Path),
    ValueType("purepath", PurePath, PurePath.__str__, PurePosixPath),
    ValueType("windowspath", PureWindowsPath, PureWindowsPath.__str__, PureWindowsPath),
)

by_name = {each.name: each for each in _BUILT_IN}
_by_class = {each.kind: each for each in _BUILT_IN}
# The registered classes whose values the JSON encoder would take for its own, such as a StrEnum.
resembling_json: set[type] = set()


def type_of(value: object) -> ValueType | None:
    """The type that stores the value: that of its class, or of the nearest base class that has one."""
    for kind in type(value).__mro__:
        if found := _by_class.get(kind):
            return found
    return None


def register_type(kind: type[_T], name: str, *, encode: Callable[[_T], object], decode: Callable[[Any], _T]) -> None:
    """Let instances of `kind` be arguments and results. Call this in the site and in the workers.

    `encode` turns an instance into any value that a job can carry, and `decode` turns that back.
    `name` is stored with the jobs. Raises TypeError or ValueError if the type cannot be registered.
    """
    if not isinstance(kind, type):
        raise TypeError(f"register_type takes a class, not {kind!r:.80}.")
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise ValueError(f"A type's name must be 1 to {_LONGEST_NAME} printable characters, not {name!r:.120}.")
    for role, function in (("encode", encode), ("decode", decode)):
        if not callable(function):
            raise TypeError(f"{role} must be a function of one value, not {function!r:.80}.")
    if kind in JSON_TYPES or kind is object or any(kind is each.kind for each in _BUILT_IN):
        raise ValueError(f"The way that {kind.__name__} is stored cannot be changed. Register a subclass.")
    if issubclass(kind, Model | QuerySet):
        raise ValueError(f"{kind.__name__} cannot be registered, as a job would get stale rows. Pass primary keys.")
    # A module that is imported twice registers a new class with the same path.
    if (taken := by_name.get(name)) and path_of(taken.kind) != path_of(kind):
        raise ValueError(f"The name {name!r} already belongs to the type {path_of(taken.kind)}. Choose another.")
    if issubclass(kind, str | int | float | Mapping | Sequence):
        resembling_json.add(kind)
    by_name[name] = _by_class[kind] = ValueType(name, kind, encode, decode)
