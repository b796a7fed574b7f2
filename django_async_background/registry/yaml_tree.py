"""YAML as plain values with their line numbers.

The values are built from the parser's events. `yaml.load` would accept a repeated key, guess the
types of scalars, recurse without a limit, and drop the line numbers.
"""

from typing import Any, NamedTuple

import yaml

from .yaml_scalars import plain_value

MAX_DEPTH = 32
MAX_SIZE = 16 * 1024 * 1024  # characters, with every alias written out
_OVERHEAD = 16  # added for each value, so that many small values reach the limit too

_STRING_TAGS = ("!", "tag:yaml.org,2002:str")


class Refused(Exception):
    """The YAML is valid, but a jobs file may not contain it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Item(NamedTuple):
    """One key of a mapping, and its value."""

    key: str
    line: int
    value: Any
    anchored: bool
    repeats: list[tuple[str, int]]  # keys given twice anywhere inside the value, and their second lines


class Located(dict[str, Any]):
    """A mapping that knows the line of each key."""

    lines: dict[str, int]


def top_items(text: str) -> list[Item]:
    """Return the items of the document's mapping in order, including repeated keys."""
    return _Builder(text).document()


class _Builder:
    def __init__(self, text: str) -> None:
        self._parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)  # libyaml is optional.
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each value, its size and its height
        self._size = 0
        self._deepest = 0  # within the value that is being built
        self._repeats: list[tuple[str, int]] = []

    def document(self) -> list[Item]:
        items: list[Item] = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.MappingStartEvent) and not items:
                items = self._items(0)
            elif isinstance(event, yaml.NodeEvent) and self._value(event, 0) is not None:
                raise Refused(_line(event), "must hold one mapping from each entry's name to its keys.")
        return items

    def _next(self) -> Any:
        return self._parser.get_event()

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Refused(_line(event), f"uses *{event.anchor}, but no complete &{event.anchor} comes before it.")
            value, size, height = self._anchors[event.anchor]
            self._add(size, depth + height, event)
            return value
        size_before, deepest_outside = self._size, self._deepest
        self._deepest = 0
        self._add(_OVERHEAD + len(getattr(event, "value", "")), depth, event)
        if event.tag and event.tag not in _STRING_TAGS:
            raise Refused(_line(event), f"has the tag {event.tag}. Remove it: entries hold plain values only.")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else plain_value(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(inner := self._next(), yaml.SequenceEndEvent):
                value.append(self._value(inner, depth + 1))
        else:
            value = self._mapping(self._items(depth))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before, self._deepest - depth)
        self._deepest = max(deepest_outside, self._deepest)
        return value

    def _add(self, size: int, depth: int, event: Any) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise Refused(_line(event), f"is nested more than {MAX_DEPTH} levels deep.")
        if self._size > MAX_SIZE:
            raise Refused(_line(event), f"is larger than {MAX_SIZE // 2**20} MiB, counting what its aliases repeat.")

    def _items(self, depth: int) -> list[Item]:
        items = []
        while not isinstance(key := self._next(), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise Refused(_line(key), "has a key that is not plain text. Put quotes around it.")
            self._add(len(key.value), depth, key)
            earlier_repeats = len(self._repeats)
            event = self._next()
            value = self._value(event, depth + 1)
            anchored = bool(event.anchor) and not isinstance(event, yaml.AliasEvent)
            items.append(Item(key.value, _line(key), value, anchored, self._repeats[earlier_repeats:]))
        return items

    def _mapping(self, items: list[Item]) -> Located:
        mapping = Located()
        mapping.lines = {}
        for item in items:
            if item.key in mapping:
                self._repeats.append((item.key, item.line))
            if item.key != "<<":
                mapping[item.key], mapping.lines[item.key] = item.value, item.line
        for item in items:
            if item.key == "<<":
                _merge(item, mapping)
        return mapping


def _merge(item: Item, mapping: Located) -> None:
    """Apply a `<<` item. Keys that the mapping already has keep their values."""
    bases = item.value if isinstance(item.value, list) else [item.value]
    for base in bases:
        if not isinstance(base, Located):
            raise Refused(item.line, "merges something that is not a mapping. Write <<: *name.")
        for key in base:
            if key not in mapping:
                mapping[key], mapping.lines[key] = base[key], base.lines[key]


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
