"""Splitting a value into plain JSON and a *type map*, and joining the two again.

The map says where the value has other types. It is kept apart from the value, so that no data can
be mistaken for a tag. It has the form of the value, and is one of these:

    null                                      plain JSON
    "uuid"                                    a value of the type with this name
    {"type": "money", "form": map, ...}       the same, with the map of its encoded form, or details
    [count, map, count, map, ...]             a list, as runs of items that have the same map
    {"keys": [runs], "values": [runs]}        a dict, in the order of its JSON
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.utils.functional import Promise

from ..exceptions import UnreadableValue
from . import value_types
from .errors import message_of
from .json_size import MAX_DEPTH, MAX_SIZE, TOO_DEEP, TOO_LARGE
from .value_types import JSON_TYPES, ValueType, type_of

TypeMap = Any


class UnsupportedType(TypeError):
    """The value holds a `part` whose type cannot be stored."""

    def __init__(self, part: object) -> None:
        super().__init__(f"Unsupported type: {type(part)}")
        self.part = part


class Splitter:
    """Splits one value. It stops as soon as the value is certain to pass a limit."""

    def __init__(self, *, sort_keys: bool = False) -> None:
        self._sort_keys = sort_keys
        self._room = MAX_SIZE + 1

    def split(self, value: Any, depth: int = 0) -> tuple[Any, TypeMap]:
        """Return the plain value and its map. Raises TypeError or ValueError."""
        kind = type(value)
        self._room -= 1 + (str.__len__(value) if issubclass(kind, str) else 0)
        if self._room < 0:
            raise ValueError(TOO_LARGE)
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if kind is str or kind is int:
            return value, None
        if kind is dict:
            return self._split_dict(value, depth + 1)
        if kind not in JSON_TYPES and (found := type_of(value)):
            return self._split_typed(found, value, depth)
        if value is None or isinstance(value, str | int | float | bytes):
            return value, None
        if isinstance(value, Promise) and hasattr(value, "casefold"):  # lazy text, not a lazy list
            return self.split(str(value), depth)
        if isinstance(value, Mapping):
            return self._split_dict(value, depth + 1)
        if isinstance(value, Sequence):
            pairs = [self.split(item, depth + 1) for item in value]
            return [plain for plain, _ in pairs], _to_runs(types for _, types in pairs)
        raise UnsupportedType(value)

    def _split_typed(self, found: ValueType, value: Any, depth: int) -> tuple[Any, TypeMap]:
        try:
            form = found.encode(value)
        except Exception as error:
            raise TypeError(f"The type {found.name!r} could not encode it: {_describe(error)}") from error
        if type(form) is not str and type_of(form) is found:
            raise TypeError(f"The type {found.name!r} encodes it as another {type(form).__name__}")
        # Only one comma or bracket follows the value and its form. Text adds no level of depth.
        self._room += 1
        plain, form_types = self.split(form, depth + (type(form) is not str))
        details = found.details(value) if found.details else {}
        if form_types:
            details["form"] = form_types
        return plain, {"type": found.name, **details} if details else found.name

    def _split_dict(self, value: Mapping[Any, Any], depth: int) -> tuple[Any, TypeMap]:
        plain: dict[str, Any] = {}
        key_maps: dict[str, TypeMap] = {}
        value_maps: dict[str, TypeMap] = {}
        for key, item in value.items():
            text, key_types = self.split(key, depth) if type(key) is str else self._split_key(key, depth)
            if text in plain and (key_types or text in key_maps):
                raise TypeError("Two keys of a dict have the same text")
            if key_types:
                key_maps[text] = key_types
            plain[text], value_maps[text] = self.split(item, depth)
        if self._sort_keys:
            plain = dict(sorted(plain.items()))
        types = {"keys": _to_runs(map(key_maps.get, plain))} if key_maps else {}
        if runs := _to_runs(map(value_maps.get, plain)):
            types["values"] = runs
        return plain, types or None

    def _split_key(self, key: object, depth: int) -> tuple[str, TypeMap]:
        plain, types = self.split(key, depth)
        if isinstance(plain, str):
            return str.__str__(plain), types
        if not types and not isinstance(plain, int | float | None):
            raise TypeError(f"keys must be text, numbers or values of a registered type, not {type(key).__name__}")
        # A key is text in JSON, so a key with any other form is written as JSON inside that text.
        text = json.dumps(plain, separators=(",", ":"))
        self._room -= len(text) - 1 if isinstance(plain, int) else 0
        return text, types and {"json": types}


def join(plain: Any, types: TypeMap) -> Any:
    """Give decoded JSON its types again. This changes `plain`. Raises UnreadableValue."""
    if types is None:
        return plain
    if isinstance(types, str):
        return _decode(types, plain, {})
    if isinstance(types, list):
        return _join_runs(plain, types)
    if "type" in types:
        details = {name: value for name, value in types.items() if name not in ("type", "form")}
        return _decode(types["type"], join(plain, types.get("form")), details)
    if "json" in types:
        return join(json.loads(plain), types["json"])
    keys = _join_runs(list(plain), types["keys"]) if "keys" in types else plain
    return dict(zip(keys, _join_runs(list(plain.values()), types.get("values", [])), strict=True))


def _to_runs(maps: Iterable[TypeMap]) -> list[Any] | None:
    runs: list[Any] = []
    for types in maps:
        if runs and runs[-1] == types:
            runs[-2] += 1
        else:
            runs += 1, types
    if runs and runs[-1] is None:
        del runs[-2:]
    return runs or None


def _join_runs(items: list[Any], runs: list[Any]) -> list[Any]:
    start = 0
    for count, types in zip(runs[::2], runs[1::2], strict=True):
        if types is not None and count == 1:
            items[start] = join(items[start], types)
        elif types is not None:
            items[start : start + count] = [join(item, types) for item in items[start : start + count]]
        start += count
    return items


def _decode(name: str, form: Any, details: dict[str, Any]) -> Any:
    if not (found := value_types.by_name.get(name)):
        raise UnreadableValue(
            f"The type {name!r} is not registered in this process. "
            "Call register_type in a module that the task's module imports, or in AppConfig.ready."
        )
    try:
        return found.decode(form, **details)
    except Exception as error:
        raise UnreadableValue(f"The type {name!r} could not decode its value: {_describe(error)}") from error


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {message_of(error)}"
