"""System checks. They read the configuration and never open the queue."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections

from .client import middleware
from .compat import pools
from .compat.tasks import is_task
from .config.problems import Problem
from .config.settings import Settings, read_settings
from .config.workers import WorkersConfig
from .exceptions import suggestion
from .registry.registry import (
    Entry,
    Registry,
    cron_warnings,
    get_registry,
    pin_problem,
    read_registry,
    registry_is_loaded,
)
from .store.selection import NEEDS_DRIVER, postgres_drivers
from .supervisor.import_check import find_import_errors
from .worker.import_guard import guarding_imports
from .worker.loading import fatal_imports


@checks.register("background")
def check_configuration(**kwargs: Any) -> list[checks.CheckMessage]:
    """Return every mistake in the settings and the registry."""
    parsed, problems = read_settings(getattr(settings, "BACKGROUND", {}))
    if not problems:
        problems += _broken_task_modules()
    # A worker has loaded the registry already. `get_registry` would raise if the settings are bad.
    with guarding_imports(fatal_imports):
        registry = get_registry() if registry_is_loaded() else read_registry(parsed)
    workers_config = parsed.workers
    problems += [
        *_misspelt_setting(),
        *_backend_options(),
        *_database(parsed),
        *_middleware(parsed),
        *_small_pools(workers_config),
        *registry.problems,
        *cron_warnings(registry),
        *filter(None, (pin_problem(entry, workers_config) for entry in registry.entries.values())),
        *_nobody_runs(registry, parsed),
        *_stray_pins(registry, workers_config),
    ]
    return [
        checks.CheckMessage(
            checks.ERROR if problem.code.startswith("E") else checks.WARNING,
            problem.message,
            obj=problem.where,
            id=f"background.{problem.code}",
        )
        for problem in problems
    ]


def _broken_task_modules() -> Iterator[Problem]:
    for module, cause in find_import_errors().items():
        yield Problem("W120", module, f"This module does not import, so its jobs will wait. {cause}")


def _misspelt_setting() -> Iterator[Problem]:
    for name in get_close_matches("BACKGROUND", dir(settings), cutoff=0.85):
        if name != "BACKGROUND":
            yield Problem("W001", name, "This setting is not read. Did you mean BACKGROUND?")


def _backend_options() -> Iterator[Problem]:
    for alias, backend in getattr(settings, "TASKS", {}).items():
        if isinstance(backend, dict) and "django_async_background." in str(backend.get("BACKEND")):
            for key in sorted(backend.keys() - {"BACKEND", "QUEUES"}):
                if backend[key]:
                    yield Problem("W002", f"TASKS[{alias!r}]", f"{key!r} is not read. Put settings in BACKGROUND.")


def _database(parsed: Settings) -> Iterator[Problem]:
    if parsed.database is None:
        return
    if not (drivers := postgres_drivers()):
        yield Problem("E006", "BACKGROUND['DATABASE']", NEEDS_DRIVER)
        return
    for key, alias in (("DATABASE", parsed.database), ("WORKER_DATABASE", parsed.worker_database)):
        if alias and connections[alias].vendor != "postgresql":
            engine = settings.DATABASES[alias].get("ENGINE", "")
            advice = "Name a PostgreSQL alias, or remove the key to keep the queue in its own file."
            message = f"{alias!r} uses {engine}, which is not PostgreSQL. {advice}"
            yield Problem("E007", f"BACKGROUND[{key!r}]", message)
    site_aliases = {DEFAULT_DB_ALIAS, *(set(connections) - {parsed.database, parsed.worker_database})}
    if len(drivers) > 1 and any(connections[alias].vendor == "postgresql" for alias in site_aliases):
        message = (
            "psycopg 3 and psycopg2 are both installed, so Django uses psycopg 3 for all your databases. Code for "
            "psycopg2, such as `IN %s` or copy_expert(), then fails. The queue works with either: uninstall the one "
            "that you do not want. To keep psycopg2, install this package without its `postgres` extra."
        )
        yield Problem("W003", "BACKGROUND['DATABASE']", message)


def _middleware(parsed: Settings) -> Iterator[Problem]:
    for path in parsed.middleware:
        try:
            middleware.load(path)
        except ImproperlyConfigured as error:
            yield Problem("E008", "BACKGROUND['MIDDLEWARE']", str(error))


def _small_pools(workers_config: WorkersConfig) -> Iterator[Problem]:
    workers = map(workers_config.worker, workers_config.numbers)
    worker = max(workers, key=lambda each: each.threads + (each.connections or 0))
    needed = worker.threads + (worker.connections or 0)
    slots = f"{worker.threads} threads" + (f" and {worker.connections} connections" if worker.connections else "")
    for alias, limit in pools.stated_limits().items():
        if limit < needed:
            message = (
                f"The pool's max_size is {limit}, but worker {worker.number} has {slots}, so jobs can fail while "
                f"they wait for a connection. Raise max_size to {needed}, remove it, or give the worker fewer."
            )
            yield Problem("W104", f"DATABASES[{alias!r}]['OPTIONS']['pool']", message)


def _nobody_runs(registry: Registry, parsed: Settings) -> Iterator[Problem]:
    """Warn of entries that no worker would run.

    Pinned and scheduled runs ignore a worker's queues. Other jobs need a worker for their queue.
    """
    workers_config = parsed.workers
    unpinned = [entry for entry in registry.entries.values() if entry.enabled and not entry.worker]
    scheduled = [entry.name for entry in unpinned if entry.timing]
    if scheduled and not workers_config.schedulers:
        others = f" and {len(scheduled) - 1:,} more" if len(scheduled) > 1 else ""
        message = (
            f"No worker takes schedules, so nobody runs {scheduled[0]!r}{others}. Set 'schedules': True on a worker."
        )
        yield Problem("W101", "BACKGROUND['WORKERS']", message)
    served = [workers_config.worker(number).queues for number in workers_config.numbers]
    for entry in unpinned:
        queue = _queue(entry, parsed)
        if not entry.timing and not any(queues is None or queue in queues for queues in served):
            message = f"No worker serves the queue {queue!r}, so nobody runs its jobs. Add it to a worker's queues."
            yield Problem("W102", entry.where, message)


def _queue(entry: Entry, parsed: Settings) -> str:
    if "queue_name" in entry.options:
        return str(entry.options["queue_name"])
    if is_task(entry.target) and entry.target.queue_name != "default":
        return entry.target.queue_name
    return str(parsed.defaults.get("queue_name", "default"))


def _stray_pins(registry: Registry, workers_config: WorkersConfig) -> Iterator[Problem]:
    for name in workers_config.pins:
        if name not in registry.entries and name not in registry.disabled:
            advice = suggestion(name, registry.entries) or " Remove it, unless it is a schedule added at run time."
            yield Problem("W103", "BACKGROUND_PIN", f"No entry is named {name!r}.{advice}")
