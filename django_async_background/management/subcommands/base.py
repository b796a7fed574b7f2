from abc import ABC, abstractmethod
from argparse import ArgumentParser
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from .terminal import Terminal

# Exit codes.
FAILED = 1
MISUSED = 2
INTERRUPTED = 130

Options = Mapping[str, Any]


class Report(NamedTuple):
    data: Any  # what --json prints
    lines: Iterable[str]  # what people read; each is escaped as it is printed
    failure: str | None = None  # then the command prints the report, and exits with FAILED and this message


class Subcommand(ABC):
    """A subclass's docstring is its help. `run` raises ValueError for a misuse, and CommandError for a failure."""

    name: ClassVar[str]

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal

    @classmethod  # noqa: B027
    def add_arguments(cls, parser: ArgumentParser) -> None:
        """Any besides --json."""

    @abstractmethod
    def run(self, options: Options) -> Report: ...
