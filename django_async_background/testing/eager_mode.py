"""Running each job as soon as it is enqueued, in a test."""

from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import partial, wraps
from inspect import getattr_static, iscoroutinefunction, isfunction
from typing import Any, TypeVar, overload
from unittest import TestCase
from weakref import WeakKeyDictionary

from ..client import in_tests
from ..client.backend import BackgroundBackend
from ..compat.commit import watching_atomic_exits
from ..compat.sync_thread import call_on_sync_thread
from ..compat.tasks import TaskResult, TaskResultDoesNotExist, signals
from ..core.jobs import State
from ..steps.messages import after_delivery
from ..store.job_choice import Choice
from ..store.queries.jobs import get_stored_job
from ..store.selection import get_store
from .runner import MAX_RUNS, JobFailed, Ran, Runner, check_count, current_runner, open_runner, steppable_store

_T = TypeVar("_T")

# Jobs that are enqueued by jobs nested this deep run afterwards, so that the stack cannot overflow.
_DEEPEST = 8
_NO_ROW = 2**62  # No job comes after this row.


class Eager:
    """A context manager and a decorator. `eager()` makes one."""

    def __init__(self, due_only: bool, raise_failures: bool, max_runs: int) -> None:
        self._options = due_only, raise_failures, max_runs

    def __enter__(self) -> None:
        call_on_sync_thread(lambda: in_tests.release_for_test(steppable_store()))  # Earlier jobs keep waiting.
        if not _blocks:
            _hooks.enter_context(watching_atomic_exits(_release))
            _hooks.enter_context(in_tests.calling_after_deferral(_release))
            signals.task_enqueued.connect(_on_enqueued, sender=BackgroundBackend)
            _hooks.callback(signals.task_enqueued.disconnect, _on_enqueued, sender=BackgroundBackend)
            after_delivery.append(_on_message)
            _hooks.callback(after_delivery.remove, _on_message)
        _blocks.append(_Block(*self._options))

    def __exit__(self, *_: object) -> None:
        _blocks.pop()
        if not _blocks:
            _hooks.close()

    def __call__(self, decorated: _T) -> _T:
        """Apply to a function, or to every test of a class."""
        if isinstance(decorated, type):
            self._decorate_class(decorated)
            return decorated
        if not callable(decorated):
            raise TypeError(f"eager() decorates a function or a class, not {decorated!r:.80}.")

        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return decorated(*args, **kwargs)

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await decorated(*args, **kwargs)

        return wraps(decorated)(arun if iscoroutinefunction(decorated) else run)  # type: ignore[return-value]

    def _decorate_class(self, kind: Any) -> None:
        if issubclass(kind, TestCase):
            self._decorate_test_case(kind)
            return
        for name in (each for each in dir(kind) if each.startswith("test")):
            test = getattr_static(kind, name)
            if isinstance(test, staticmethod | classmethod):
                setattr(kind, name, type(test)(self(test.__func__)))
            elif isfunction(test):
                setattr(kind, name, self(test))

    def _decorate_test_case(self, kind: Any) -> None:
        """Be eager from the class's set-up to its clean-up, in subclasses too."""
        own = vars(kind).get("setUpClass")

        def set_up_class(case: Any) -> None:
            case.enterClassContext(self)
            inherited: Any = super(kind, case)
            original = own.__get__(None, case) if own else inherited.setUpClass
            original()

        kind.setUpClass = classmethod(set_up_class)


@overload
def eager(decorated: _T, /) -> _T: ...
@overload
def eager(*, due_only: bool = ..., raise_failures: bool = ..., max_runs: int = ...) -> Eager: ...
def eager(
    decorated: Any = None, /, *, due_only: bool = False, raise_failures: bool = True, max_runs: int = MAX_RUNS
) -> Any:
    """Run each job when it is enqueued, or at the end of its `atomic()` block.

    Use it in a `with` statement, or as a decorator of a test or a class of tests. The error of a job
    that fails for good is raised from there, unless `raise_failures` is False. Delays are skipped,
    unless `due_only` leaves the jobs that wait for one.
    """
    check_count("max_runs", max_runs)
    made = Eager(due_only, raise_failures, max_runs)
    return made if decorated is None else made(decorated)


class _Block:
    """The state of one `with eager()`."""

    def __init__(self, due_only: bool, raise_failures: bool, max_runs: int) -> None:
        self._due_only = due_only
        self._raise_failures = raise_failures
        self._max_runs = max_runs
        # The callers' results of each unfinished job. Jobs that were folded together have several.
        self._waiting: defaultdict[str, list[TaskResult[..., Any]]] = defaultdict(list)
        self._failures: WeakKeyDictionary[Runner, Ran] = WeakKeyDictionary()

    def run(self, result: "TaskResult[..., Any]") -> None:
        """Run this job, and then the jobs that it has caused or that have waited for it."""
        self._waiting[result.id].append(result)
        self.resume(result.id)

    def resume(self, job_id: str) -> None:
        """Like `run`, for a job that may have been enqueued before the block."""
        self._waiting.setdefault(job_id, [])
        if (outer := current_runner.get()) and (outer.depth >= _DEEPEST or outer.is_spent):
            return
        with open_runner(self._max_runs) as runner:
            try:
                self._run_all(runner, job_id)
            finally:
                self._refresh([job_id] if outer else list(self._waiting))
        # As with a worker, a job's failure does not fail the job that has enqueued it.
        if (failed := self._failures.pop(runner, None)) and self._raise_failures:
            raise failed.error or JobFailed(f"{failed.outcome.job.task} failed:\n{failed.outcome.traceback}")

    def _run_all(self, runner: Runner, job_id: str) -> None:
        is_outermost = runner is runner.outermost
        while True:
            # A job that is enqueued too deep is among the new rows, and is left to the outermost runner.
            if is_outermost:
                choice = Choice(self._due_only, None, runner.last_old_row, list(self._waiting))
            else:
                choice = Choice(self._due_only, None, _NO_ROW, [job_id])
            if (ran := runner.run_next(choice)) is None:
                return
            if ran.outcome.state is State.FAILED:
                self._failures.setdefault(runner.outermost, ran)
            self._refresh([ran.outcome.job.id])
            if is_outermost:
                runner.check_progress("Give eager() due_only=True, or use drain(limit=...).")
            elif runner.is_spent:
                return

    def _refresh(self, job_ids: list[str]) -> None:
        for job_id in job_ids:
            if (results := self._waiting.pop(job_id, None)) is None:
                continue
            with suppress(TaskResultDoesNotExist):
                for result in results:
                    result.refresh()
                if _is_unfinished(job_id):
                    self._waiting[job_id] += results


_blocks: list[_Block] = []  # The innermost is last. They apply to all threads, such as a live server's.
_hooks = ExitStack()


def _is_unfinished(job_id: str) -> bool:
    job = get_stored_job(get_store(), job_id)
    return job is not None and job.finished is None


def _on_enqueued(task_result: "TaskResult[..., Any]", **_: Any) -> None:
    if _blocks:
        call_on_sync_thread(partial(_blocks[-1].run, task_result))


def _on_message(job_id: str) -> None:
    if _blocks:
        call_on_sync_thread(partial(_blocks[-1].resume, job_id))


def _release() -> None:
    """A TestCase never commits, so its jobs are released once no other `atomic()` block is open."""
    call_on_sync_thread(lambda: in_tests.release_for_test(get_store()))
