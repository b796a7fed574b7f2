import os
import signal
import sys
from typing import Any

from django.apps import AppConfig
from django.core.signals import setting_changed
from django.db import connections
from django.db.backends.signals import connection_created
from django.utils.translation import gettext_lazy as _

from .client import backend_lookup, declaring, middleware, results
from .compat.connections import note_connection
from .compat.sqlite_defaults import let_sqlite_writers_wait
from .compat.test_runner import look_for_runner
from .config.settings import get_settings
from .control import hints
from .core.reports import has_sentry
from .registry.registry import get_registry
from .store import selection

if os.getpid() == 1 and sys.argv[1:2] == ["runbackground"]:
    # Process 1 of a container ignores a signal that has no handler, and start-up can take seconds.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


class BackgroundConfig(AppConfig):
    """The app's configuration."""

    name = "django_async_background"
    verbose_name = _("Background jobs")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        """Connect the receivers. Start no thread and open nothing, as a server may fork next."""
        from . import checks  # noqa: F401

        let_sqlite_writers_wait()
        connection_created.connect(note_connection)
        for connection in connections.all(initialized_only=True):
            note_connection(connection)
        setting_changed.connect(_forget_settings)
        # A test that drives a browser does one of these before it starts any greenlet.
        setting_changed.connect(look_for_runner)
        connection_created.connect(look_for_runner)
        hints.connect()
        if has_sentry():
            from .contrib.sentry import keep_startup_scope

            keep_startup_scope()


def _forget_settings(setting: str, **_: Any) -> None:
    if setting in ("BACKGROUND", "TASKS", "BASE_DIR", "TIME_ZONE", "USE_TZ"):
        selection.forget_settings()
        backend_lookup.forget_backends()
        results.forget_zone()
        for cached in (get_settings, get_registry, middleware.get_middleware):
            cached.cache_clear()
        declaring.forget_tasks()
