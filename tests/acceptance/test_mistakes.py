"""A newcomer's usual mistakes, in a new project. What they see must name the fix."""

import sys

import django
import pytest

from tests.acceptance.conftest import TASKS

ENQUEUE = "from mysite.tasks import double; double.enqueue(1); double.enqueue(2)"
AENQUEUE = "import asyncio; from mysite.tasks import double; asyncio.run(double.aenqueue(1))"


@pytest.fixture
def site(new_site):
    site = new_site()
    site.warm_environment = dict(site.environment)
    return site


def other_settings(site, line=""):
    site.write("other.py", f"from mysite.settings import *\n{line}\n")
    return "--settings", "other"


@pytest.mark.parametrize("code", [ENQUEUE, AENQUEUE])
def test_with_no_worker_debug_says_once_what_to_run_and_where_the_jobs_are(site, code):
    said = site.shell(code).output
    assert said.count("Start one with: python manage.py runbackground") == 1
    assert str(site.folder / ".background" / "queue.sqlite3") in said


def test_without_debug_an_enqueue_looks_for_no_worker(site):
    assert site.shell(ENQUEUE, *other_settings(site, "DEBUG = False")).output == ""


def test_with_a_worker_only_a_queue_that_it_does_not_serve_is_mentioned(site):
    site.start("--queues", "default")
    assert site.shell(ENQUEUE).output == ""
    said = site.shell("from mysite.tasks import double; double.using(queue_name='mail').enqueue(1)").output
    assert "runbackground --worker auto --queues mail" in said


def test_a_worker_with_other_settings_is_pointed_out(site):
    assert "Settings:  other" in site.start(*other_settings(site)).output
    assert "start it with --settings mysite.settings" in site.shell(ENQUEUE).output


def test_a_worker_on_another_queue_file_is_suspected(site):
    site.start(*other_settings(site, "BACKGROUND = {'PATH': 'elsewhere/queue.sqlite3'}"))
    assert "Give it this process's settings (mysite.settings)" in site.shell(ENQUEUE).output


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("double.enqueue(User())", "Pass its pk"),
        ("double(1)", "double.enqueue(...)"),
        ("double.enqueue()", "missing a required argument: 'number'"),
    ],
)
def test_a_wrong_call_is_refused_with_the_right_one(site, code, advice):
    ran = site.shell(f"from django.contrib.auth.models import User; from mysite.tasks import double; {code}")
    assert advice in ran.output.splitlines()[-1]


def test_a_mistyped_key_stops_the_check_the_worker_and_the_enqueue(site):
    site.set("BACKGROUND = {'WORKER': 2}")
    for ran in (site.manage("check"), site.manage("runbackground"), site.shell(ENQUEUE)):
        assert ran.returncode == 1
        assert "Did you mean 'WORKERS'?" in ran.output


def test_settings_that_are_not_read_are_reported(site):
    site.set("BACKROUND = {}")
    site.set("TASKS = {'default': {'BACKEND': 'django_async_background.BackgroundBackend', 'OPTIONS': {'PATH': 'a'}}}")
    said = site.manage("check").output
    assert "Did you mean BACKGROUND?" in said
    assert "'OPTIONS' is not read" in said


def test_djangos_own_task_without_the_setting_says_once_why_it_runs_inline(site):
    framework = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
    site.write("mysite/tasks.py", TASKS.replace("django_async_background", framework))
    assert site.shell(ENQUEUE).output.count('set TASKS = {"default"') == 1


def test_a_task_that_the_worker_cannot_import_says_what_to_do(site):
    said = site.shell("from django_async_background import task\n@task\ndef here(): pass\nhere.enqueue()").output
    assert "move the task to a module" in said


AS_ANOTHER_USER = """\
import os, django
django.setup()
from django.core.management import execute_from_command_line

# Once as the owner, since another user may not be able to read the code either.
execute_from_command_line(["manage.py", "runbackground", "--burst"])
from django_async_background.store.selection import get_store
get_store().close()
os.setuid(65534) if os.getuid() == 0 else os.chmod(".background/queue.sqlite3", 0o400)
execute_from_command_line(["manage.py", "runbackground", "--burst"])
"""


def test_a_worker_run_by_another_user_is_told_whose_files_they_are(site):
    ran = site.spawn(sys.executable, "-c", AS_ANOTHER_USER, env={"DJANGO_SETTINGS_MODULE": "mysite.settings"})
    assert ran.wait() == 1
    assert "Run the site and its workers as one user" in ran.output.splitlines()[-1]
