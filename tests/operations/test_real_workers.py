import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from django_async_background import control

from .tasks import work


@pytest.fixture
def manage(settings, tmp_path):
    """Starts a management command in a process group of its own, on the queue that the test has configured."""
    started = []

    def start(*args, **options):
        background = {"PATH": str(settings.BACKGROUND["PATH"])}
        (tmp_path / "site_settings.py").write_text(
            f"SECRET_KEY = 'x'\nINSTALLED_APPS = ['django_async_background']\nBACKGROUND = {background}\n"
        )
        paths = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[__name__.count(".")]]))
        env = {**os.environ, "DJANGO_SETTINGS_MODULE": "site_settings", "PYTHONPATH": paths}
        command = [sys.executable, "-B", "-m", "django", *args]
        started.append(subprocess.Popen(command, env=env, text=True, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_health_follows_a_worker_through_a_freeze_and_its_end(manage):
    process = manage("runbackground", "--worker", "2")
    until(control.health)
    [pid] = [worker.pid for worker in control.workers() if worker.alive]
    os.kill(pid, signal.SIGSTOP)
    try:
        probe = manage("background", "health", "--worker", "2", "--timeout", "0.2", "--json", stdout=subprocess.PIPE)
        answer = json.loads(probe.communicate(timeout=60)[0])
    finally:
        os.kill(pid, signal.SIGCONT)
    assert probe.returncode == 1 and "Worker 2 is wedged" in answer["reasons"][0]
    until(control.health)
    process.terminate()
    process.wait(60)
    assert not control.health()


def test_a_worker_finishes_what_a_restored_backup_had_waiting_or_running(manage, configure, seat, tmp_path):
    work.enqueue(), work.enqueue()
    seat(2).claim(1)
    configure(PATH=control.backup(tmp_path / "restored.sqlite3"))
    assert manage("runbackground", "--burst").wait(60) == 0
    assert control.counts()["succeeded"] == 2
