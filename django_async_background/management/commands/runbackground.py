import sys
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError

from ... import control
from ...compat.commands import called_from_command_line
from ...config import workers
from ...exceptions import QueueError, WorkerFailed
from ..argument_types import argparse_type

_FLAGS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "workers": (workers.parse_choice, "Run workers 1 to N instead of those configured. 'auto' is one for each core."),
    "worker": (workers.parse_choice, "Run this one worker: a number, or 'auto' for the lowest that is free."),
    "queues": (workers.parse_queue_list, "The queues to take jobs from, separated by commas. Default: all."),
    "threads": (workers.parse_positive_int, "How many sync jobs a worker runs at once. Default: 8."),
    "coroutines": (workers.parse_positive_int, "How many async jobs a worker runs at once. Default: 100."),
}


class Command(BaseCommand):
    help = "Run background jobs and schedules."
    requires_system_checks: list[str] = []  # One bad entry must not stop the other entries.

    def add_arguments(self, parser: ArgumentParser) -> None:
        for name, (parse, description) in _FLAGS.items():
            parser.add_argument(f"--{name}", type=argparse_type(parse), help=description)
        parser.add_argument(
            "--reload", action="store_true", help="Restart the workers when code or a template changes."
        )
        parser.add_argument("--burst", action="store_true", help="Run the jobs that are due, fire no ticks, and exit.")

    def handle(self, *args: str, burst: bool, reload: bool, verbosity: int, **options: Any) -> None:
        if burst and reload:
            raise CommandError("--burst exits when it is done, so it cannot be used with --reload.")
        flags = _parsed_flags(options)
        command = [sys.executable, *sys.orig_argv[1:]] if called_from_command_line(self) else None
        try:
            control.location()  # Raises a clear error on Windows, before the Unix-only import.
            from ...supervisor.startup import run_workers

            run_workers(flags, burst=burst, reload=reload, verbosity=verbosity, command=command, say=self.stdout.write)
        except (QueueError, ImproperlyConfigured, WorkerFailed) as error:
            raise CommandError(error) from error


def _parsed_flags(options: dict[str, Any]) -> dict[str, Any]:
    """Parse the flags here too, because `call_command` does not parse its keyword options."""
    flags = {}
    for name, (parse, _) in _FLAGS.items():
        if (value := options[name]) is not None:
            try:
                flags[name] = parse(",".join(value) if isinstance(value, list | tuple) else value)
            except ValueError as error:
                raise CommandError(f"--{name} {error}") from None
    return flags
