import sys

import pytest

from django_async_background import wait
from django_async_background.worker.switch_interval import SwitchInterval
from tests.app import tasks
from tests.harness import PATIENCE, wait_until
from tests.worker import jobs


@pytest.fixture
def usual():
    before = sys.getswitchinterval()
    yield before
    sys.setswitchinterval(before)


def test_two_workers_in_one_process_leave_the_interval_as_it_was(usual):
    first, second = SwitchInterval(), SwitchInterval()
    for worker in (first, second, first):
        worker.shorten()
    assert sys.getswitchinterval() < usual
    for worker in (first, second, first):
        worker.restore()
    assert sys.getswitchinterval() == usual


def test_an_interval_that_a_job_has_chosen_stays(usual):
    interval = SwitchInterval()
    interval.shorten()
    sys.setswitchinterval(0.125)
    interval.restore()
    assert sys.getswitchinterval() == 0.125


def test_the_interval_returns_while_jobs_are_running(project, usual):
    project.configure(POLL=600)
    project.start()
    tasks.hold.enqueue()
    wait_until(lambda: project.events("start"))
    assert wait(jobs.wait_for_switch_interval.enqueue(usual), PATIENCE).status == "SUCCESSFUL"


def test_the_short_interval_does_not_become_the_usual_one(usual):
    interval = SwitchInterval()
    interval.shorten()
    saved_by_a_job = sys.getswitchinterval()
    interval.restore()
    sys.setswitchinterval(saved_by_a_job)
    interval.shorten()
    interval.restore()
    assert sys.getswitchinterval() == usual
