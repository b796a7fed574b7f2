"""Tables migrate, and routines are replaced when their version rises."""

import hashlib
import re

import pytest

from django_async_background import QueueError, control, exceptions
from django_async_background.store import versions
from django_async_background.store.selection import get_store
from tests.app.tasks import echo
from tests.store.driver import Driver

PACKAGES = ("django_async_background.store.sqlite", "django_async_background.store.postgres")
# Add a line for each new version, and change no line.
ROUTINES = {2: "a5b835cc0208e603"}
FIRST_MIGRATION = "9e69e01fff578a74"


def digest(scripts):
    without_comments = re.sub(r"--.*", "", "\n".join(scripts))
    return hashlib.sha256(" ".join(without_comments.split()).encode()).hexdigest()[:16]


def test_a_changed_routine_has_a_new_version():
    current = digest(script for package in PACKAGES for script in versions.read_scripts(package, "routines"))
    advice = "Raise ROUTINES_VERSION and add its digest here, or existing queues will keep the old routines."
    assert (versions.ROUTINES_VERSION, current) == max(ROUTINES.items()), advice


def test_a_released_migration_does_not_change_and_each_format_has_one():
    migrations = [versions.read_scripts(package, "migrations") for package in PACKAGES]
    assert digest(scripts[0] for scripts in migrations) == FIRST_MIGRATION
    assert list(map(len, migrations)) == [versions.FORMAT] * 2


def test_the_stored_paths_of_our_exceptions_stay():
    stored = ("Fail", "InvalidArguments", "JobCancelled", "JobLost", "ParentFailed", "TaskTimeout", "UnknownTask")
    assert {getattr(exceptions, name).__module__ for name in stored} == {"django_async_background.exceptions"}


def test_newer_routines_reach_an_existing_queue_and_are_not_undone(any_project, monkeypatch):
    store, job, read_scripts = get_store(), echo.enqueue(), versions.read_scripts

    def with_a_new_view(package, folder):
        return (*read_scripts(package, folder), *["CREATE VIEW added AS SELECT 1"] * (folder == "routines"))

    with monkeypatch.context() as newer:
        newer.setattr(versions, "read_scripts", with_a_new_view)
        newer.setattr(versions, "ROUTINES_VERSION", versions.ROUTINES_VERSION + 1)
        store.close()
        assert store.read("SELECT * FROM added") == [(1,)]
    store.close()
    assert store.read("SELECT * FROM added") == [(1,)]

    monkeypatch.setattr(versions, "ROUTINES_VERSION", versions.ROUTINES_VERSION + 2)
    store.close()
    with pytest.raises(QueueError, match="added"):
        store.read("SELECT * FROM added")
    assert control.job(job.id).state == "ready"


def test_a_queue_of_a_newer_format_takes_enqueues_but_no_worker_and_no_move(any_project, tmp_path):
    store = get_store()
    store.write("UPDATE versions SET format = format + 1")
    store.close()
    assert control.job(echo.enqueue().id).state == "ready"
    for use in (Driver(store).session, lambda: control.move(target=tmp_path / "other.sqlite3")):
        with pytest.raises(QueueError, match="Upgrade django-async-background"):
            use()
    assert control.counts()["ready"] == 1


def test_a_postgres_queue_that_this_release_cannot_enqueue_to_is_refused(postgres_database):
    from django_async_background.store.postgres import PostgresStore

    store = PostgresStore(postgres_database)
    store.write("UPDATE meta SET version = 999")
    store.close()
    with pytest.raises(QueueError, match=r"has format 999.*Upgrade"):
        Driver(store).add()
