"""A worker on the test's own thread, for either store, whose jobs are functions that the test defines."""

from contextvars import copy_context
from inspect import iscoroutinefunction

from django_async_background import control, task
from django_async_background.client import in_tests
from django_async_background.client.lookup import find_queued_task
from django_async_background.core.current_job import Run, current_run
from django_async_background.core.jobs import Ending
from django_async_background.store.queries import claims
from django_async_background.store.selection import get_store
from django_async_background.worker.executor import call_here, execute
from tests.store.driver import Driver

_functions = []


@task
def sync_job(number):
    return _functions[number]()


@task
async def async_job(number):
    return await _functions[number]()


def start(function, **options):
    """Enqueue a job that calls this function."""
    _functions.append(function)
    return (async_job if iscoroutinefunction(function) else sync_job).using(**options).enqueue(len(_functions) - 1)


def state(result):
    return control.job(result.id).state


def error(result):
    job = control.job(result.id)
    assert job.state == "failed"
    return f"{job.exception.rpartition('.')[2]}: {job.error}"


def value(result):
    result.refresh()
    assert result.status == "SUCCESSFUL", result.errors[-1].traceback if result.errors else state(result)
    return result.return_value


def begin_shutdown():
    """Inside a job, do what its worker does at SIGTERM."""
    claims.record_exit_reason(get_store(), [current_run.get().job], Ending.INTERRUPTED)


class InlineWorker:
    def __init__(self):
        self.queue = Driver(get_store())

    def run_one(self):
        """Run the next job until it ends or leaves. Returns its outcome, or None if no job is due."""
        in_tests.release_for_test(self.queue.store)
        self.queue.settle()
        for job in self.queue.claim(1) or self.queue.claim(0, 1):
            outcome = self.execute(job)
            self.queue.finish(outcome)
            return outcome
        return None

    def execute(self, job):
        return copy_context().run(execute, find_queued_task(job.task), Run(job, lambda run: None), call_here)

    def run(self):
        """Run jobs until none is due. Returns how many runs that took."""
        return next(runs for runs in range(1000) if not self.run_one())

    def call(self, function, **options):
        """Run the function as a job, and return the job's result."""
        result = start(function, **options)
        self.run()
        return result

    def pass_time(self, seconds):
        self.queue.pass_time(seconds)

    def close(self):
        for number in list(self.queue.workers):
            self.queue.leave(number)
        _functions.clear()
