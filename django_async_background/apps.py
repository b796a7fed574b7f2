import logging
import os
import signal
import sys
from functools import cache
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core.signals import setting_changed
from django.db import connections
from django.db.backends.signals import connection_created
from django.utils.translation import gettext_lazy as _

from . import lookup, results, tasks
from .compat import ImmediateBackend, TaskResult, signals
from .config import queue
from .config.registry import get_registry
from .config.settings import get_settings
from .enqueueing import databases, plans

logger = logging.getLogger(__name__)

if os.getpid() == 1 and sys.argv[1:2] == ["runbackground"]:
    # A container's first process ignores a signal that it has no handler for, and start-up can take seconds.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


class BackgroundConfig(AppConfig):
    name = "django_async_background"
    verbose_name = _("Background jobs")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        """Starts no thread and opens nothing: a server may be about to fork."""
        from . import checks  # noqa: F401

        _let_sqlite_writers_queue()
        connection_created.connect(databases.note_connection)
        for connection in connections.all(initialized_only=True):
            databases.note_connection(connection)
        setting_changed.connect(_forget_settings)
        signals.task_started.connect(_explain_inline_run, sender=ImmediateBackend)


def _let_sqlite_writers_queue() -> None:
    """On SQLite's defaults a transaction that reads and then writes fails at once beside another writer.

    Jobs are such writers, and changing the worker alone would move the failures to the site.
    """
    for database in connections.settings.values():
        if database["ENGINE"].endswith(("sqlite3", "spatialite")):
            database["OPTIONS"].setdefault("transaction_mode", "IMMEDIATE")
            database["OPTIONS"].setdefault("timeout", 30)
    for connection in connections.all(initialized_only=True):
        if connection.vendor == "sqlite" and connection.connection and not connection.in_atomic_block:
            connection.close()  # Another app has connected already, with the old options.


def _forget_settings(setting: str, **_: Any) -> None:
    if setting in ("BACKGROUND", "TASKS", "BASE_DIR", "TIME_ZONE", "USE_TZ"):
        queue.forget_settings()
        tasks.forget_backends()
        results.forget_zone()
        for cached in (get_settings, get_registry, plans.get_plan, lookup.find_task, lookup.find_queued_task):
            cached.cache_clear()


def _explain_inline_run(task_result: "TaskResult[..., Any]", **_: Any) -> None:
    if not settings.is_overridden("TASKS"):
        _warn_once(task_result.task.module_path)


@cache
def _warn_once(task: str) -> None:
    logger.warning(
        "%s is running in the calling thread, not in the background, because it uses Django's own @task and TASKS is "
        'not set. To queue it, set TASKS = {"default": {"BACKEND": "django_async_background.BackgroundBackend"}}.',
        task,
    )
