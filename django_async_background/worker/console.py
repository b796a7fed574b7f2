"""Printing the log of a project that has no handler for it.

With Django's default logging, a failed job would not appear anywhere. The decisions here look at
the live loggers, because a project can set them up in many ways besides the LOGGING setting.
"""

import logging
from collections.abc import Iterator
from typing import Any

from django.conf import settings

from ..compat.default_logging import django_logger, has_default_level, is_default_console, is_default_handler
from ..compat.tasks import task_logger
from ..core.current_job import current_run
from ..core.text import printable
from ..core.tracebacks import format_error
from ..masking import masker_for
from . import logs

_FORMAT = "%(asctime)s %(levelname)s [%(background_source)s] %(message)s"
_package_logger = logging.getLogger(__name__.partition(".")[0])
_verbosity: int | None = None  # None until `show` is called
_levels_set: dict[logging.Logger, int] = {}


def show(verbosity: int = 1) -> None:
    """Print our records and Django's task records, unless a handler of the project takes them."""
    global _verbosity
    if _verbosity is None:
        handler = _Console()
        handler.setFormatter(_Formatter(_FORMAT))
        handler.addFilter(_is_unhandled)
        _package_logger.addHandler(handler)
        task_logger.addHandler(handler)
        for djangos in filter(is_default_console, django_logger.handlers):
            djangos.addFilter(lambda record: not (record.name == task_logger.name and _is_unhandled(record)))
    _verbosity = verbosity
    update_levels()


def update_levels() -> None:
    """Set the levels that the project has left open. Call this again after importing its code."""
    if _verbosity is None:
        return
    while _levels_set:
        logger, level = _levels_set.popitem()
        if logger.level == level:
            logger.setLevel(logging.NOTSET)
    shows_every_job = _verbosity > 1 or bool(_verbosity and settings.DEBUG)
    for logger, shows_info in ((_package_logger, bool(_verbosity)), (task_logger, shows_every_job)):
        *below_root, root = _with_ancestors(logger)
        if not all(map(has_default_level, below_root)):
            continue
        if _has_project_handler(logger) or not has_default_level(root):
            # Django's default level for its own logger would otherwise hide the root's level.
            level = root.level if root.level > logger.getEffectiveLevel() else logging.NOTSET
        else:
            level = logging.INFO if shows_info else logging.WARNING
        logger.setLevel(level)
        _levels_set[logger] = level


def _with_ancestors(logger: logging.Logger) -> Iterator[logging.Logger]:
    yield logger
    if logger.parent:
        yield from _with_ancestors(logger.parent)


def _has_project_handler(logger: logging.Logger) -> bool:
    for each in _with_ancestors(logger):
        if any(not (isinstance(handler, _Console) or is_default_handler(handler)) for handler in each.handlers):
            return True
        if not each.propagate:
            break
    return False


def _is_unhandled(record: logging.LogRecord) -> bool:
    return not _has_project_handler(logging.getLogger(record.name))


class _Console(logging.StreamHandler):  # type: ignore[type-arg]
    """Our own handler, which does not count as one of the project's."""


class _Formatter(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        return format_error(exc_info[1]).removesuffix("\n") if exc_info[1] else super().formatException(exc_info)

    def format(self, record: logging.LogRecord) -> str:
        worker = logs.worker_number()
        record.background_source = f"worker {worker}" if worker else "background"
        text = super().format(record)
        if record.exc_info and (run := current_run.get()):
            text = masker_for(run.job).text(text)
        # An error message may contain user input, which must not send control codes to a terminal.
        return "\n".join(map(printable, text.split("\n")))
