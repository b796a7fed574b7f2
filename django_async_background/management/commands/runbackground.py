import asyncio
import logging
import signal
import sys
import threading
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.utils.module_loading import module_has_submodule
from setproctitle import setproctitle

from ...config import workers
from ...config.queue import get_store
from ...config.registry import get_registry
from ...config.settings import get_settings
from ...config.workers import Fleet
from ...exceptions import QueueError

logger = logging.getLogger(__name__)

_FLAGS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "workers": (workers.parse_number, "Run workers 1 to N, instead of those in the settings."),
    "worker": (workers.parse_choice, "Run this one worker: a number, or 'auto' for the lowest that is free."),
    "queues": (workers.parse_queue_list, "The queues to take jobs from, separated by commas. Default: all."),
    "threads": (workers.parse_slots, "How many sync jobs a worker runs at once. Default: 8."),
    "coroutines": (workers.parse_slots, "How many async jobs a worker runs at once. Default: 100."),
}


class Command(BaseCommand):
    help = "Run background jobs and schedules."
    requires_system_checks: list[str] = []  # One bad entry must not stop the rest: see `_prepare`.
    _called_from_command_line: bool

    def add_arguments(self, parser: ArgumentParser) -> None:
        for name, (parse, description) in _FLAGS.items():
            parser.add_argument(f"--{name}", type=_explained(parse), help=description)
        parser.add_argument("--reload", action="store_true", help="Restart the workers when the code changes.")
        parser.add_argument("--burst", action="store_true", help="Run the jobs that are due, fire no ticks, and exit.")

    def handle(self, *args: str, burst: bool, reload: bool, verbosity: int, **options: Any) -> None:
        try:
            get_store()  # which says so on a system that the imports below do not support
            from ...worker import logs, processes, roles, supervisor

            if role := processes.assigned_role():
                roles.play(role)
            if burst and reload:
                raise CommandError("--burst exits when it is done, so it cannot be used with --reload.")
            flags = _parsed_flags(options)
            fleet = get_settings().workers.with_flags(**flags)
            choices = [fleet.chosen] if fleet.chosen else list(fleet.numbers)
            if self._called_from_command_line:
                logs.show_on_console(verbosity)
            self._prepare()
            if burst and len(choices) == 1:
                self._run_here(fleet, choices[0], verbosity)
                return
            command = [sys.executable, *sys.orig_argv[1:]] if self._called_from_command_line else None
            details = {"flags": flags, "burst": burst, "verbosity": verbosity}
            setproctitle("runbackground: supervisor")
            try:
                supervisor.Supervisor(choices, details, command, reload).run()
            except supervisor.CannotStart as error:
                raise CommandError(error) from None
        except (QueueError, ImproperlyConfigured) as error:
            raise CommandError(error) from error

    def _prepare(self) -> None:
        """Load the project's code once, so that forked workers share it and their first job starts at once."""
        get_registry()
        for app in apps.get_app_configs():
            if module_has_submodule(app.module, "tasks"):
                try:
                    __import__(f"{app.name}.tasks")
                except Exception:
                    logger.exception("%s.tasks does not import, so its jobs will wait.", app.name)
        for message in checks.run_checks(tags=["background"]):
            if not message.is_serious() and not message.is_silenced():
                logger.warning("%s", message)

    def _run_here(self, fleet: Fleet, choice: int | str, verbosity: int) -> None:
        from ...worker import processes
        from ...worker.consumer import Exit
        from ...worker.worker import Host, Worker

        host = Host(say=self.stdout.write if verbosity else lambda text: None)
        worker = Worker(fleet, fleet.candidates(choice, burst=True), host, burst=True)
        graces = iter([None])  # The first signal gives the usual grace, and any other gives none.
        stoppers = processes.STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        handlers = {number: signal.signal(number, lambda *_: worker.stop(next(graces, 0))) for number in stoppers}
        try:
            if asyncio.run(worker.run()) is Exit.FAILED:
                raise CommandError("The worker failed. The log above has the cause.")
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _parsed_flags(options: dict[str, Any]) -> dict[str, Any]:
    """`call_command` hands over keyword options as they are, unparsed."""
    flags = {}
    for name, (parse, _) in _FLAGS.items():
        if (value := options[name]) is not None:
            try:
                flags[name] = parse(",".join(value) if isinstance(value, list | tuple) else value)
            except ValueError as error:
                raise CommandError(f"--{name} {error}") from None
    return flags


def _explained(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(error) from None

    return parse_argument
