"""What a task function's parameters say about its arguments and keys."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from string import Formatter
from typing import Any

from ..exceptions import InvalidArguments, InvalidOption, suggestion
from .options import Key
from .payload import comparable_text
from .value_types import JSON_TYPES, type_of

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # An annotation may use a name that is defined later, or imported only for type checkers.
    read_signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    read_signature = inspect.signature

_MAX_SHAPES = 64


class Signature:
    """Checks a job's arguments against its task's parameters, and builds keys from them."""

    def __init__(self, name: str, func: Callable[..., Any], takes_context: bool = False) -> None:
        self._name = name
        # A decorator may supply some arguments itself. The wrapper's signature therefore decides
        # which arguments fit, and the wrapped function's signature gives their names.
        self._accepts = read_signature(func, follow_wrapped=False)
        self._context = (None,) * takes_context
        named = read_signature(func)
        parameters = list(named.parameters.values())[takes_context:]
        self._named = named.replace(parameters=parameters)
        self._defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        self.is_decorated = hasattr(func, "__wrapped__")
        self._fitting_shapes: set[tuple[object, ...]] = set()
        self.positional = tuple(
            f"*{each.name}" if each.kind is each.VAR_POSITIONAL else each.name
            for each in parameters
            if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        )

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raise InvalidArguments if the function cannot be called with these arguments."""
        shape = (len(args), *kwargs)
        if shape in self._fitting_shapes:
            return
        try:
            self._accepts.bind(*self._context, *args, **kwargs)
        except TypeError as error:
            raise self._misfit(error) from None
        if len(self._fitting_shapes) < _MAX_SHAPES:
            self._fitting_shapes.add(shape)

    def check_decorated(self, params: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raise InvalidArguments if an argument is for a parameter that this version does not have.

        `params` are the positional parameters of the version that the job was enqueued for. A
        decorator may accept anything, and may use up arguments itself. Only an argument that
        `params` has a place for is therefore known to be meant for the decorated function.
        """
        if params == self.positional:
            return
        has_rest = any(name.startswith("*") for name in params)
        meant_args = args if has_rest else args[: len(params)]
        meant_kwargs = {name: None for name in kwargs if name in params}
        try:
            self._named.bind_partial(*meant_args)
            self._named.bind_partial(**meant_kwargs)
        except TypeError as error:
            raise self._misfit(error) from None

    def _misfit(self, error: TypeError) -> InvalidArguments:
        return InvalidArguments(f"The arguments do not fit {self._name}{self._named}: {error}.")

    def check_key(self, option: str, key: Key | None) -> None:
        """Raise InvalidOption if `key` is a bad format string, or names an unknown parameter."""
        parameters = self._named.parameters
        if not isinstance(key, str) or any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return
        try:
            fields = [field for _, field, _, _ in Formatter().parse(key) if field is not None]
        except ValueError as error:
            raise InvalidOption(f"{option} {key!r} is not a format string: {error}.") from None
        for field in fields:
            name = re.split(r"[.\[]", field)[0]  # "user" in "user.id" or "user[id]"
            if name not in parameters:
                raise InvalidOption(
                    f"{option} {key!r} names {name!r}, which is not a parameter of {self._name}."
                    + suggestion(name, parameters)
                )

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument under its parameter's name, with the defaults filled in. Raises TypeError."""
        bound = self._named.bind_partial(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        for name, parameter in self._named.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                # A keyword may have the name of `*args`, or of a positional-only parameter.
                extra = arguments.pop(name)
                arguments |= {f"**{key}" if key in arguments else key: value for key, value in extra.items()}
        return arguments

    def for_keys(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Like `by_name`, and with the arguments that a decorator uses up, which have no parameter."""
        try:
            return self.by_name(args, kwargs)
        except TypeError:
            known = {name: value for name, value in kwargs.items() if name in self._named.parameters}
        if len(known) == len(kwargs):  # It uses up a positional argument, so no name can be trusted.
            return {"*": args, **kwargs}
        return {**kwargs, **self.for_keys(args, known)}

    def is_default(self, name: str, value: object) -> bool:
        """Whether the value is the parameter's default, or would arrive as the same value."""
        default = self._defaults.get(name)
        if value is default:
            return True
        return (
            type(value) is type(default) and bool(type_of(value)) and comparable_text(value) == comparable_text(default)
        )

    def render_key(self, key: Key, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """The key for these arguments, from a format string or a function."""
        if callable(key):
            return str(_printable(key(*args, **kwargs)))
        try:
            arguments = self.for_keys(args, kwargs)
            if JSON_TYPES.issuperset(map(type, arguments.values())) and "[" not in key:
                return key.format_map(arguments)
            return _KeyFormatter().vformat(key, (), arguments)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise InvalidArguments(
                f"The arguments of {self._name} do not fill in the key {key!r}: {error!r}."
            ) from None


class _KeyFormatter(Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return super().convert_field(_printable(value), conversion)


def _printable(value: Any) -> Any:
    """Use a registered value's stored form if its own text would be its address in memory."""
    kind: Any = type(value)
    if kind in (tuple, list):
        return kind(map(_printable, value))
    if kind.__repr__ is object.__repr__ and type_of(value):
        return comparable_text(value)
    return value
