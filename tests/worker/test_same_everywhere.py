"""A function that works in a management command works the same as a job, and leaves nothing behind."""

import json
from importlib.util import find_spec

import pytest

from django_async_background import wait
from tests.harness import PATIENCE
from tests.services import require
from tests.worker import everywhere

PLACES = (everywhere.on_thread, everywhere.on_loop, everywhere.in_child, everywhere.on_loop_in_child)

SETTINGS = """
FORCE_SCRIPT_NAME = "/portal"
INSTALLED_APPS += ["site_app.Config"]
"""

SITE_APP = """
from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.utils import timezone, translation

def on_connect(connection, **_):
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET app.on_connect = 'yes'")

class Config(AppConfig):
    name = "site_app"

    def ready(self):
        translation.activate("de")
        timezone.activate("Europe/Berlin")
        connection_created.connect(on_connect)
"""

DATABASES = {
    "sqlite": None,
    "postgres": {"TIME_ZONE": "America/Lima"},
    "psycopg2": {"TIME_ZONE": "America/Lima"},
    "postgres kept": {"CONN_MAX_AGE": None, "TIME_ZONE": "America/Lima"},
    "postgres pool": {"OPTIONS": {"pool": {"min_size": 1, "max_size": 2}}, "TIME_ZONE": "America/Lima"},
}


@pytest.mark.parametrize("database", DATABASES)
def test_each_function_gives_the_same_result_everywhere_and_every_time(project, request, database):
    if options := DATABASES[database]:
        project.databases["default"] = request.getfixturevalue("postgres_database") | options
    else:
        project.databases["default"]["CONN_MAX_AGE"] = None
    if database == "psycopg2":
        require(find_spec("psycopg2"), "psycopg2 is not installed.")
        project.hide_modules("psycopg")
    (project.folder / "site_app/management/commands").mkdir(parents=True)
    project.write("site_app/__init__.py", SITE_APP)
    project.write("site_app/management/commands/rows.py", "from tests.worker.everywhere import Command")
    project.configure(SETTINGS, WORKERS={1: {"threads": 1, "coroutines": 1, "connections": 1}})
    project.migrate()
    lines = project.manage("rows").output.splitlines()
    expected = dict(json.loads(line.removeprefix("row ")) for line in lines if line.startswith("row "))
    assert expected.keys() == everywhere.ROWS.keys()
    assert expected["links"][0] == "/portal/ping"

    project.start()
    for place in PLACES:
        results = [(name, place.enqueue(name)) for name in [*expected, *expected]]
        for name, result in results:
            ended = wait(result, PATIENCE)
            found = ended.errors[-1].traceback if ended.errors else ended.return_value
            assert found == expected[name], f"{name} {place.name}"
