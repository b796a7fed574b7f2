"""Terminal output. Text is escaped, so that a job's data cannot move the cursor or forge a line."""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from unicodedata import combining, east_asian_width

from django.core.management.base import OutputWrapper

from ...core.text import printable

PROGRESS_EVERY = 1.0  # seconds


class Terminal:
    def __init__(self, stdout: OutputWrapper, stderr: OutputWrapper) -> None:
        self._stdout = stdout
        self._stderr = stderr
        self._last_progress = time.monotonic()

    def print(self, lines: Iterable[str]) -> None:
        encoding = getattr(self._stdout, "encoding", None) or "utf-8"
        for line in lines:
            self._stdout.write(printable(line).encode(encoding, "backslashreplace").decode(encoding))
        self._stdout.flush()

    def note(self, line: str) -> None:
        """Write a remark to stderr, so that it does not mix with piped output."""
        self._stderr.write(printable(line), style_func=str)

    def progress(self, line: str) -> None:
        """Show progress at most once in PROGRESS_EVERY seconds. Quick work prints nothing."""
        if (now := time.monotonic()) - self._last_progress >= PROGRESS_EVERY:
            self._last_progress = now
            self.note(line)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The lines of a table. Columns of integers are aligned to the right."""
    body = list(rows)
    numeric = [any(type(row[index]) is int for row in body) for index in range(len(headings))]
    cells = [[heading.upper() for heading in headings]]
    cells += [[cell(value) for value in row] for row in body]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(_padded, row, widths, numeric)).rstrip()


def fields(pairs: Sequence[tuple[str, object]]) -> Iterator[str]:
    """A line for each name and value. A value of None is left out."""
    width = max(len(name) for name, _ in pairs) + 1
    return (f"{name + ':':<{width}} {cell(value)}" for name, value in pairs if value is not None)


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S %Z}"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value in (None, "") else printable(str(value))


def _padded(text: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - _width(text))
    return padding + text if to_the_right else text + padding


def _width(text: str) -> int:
    """How many columns the text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(each) in "WF" else 1 for each in text if not combining(each))
