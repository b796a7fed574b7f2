"""A child process keeps its event loop, and is recycled, as a worker is."""

import pytest

from django_async_background import TaskTimeout, wait
from tests.app import tasks
from tests.harness import PATIENCE, is_running
from tests.worker import child_jobs, jobs


def value_of(result):
    assert wait(result, PATIENCE).status == "SUCCESSFUL"
    return result.return_value


def test_a_child_has_one_event_loop_that_also_runs_between_jobs(project):
    project.start("--threads", 1)
    first = value_of(child_jobs.use_shared_stream.enqueue())
    value_of(child_jobs.use_own_loop.enqueue())
    assert value_of(child_jobs.use_shared_stream.enqueue()) == first == ["hello\n", None, first[2]]
    value_of(child_jobs.start_shared_task.enqueue())
    project.release("shared")
    assert project.wait_for("went on")["pid"] == first[2]


def test_a_child_is_replaced_at_child_max_jobs_or_above_max_memory(any_project):
    any_project.configure(WORKERS={1: {"threads": 1, "child_max_jobs": 3, "max_memory": "200MB"}})
    supervisor = any_project.start()
    pids = [value_of(jobs.grow.using(process=True).enqueue(size)) for size in (0, 0, 0, 200, 0)]
    assert [pids.count(pid) for pid in pids] == [3, 3, 3, 1, 1]
    assert [is_running(pid) for pid in pids] == [False] * 4 + [True]
    assert supervisor.output.count("started (pid") == 1


def test_an_async_job_unwinds_wherever_its_timeout_finds_it(project):
    project.start()
    for where in ("in a callback", "in its task", "in blocking code"):
        [error] = wait(child_jobs.time_out.enqueue(where), PATIENCE).errors
        assert error.exception_class is TaskTimeout
        assert project.events("unwound", where=where)


def test_a_child_on_uvloop_takes_and_returns_values_that_fill_its_channel(project):
    pytest.importorskip("uvloop")
    project.configure("import asyncio, uvloop; asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())")
    supervisor = project.start("--threads", 1)
    value = "x" * 900_000
    for _ in range(3):  # The loop first watches the channel after the first job.
        assert value_of(tasks.aecho.using(process=True).enqueue(value)) == value
    assert "BlockingIOError" not in supervisor.output
