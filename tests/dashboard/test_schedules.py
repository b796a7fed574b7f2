import json

import pytest
from django.contrib.admin.models import LogEntry

from django_async_background import control

from .pages import EDIT, SCHEDULES, confirm, text

ACT = f"{SCHEDULES}act/"
DIGEST = {"name": "digest", "task": "mailer", "cron": "0 3 * * *", "kwargs": '{"address": "a@example.com"}'}


def schedule(name):
    [found] = control.schedules(names=[name])
    return found


def test_a_schedule_is_run_paused_and_resumed(admin_client):
    shown = text(admin_client.post(ACT, {"action": "run", "name": "hourly"}, follow=True))
    assert "under way" in shown
    assert [job.task for job in control.jobs().jobs] == ["hourly"]
    for action, paused in (("pause", True), ("resume", False)):
        admin_client.post(ACT, {"action": action, "name": "hourly"})
        assert schedule("hourly").paused is paused
    assert LogEntry.objects.count() == 3


def test_acting_on_an_unknown_schedule_says_so(admin_client):
    assert "No schedule is named" in text(admin_client.post(ACT, {"action": "run", "name": "gone"}, follow=True))
    assert not LogEntry.objects.exists()


def test_a_schedule_is_added_and_removed(admin_client):
    shown = text(admin_client.post(EDIT, DIGEST, follow=True))
    assert schedule("digest").timing.lower() in shown.lower()
    question = admin_client.post(ACT, {"action": "remove", "name": "digest"})
    assert "digest" in control.schedule_names()
    confirm(admin_client, question)
    assert "digest" not in control.schedule_names()


@pytest.mark.parametrize(
    "change",
    [
        {"task": "os.system"},
        {"task": "tests.dashboard.tasks.export", "kwargs": ""},
        {"name": "hourly"},
        {"cron": "0 3 30 2 *"},
        {"cron": ""},
        {"every": "5m"},
        {"timezone": "../nowhere"},
        {"kwargs": "[1]"},
        {"kwargs": "[" * 100_000},
        {"kwargs": '{"unknown": 1}'},
    ],
    ids=lambda change: repr(change)[:40],
)
def test_a_bad_schedule_is_refused_with_a_reason(admin_client, change):
    assert admin_client.post(EDIT, {**DIGEST, **change}).context["form"].errors
    assert control.schedule_names() == ["hourly"]


def test_editing_hides_secrets_and_keeps_what_the_form_does_not_show(admin_client):
    kwargs = {"password": "hunter2", "servers": [{"token": "hunter3", "port": 25}]}
    control.set_schedule("a/b", "mailer", every=60, args=["a@example.com"], kwargs=kwargs, priority=5)
    form = admin_client.get(EDIT, {"name": "a/b"})
    assert "hunter" not in form.text
    typed = json.dumps(form.context["form"].initial["kwargs"]).replace("25", "587")
    admin_client.post(f"{EDIT}?name=a/b", {"task": "mailer", "every": "5m", "kwargs": typed})
    kwargs["servers"][0]["port"] = 587
    expected = {"task": "mailer", "every": "5m", "args": ["a@example.com"], "kwargs": kwargs, "priority": 5}
    assert schedule("a/b").definition == expected


def test_a_registry_schedule_cannot_be_edited(admin_client):
    assert admin_client.post(f"{EDIT}?name=hourly", DIGEST).status_code == 404


@pytest.mark.parametrize("page", ["0", "-1", "x", "9" * 30])
def test_a_bad_page_number_gives_a_page(admin_client, page):
    assert "hourly" in admin_client.get(SCHEDULES, {"page": page}).text
