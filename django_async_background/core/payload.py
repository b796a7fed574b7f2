"""Arguments and results as text, within stated limits.

The first line is plain JSON, in which a value such as a UUID has its plain form. Only if there are
such values does a second line follow, with their types (see `type_maps`). Compact JSON has no line
breaks, so other text can follow after an empty line. The readers here ignore that text.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any

from django.db.models import Model, QuerySet
from django.utils.functional import Promise

from ..compat.json_encoder import compact_encoder
from ..compat.tasks import normalize_json
from ..exceptions import InvalidArguments, UnreadableValue
from .json_size import MAX_SIZE, TOO_LARGE, are_small, check_size
from .type_maps import Splitter, UnsupportedType, join
from .value_types import resembling_json, type_of

_MOST_ARGUMENTS_SEARCHED = 1000

_encode = compact_encoder(normalize_json)
_scan = json.JSONDecoder().raw_decode


def plain_json(text: str) -> str:
    """The part of a stored text that is plain JSON."""
    return text.partition("\n")[0]


def decode(text: str) -> Any:
    """Read a stored text as plain JSON, for showing it. This runs none of the project's code."""
    return _scan(text)[0]


def decode_value(text: str) -> Any:
    """Read a stored text with its types. Raises UnreadableValue if this process lacks one."""
    value, end = _scan(text)
    if end == len(text) or text.startswith("\n\n", end):
        return value
    try:
        return join(value, _scan(text, end + 1)[0])
    except UnreadableValue:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise UnreadableValue(f"The stored types do not fit their value: {error}") from None


def encode_value(value: object, label: str = "The value", *, json_only: bool = False) -> str:
    """Any one value with its types. Raises TypeError, whose message begins with `label`.

    `json_only` applies Django's rule, which allows no other types.
    """
    try:
        return _encode_within_limits(value, [value], 0, json_only)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} is {_problem(value, error)}.") from error.__cause__


def encode_result(value: object, *, json_only: bool = False) -> str:
    """A task's return value. Raises TypeError if it cannot be stored."""
    return encode_value(value, "The return value", json_only=json_only)


def encode_arguments(
    task: str, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any], json_only: bool = True
) -> str:
    """The value `[args, kwargs]`. Raises InvalidArguments, which names the argument at fault.

    `names` are the names of the task's positional parameters.
    """
    try:
        parts = [*args, *kwargs, *kwargs.values()] if kwargs else [*args]
        return _encode_within_limits((args, kwargs), parts, 2, json_only)
    except (TypeError, ValueError) as error:
        if blamed := _blame(names, args, kwargs, json_only):
            label, problem = blamed
            raise InvalidArguments(f"Argument {label} of {task} is {problem}.") from error.__cause__
        raise InvalidArguments(f"The arguments of {task} are {error}.") from None


def comparable_text(value: object) -> str | None:
    """A text that is the same for equal values with the same types, or None for plain JSON."""
    if are_small([value]):
        return None
    plain, types = Splitter(sort_keys=True).split(value)
    return types and _encode([plain, types])


def _encode_within_limits(whole: object, parts: list[Any], levels: int, json_only: bool) -> str:
    """`parts` are the values that the limits apply to. They lie `levels` deep in `whole`."""
    text = _encode(whole) if are_small(parts) else _encode_any(whole, parts, levels, json_only)
    if len(text) > MAX_SIZE:
        raise ValueError(TOO_LARGE)
    return text


def _encode_any(whole: object, parts: list[Any], levels: int, json_only: bool) -> str:
    check_size(parts)
    if json_only:
        return _encode(whole)
    if not resembling_json:
        with suppress(TypeError):  # Most large values are plain, and the encoder is much faster.
            return _encode(whole)
    plain, types = Splitter().split(whole, -levels)
    if not are_small([plain]):
        check_size([plain], -levels)  # The encoded forms have not been measured yet.
    return f"{_encode(plain)}\n{_encode(types)}" if types else _encode(plain)


def _blame(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any], json_only: bool
) -> tuple[str, str] | None:
    """The label and the problem of the first argument that cannot be stored even by itself."""
    # A positional argument that has no name is labelled with its position.
    labels = chain(names, count(len(names) + 1))
    size = 0
    for label, value in islice(chain(zip(labels, args, strict=False), kwargs.items()), _MOST_ARGUMENTS_SEARCHED):
        try:
            size += len(_encode_within_limits(value, [value], 0, json_only))
        except (TypeError, ValueError) as error:
            return f"{label!r:.100}", _problem(value, error)
        if size > MAX_SIZE:
            break
    return None


def _problem(value: object, error: TypeError | ValueError) -> str:
    """Why the value cannot be stored, given the error that encoding it raised."""
    if isinstance(error, UnsupportedType):
        return _unsupported(error.part, "Convert it to text, a number, a list or a dict, or use register_type")
    if str(error).startswith("Unsupported type") and (problem := _not_json(value)):
        return problem
    return str(error) if str(error).startswith(("larger", "nested")) else f"not JSON: {error}"


def _not_json(value: object) -> str | None:
    """Advice on the first part of the value that Django's rule refuses, if there is one."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return next(filter(None, map(_not_json, items)), None)
    if isinstance(value, str | bytes | int | float | None):
        return None
    if type_of(value) or isinstance(value, Promise):
        return _unsupported(value, "Django's @task takes only JSON. Convert it, or use django_async_background.task")
    return _unsupported(value, "Convert it to text, a number, a list or a dict")


def _unsupported(value: object, advice: str) -> str:
    if isinstance(value, Model):
        advice = "Pass its pk, and load the row where it is needed"
    elif isinstance(value, QuerySet):
        advice = 'Pass list(queryset.values_list("pk", flat=True))'
    return f"not JSON: Unsupported type: {type(value)}. {advice}"
