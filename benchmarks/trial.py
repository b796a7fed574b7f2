"""The process of one trial: it sets Django up for the system, calls the probe and saves the figures."""

import json
import pkgutil

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connections

from .processes import BenchmarkError, exit_on_signals


def main() -> None:
    exit_on_signals()
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    connections.close_all()
    probe = pkgutil.resolve_name(f"benchmarks.probes.{settings.TRIAL['probe']}")
    figures = probe(**settings.TRIAL["params"])
    if settings.TRIAL["server"] and settings.QUEUE_FILE.exists():
        raise BenchmarkError(f"The jobs went to SQLite, not to {settings.TRIAL['server']}.")
    (settings.FOLDER / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
