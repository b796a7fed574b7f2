import subprocess
import sys

import pytest
from django.contrib.auth.models import Permission
from django.urls import path
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from django_async_background import TaskTimeout, control
from django_async_background.config.settings import get_settings
from django_async_background.metrics import BackgroundCollector, metrics_view
from tests.control.tasks import work

urlpatterns = [path("metrics", metrics_view)]
pytestmark = [pytest.mark.urls(__name__), pytest.mark.usefixtures("configure")]

WORK = work.module_path


def scrape(client):
    response = client.get("/metrics", headers={"Authorization": "Bearer sesame"})
    families = text_string_to_metric_families(response.content.decode())
    return {
        (sample.name.removeprefix("background_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_add_up_across_workers_and_restarts(client, configure, fake_worker, later):
    configure(METRICS_TOKEN="sesame\n", WORKERS=3)
    for _ in range(2):
        worker = fake_worker(1)
        work.enqueue(), worker.succeed(seconds=0.5), worker.stop()
    worker = fake_worker(2)
    work.enqueue(), worker.fail(TaskTimeout(), seconds=10)
    work.enqueue(), worker.claim()
    work.using(queue_name='a"\\b').enqueue(), control.pause('a"\\b')
    later(100)
    found = scrape(client)
    expected = {
        ("runs_total", WORK, "1"): 2,
        ("successes_total", WORK, "1"): 2,
        ("failures_total", WORK, "2"): 1,
        ("timeouts_total", WORK, "2"): 1,
        ("skips_total", WORK, "2"): 0,
        ("active_jobs", WORK, "2"): 1,
        ("duration_seconds_bucket", "0.25", WORK, "1"): 0,
        ("duration_seconds_bucket", "1.0", WORK, "1"): 2,
        ("duration_seconds_bucket", "+Inf", WORK, "1"): 2,
        ("duration_seconds_sum", WORK, "1"): 1,
        ("up",): 1,
        ("jobs", "failed"): 1,
        ("queue_depth", 'a"\\b'): 1,
        ("queue_paused", 'a"\\b'): 1,
        ("worker_up", "1"): 0,
        ("worker_up", "3"): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["queue_wait_seconds", 'a"\\b'] >= 100


def test_failing_tasks_held_jobs_and_warnings_have_gauges(client, configure, fake_worker):
    configure(METRICS_TOKEN="sesame")
    worker = fake_worker()
    for _ in range(5):
        work.enqueue(), worker.fail(ValueError())
    work.using(max_running=1).enqueue(), work.using(max_running=1).enqueue(), worker.claim()
    found = scrape(client)
    assert found["task_failing", WORK] == found["warning", "task_failing"] == found["queue_held", "default"] == 1
    worker.stop()
    found = scrape(client)
    assert (found["active_jobs", WORK, "1"], found["warning", "jobs_abandoned"]) == (0, 1)


@pytest.mark.parametrize("token", [None, "", " ", "sesame"])
@pytest.mark.parametrize("header", ["", "Bearer ", "Bearer None", "Bearer sésame", "Basic sesame"])
def test_the_view_is_closed_without_the_token(client, configure, token, header):
    configure(METRICS_TOKEN=token)
    assert client.get("/metrics", headers={"Authorization": header}).status_code == 403


def test_the_token_is_not_in_the_repr_of_the_settings(configure):
    configure(METRICS_TOKEN="sesame")
    assert "sesame" not in repr(get_settings())


@pytest.mark.parametrize("permission", ["view_job", "manage_job"])
def test_a_user_needs_a_permission_that_opens_the_dashboard(client, django_user_model, permission):
    user = django_user_model.objects.create(username="ann", is_staff=True)
    client.force_login(user)
    assert client.get("/metrics").status_code == 403
    user.user_permissions.add(Permission.objects.get(codename=permission))
    assert client.get("/metrics").status_code == 200


def test_the_token_passes_a_site_wide_login_requirement(client, configure, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    configure(METRICS_TOKEN="sesame")
    assert scrape(client)["jobs", "ready"] == 0


def test_an_unreadable_queue_fails_the_scrape(client, configure, tmp_path):
    configure(METRICS_TOKEN="sesame", PATH=tmp_path)
    assert client.get("/metrics", headers={"Authorization": "Bearer sesame"}).status_code == 503


def test_an_unreadable_queue_leaves_a_projects_own_metrics_alone(configure, tmp_path, caplog):
    registry = CollectorRegistry()
    Gauge("orders", "Open orders.", registry=registry).set(3)
    registry.register(BackgroundCollector())
    assert registry.get_sample_value("background_up") == 1
    configure(PATH=tmp_path)
    samples = [line for line in generate_latest(registry).decode().splitlines() if not line.startswith("#")]
    assert samples == ["orders 3.0", "background_up 0.0"]
    assert "The metrics cannot be read" in caplog.text


def test_only_the_metrics_need_the_extra(tmp_path):
    script = f"""
import sys; sys.modules["prometheus_client"] = None
import django, django.conf, django.core.management
django.conf.settings.configure(INSTALLED_APPS=["django_async_background"], BACKGROUND={{"PATH": "{tmp_path}/q"}})
django.setup()
django.core.management.call_command("background", "status")
import django_async_background.metrics
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Queue:" in ran.stdout and "django-async-background[metrics]" in ran.stderr.splitlines()[-1]
