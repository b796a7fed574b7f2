"""Any exception as text that a store accepts.

An exception's class, message and attributes are the job's own code, and may raise in turn. The
functions here never raise.
"""

from collections.abc import Callable
from contextlib import suppress
from traceback import format_tb

from .dotted_paths import path_of
from .text import storable
from .tracebacks import format_error

MAX_TRACEBACK = 32 * 1024
_MAX_CLASS_PATH = 400


def class_of(error: BaseException) -> str:
    """The dotted path of the error's class."""
    return _first_text(lambda: path_of(type(error)), default="builtins.BaseException")[-_MAX_CLASS_PATH:]


def message_of(error: BaseException) -> str:
    """The error's message."""
    return _first_text(lambda: str(error), default="<the message cannot be formatted>")


def last_line_of(error: BaseException) -> str:
    """The error's class and message. This costs much less than a whole traceback."""
    return _shortened(f"{class_of(error)}: {message_of(error)}\n")


def traceback_of(error: BaseException) -> str:
    """As much of the error's traceback as can be formatted."""
    text = _first_text(
        lambda: format_error(error),
        lambda: "".join([*format_tb(error.__traceback__), last_line_of(error)]),
    )
    return _shortened(text) or last_line_of(error)


def _first_text(*sources: Callable[[], str], default: str = "") -> str:
    for source in sources:
        with suppress(BaseException):
            return storable(source())
    return default


def _shortened(text: str) -> str:
    if len(text) <= MAX_TRACEBACK:
        return text
    return f"{text[: MAX_TRACEBACK // 2]}\n[...]\n{text[-MAX_TRACEBACK // 2 :]}"
