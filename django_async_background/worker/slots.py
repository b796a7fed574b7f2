"""A worker's running jobs: where each runs, and how many more there is room for."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from inspect import iscoroutinefunction
from typing import NamedTuple

from ..client.results import AnyTask
from ..compat import pools
from ..compat.event_loop import running_loop
from ..compat.idle_connections import idle_connections
from ..config.workers import WorkerConfig
from ..core import outcomes
from ..core.current_job import UNWIND_TIME, Run
from ..core.dotted_paths import path_of
from ..core.jobs import ClaimedJob, Ending, Outcome
from ..core.lanes import Lane
from ..core.options import Policy
from ..core.spec import Spec
from ..exceptions import InvalidOption, UnknownTask
from .executor import call, call_here, execute
from .failures import refuse
from .runners import coroutines, threads
from .runners.child_pool import ChildPool
from .task_loader import IMPORT_WAIT, Lookup, TaskLoader

_MAX_KINDS = 4096
_MAX_CALL_THREADS = 32  # asyncio's limit on the threads for `to_thread`, which may query too


class _JobKind(NamedTuple):
    """What the jobs with one task name, spec, lane and number of losses have in common."""

    policy: Policy
    task: AnyTask | None  # None if only a child imports the task
    perform: threads.Perform | None  # None if the job runs on the event loop


class Slots:
    """Starts claimed jobs, and counts the free threads and coroutines.

    A job keeps its slot until its outcome is stored and `release` is called. The methods are for
    the consumer's thread. The runners append to `finished` from their own threads, and then call
    `notify`.
    """

    def __init__(
        self, config: WorkerConfig, children: ChildPool, loader: TaskLoader, notify: Callable[[], None]
    ) -> None:
        self.runs: dict[str, Run] = {}
        self.finished: deque[Outcome] = deque()
        self.progressed: set[Run] = set()
        self.awaiting_code: dict[Run, Lookup] = {}  # jobs that have a slot, and wait for an import
        self.expects_jobs_until = 0.0  # when the jobs that made way for a slow import are back
        self._free_threads = self._all_threads = config.threads
        self._free_coroutines = config.coroutines
        self.children = children
        self._loader = loader
        self._notify = notify
        orm_threads = config.orm_threads(pools.stated_limits().values())
        pools.make_room(config.threads + orm_threads + _MAX_CALL_THREADS)
        self._threads = threads.ThreadRunner(config.threads, self.finished.append, self._notify_if_finished)
        self._coroutines = coroutines.CoroutineRunner(orm_threads, self.finished.append, notify)
        self._loop = running_loop()
        self._stuck_at: dict[Run, float] = {}
        self._kinds: dict[tuple[str, str, str, int], _JobKind] = {}

    def start(self, jobs: Sequence[ClaimedJob], sync_claims: Callable[[], bool]) -> None:
        """Give each job a slot and a runner. A job that cannot start gets its outcome at once.

        `sync_claims` makes the claims durable and returns whether it could. It is called at most
        once, and only for a job that must never run twice.
        """
        runs = [Run(job, self._note_progress) for job in jobs]
        for run in runs:
            self.runs[run.job.id] = run
            if Lane.decode(run.job.lane).is_async:
                self._free_coroutines -= 1
            else:
                self._free_threads -= 1
        self._dispatch(runs, sync_claims)

    def resume(self, sync_claims: Callable[[], bool]) -> None:
        """Start the jobs whose import is done, and put back those that have waited long enough."""
        now = time.monotonic()
        loaded = []
        for run, lookup in list(self.awaiting_code.items()):
            if run.stopped_as:
                self._finish(outcomes.unstarted(run.job))
            elif lookup.done.is_set() and lookup.error is None:
                loaded.append(run)
            elif lookup.done.is_set() or now >= lookup.began + IMPORT_WAIT:
                self._finish(self._without_code(run.job, lookup))
            else:
                continue
            del self.awaiting_code[run]
        self._dispatch(loaded, sync_claims)

    def _dispatch(self, runs: Sequence[Run], sync_claims: Callable[[], bool]) -> None:
        for_threads: list[threads.Work] = []
        for_loop: list[coroutines.Work] = []
        synced: bool | None = None
        for run in runs:
            job = run.job
            if not (kind := self._kinds.get((job.task, job.spec, job.lane, job.losses)) or self._find_kind(run)):
                continue
            policy, task, perform = kind
            if policy.on_interrupt == "fail":
                if synced is None:
                    synced = sync_claims()
                if not synced:
                    self._finish(outcomes.unstarted(job)._replace(delay=UNWIND_TIME))
                    continue
            if perform:
                for_threads.append((perform, run))
            else:
                assert task
                for_loop.append((task, run, policy))
                if policy.timeout:
                    self._stuck_at[run] = time.monotonic() + policy.timeout + policy.kill_after
        if for_loop:
            self._coroutines.start(for_loop)
        self._threads.start(for_threads)

    def _find_kind(self, run: Run) -> _JobKind | None:
        """How to run the job. With None, the job has been given an outcome, or awaits its code."""
        job = run.job
        try:
            spec, in_child = Spec.decode(job.spec), outcomes.runs_in_child(job)
        except Exception as error:
            self._finish(refuse(job, error, can_wait=False))
            return None
        if spec.unknown:
            self._finish(refuse(job, _unknown_options_error(job.task, spec)))
            return None

        lookup, is_new = self._loader.look_up(job.task, for_child=in_child)
        is_done = lookup.done.is_set()
        # When an import is tried again, only one job waits for it, so that the others make way.
        if not is_done and (is_new or lookup.error is None) and time.monotonic() < lookup.began + IMPORT_WAIT:
            self.awaiting_code[run] = lookup
            return None
        if not is_done or lookup.error:
            self._finish(self._without_code(job, lookup))
            return None

        task = lookup.task
        belongs_on_loop = not in_child and task is not None and iscoroutinefunction(task.func)
        if Lane.decode(job.lane).is_async != belongs_on_loop:
            self._finish(outcomes.misplaced(job, belongs_on_loop))
            return None
        if in_child and self._loader.uses_children:
            kind = _JobKind(spec.policy, None, self._perform_in_child)
        elif belongs_on_loop:
            kind = _JobKind(spec.policy, task, None)
        else:
            assert task
            perform = partial(execute, task, invoke=call_here if in_child else call, loop=self._loop)
            kind = _JobKind(spec.policy, task, perform)
        if len(self._kinds) >= _MAX_KINDS:
            self._kinds.clear()
        self._kinds[job.task, job.spec, job.lane, job.losses] = kind
        return kind

    def _without_code(self, job: ClaimedJob, lookup: Lookup) -> Outcome:
        if error := lookup.error:
            return refuse(job, error)
        # The import is slow, and has not failed. Its time does not count as the job's wait.
        now = time.monotonic()
        delay = max(1, (now - lookup.began) / 4)
        self.expects_jobs_until = max(self.expects_jobs_until, now + delay + 1)
        return outcomes.unstarted(job)._replace(delay=delay)

    def _perform_in_child(self, run: Run) -> Outcome:
        outcome = self.children.perform(run)
        if outcome.ending is None and outcome.exception == path_of(UnknownTask):
            self._loader.check_again(run.job.task)
            self._kinds = {}
        return outcome

    def _finish(self, outcome: Outcome) -> None:
        self.finished.append(outcome)
        self._notify()

    def free_after(self, storing: Sequence[Outcome]) -> tuple[int, int]:
        """The numbers of free threads and free coroutines once these outcomes are stored."""
        on_loop = sum(Lane.decode(outcome.job.lane).is_async for outcome in storing)
        return self._free_threads + len(storing) - on_loop, self._free_coroutines + on_loop

    def release(self, stored: Sequence[Outcome]) -> None:
        """Free the slots of the jobs whose outcomes are now stored."""
        for outcome in stored:
            run = self.runs.pop(outcome.job.id)
            if Lane.decode(outcome.job.lane).is_async:
                self._free_coroutines += 1
                self._stuck_at.pop(run, None)
            else:
                self._free_threads += 1

    def find_stuck(self, now: float) -> list[Run]:
        """Async jobs that their timeout has failed to stop. Each is returned once."""
        stuck = []
        for run in [run for run, deadline in self._stuck_at.items() if deadline <= now]:
            # A late job that does not resist is only waiting while other code blocks the loop.
            if self._coroutines.is_resisting(run):
                stuck.append(run)
                del self._stuck_at[run]
            else:
                self._stuck_at[run] = now
        return stuck

    @property
    def has_busy_and_free_threads(self) -> bool:
        """Whether a new sync job could start now, and would run beside others."""
        return 0 < self._free_threads < self._all_threads

    @property
    def has_deadlines(self) -> bool:
        """Whether any async job has a timeout for `find_stuck` to check."""
        return bool(self._stuck_at)

    def stop_all(self) -> None:
        """Interrupt every running job. Safe from any thread."""
        for run in list(self.runs.values()):  # The consumer's thread may change the dict.
            run.stop(Ending.INTERRUPTED)

    def close(self) -> None:
        """End the threads, the child processes and the jobs' connections, once no job is running."""
        self._threads.close()
        self._coroutines.close()
        self._loader.close()
        self.children.close()
        idle_connections.close()

    def _notify_if_finished(self) -> None:
        if self.finished:
            self._notify()

    def _note_progress(self, run: Run) -> None:
        if run not in self.progressed:
            self.progressed.add(run)
            self._notify()


def _unknown_options_error(task_name: str, spec: Spec) -> InvalidOption:
    options = ", ".join(f"{name}={spec.options[name]!r:.100}" for name in spec.unknown)
    return InvalidOption(
        f"{task_name} was enqueued with {options}, which this worker does not know. "
        "Upgrade django-async-background on the workers, and restart them."
    )
