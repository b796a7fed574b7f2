import json
import os
import sys
from argparse import SUPPRESS
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser

from ...control import UnknownSchedule
from ...core.text import printable
from ...exceptions import QueueError, UnknownTask
from ...registry import in_place
from ...supervisor.import_check import import_safe_modules
from ..subcommands import SUBCOMMANDS
from ..subcommands.base import FAILED, INTERRUPTED, MISUSED, Report, Subcommand
from ..subcommands.terminal import Terminal
from ..subcommands.values import plain


class Command(BaseCommand):
    help = "Look at and manage the background jobs, their queues and their schedules."
    requires_system_checks = []  # This command must work when something else is broken.

    def add_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
        for subcommand in SUBCOMMANDS:
            subparser = subparsers.add_parser(subcommand.name, help=subcommand.__doc__, description=subcommand.__doc__)
            subcommand.add_arguments(subparser)
            subparser.add_argument("--json", action="store_true", help="Print JSON instead of text.")
            # Accept Django's own options after the subcommand too.
            for option in ("--settings", "--pythonpath"):
                subparser.add_argument(option, default=SUPPRESS, help=SUPPRESS)
            for option in ("--traceback", "--no-color"):
                subparser.add_argument(option, action="store_true", default=SUPPRESS, help=SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        in_place.import_task_modules = import_safe_modules  # A broken module must not end this command.
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        terminal = Terminal(self.stdout, self.stderr)
        subcommand = next(each for each in SUBCOMMANDS if each.name == options["subcommand"])
        report = _run(subcommand(terminal), options)
        lines = json.dumps(plain(report.data), indent=2).split("\n") if options["json"] else report.lines
        try:
            terminal.print(lines)
        except BrokenPipeError:
            # A reader such as `head` has closed the pipe.
            # Redirect stdout, or the flush at exit would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if report.failure:
            raise _error(report.failure, FAILED)


def _run(subcommand: Subcommand, options: dict[str, Any]) -> Report:
    try:
        return subcommand.run(options)
    except (QueueError, ImproperlyConfigured, UnknownSchedule, UnknownTask) as error:
        raise _error(error, FAILED) from error
    except CommandError as error:
        raise _error(error, error.returncode) from error
    except ValueError as error:
        raise _error(error, MISUSED) from error
    except KeyboardInterrupt:
        raise _error("Interrupted. The changes made so far are kept.", INTERRUPTED) from None


def _error(message: object, code: int) -> CommandError:
    return CommandError("\n".join(map(printable, str(message).split("\n"))), returncode=code)
