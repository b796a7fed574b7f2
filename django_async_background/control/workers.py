"""The workers and their condition. Nothing here writes to the queue."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from ..config.settings import get_settings
from ..config.workers import WorkerConfig, WorkersConfig
from ..core.jobs import Job, State
from ..core.lanes import Lane
from ..store import versions
from ..store.base import Store, Vitals, WorkerInfo
from ..store.queries import browse, stats, stranded
from ..store.queries.claims import running_ids
from ..store.queries.workers import finishing, recorded
from ..store.selection import get_store
from . import probes


class Condition(StrEnum):
    """Whether a worker is running, and whether it responds."""

    RUNNING = "running"
    WEDGED = "wedged"  # Its event loop is stuck, or it has not answered a patient caller for 5 seconds.
    SILENT = "silent"  # Alive, but did not answer in time. After a short timeout, this is normal.
    OUTDATED = "outdated"  # It runs an older release, and cannot claim jobs from the upgraded queue.
    FINISHING = "finishing"  # It has given up its number, and exits when its jobs have ended.
    STOPPED = "stopped"  # Its process has ended. `Worker.died` says whether that was on purpose.
    NEVER_STARTED = "never started"


@dataclass(frozen=True, slots=True, kw_only=True)
class Worker:
    """A worker that is configured or has run: its settings, its condition and its running jobs."""

    number: int
    condition: Condition
    configured: bool
    missing: bool  # configured and down, and no extra worker replaces it
    host: str | None = None
    pid: int | None = None
    started: float | None = None
    queues: tuple[str, ...] | None  # None is every queue
    schedules: bool
    schedulers: tuple[int, ...] = ()  # the workers that share the schedules, by its own settings
    threads: int
    coroutines: int
    threads_in_use: int
    coroutines_in_use: int
    jobs: tuple[Job, ...]  # oldest first; a dead worker keeps its jobs until they are recovered
    memory: int | None  # resident bytes
    silence: float | None  # seconds that its event loop is overdue
    problems: tuple[str, ...] = ()  # registry entries that it had to disable
    database_trouble: Mapping[str, str] = field(default_factory=dict, hash=False)  # What is wrong, by alias.
    pool_exhausted: bool = False  # whether its jobs have long been waiting for a database connection
    settings: str | None = None  # its settings module
    session: int | None = None  # tells it from the other workers that have had its number
    stopping_since: float | None = None  # when it began to stop on purpose
    finishing_since: float | None = None
    format: int = versions.FORMAT  # the queue format of its release
    finishing: tuple["Worker", ...] = ()  # the earlier workers with its number that still run jobs

    @property
    def alive(self) -> bool:
        """Whether the worker's process is running."""
        return self.condition not in (Condition.STOPPED, Condition.NEVER_STARTED)

    @property
    def died(self) -> bool:
        """Whether the worker's process ended without being told to."""
        records_stops = self.format > versions.FIRST_RELEASE.format
        return self.condition is Condition.STOPPED and records_stops and self.stopping_since is None

    @property
    def stopping(self) -> bool:
        """Whether the worker takes no more jobs, and is in its grace period."""
        return self.condition is Condition.RUNNING and self.stopping_since is not None

    @property
    def answering(self) -> bool:
        """Whether the worker answered in time, so that `memory` and `silence` are known."""
        return self.silence is not None


def workers(timeout: float = 1, max_jobs: int = 10, *, patient: bool = False) -> list[Worker]:
    """Every worker that is configured or has ever run, each with up to `max_jobs` running jobs.

    The call waits for `timeout` seconds only if a live worker does not answer. With `patient`, such a worker is
    asked again in the background, and later calls report it as running or as wedged.
    """
    store, workers_config = get_store(), get_settings().workers
    known = {info.number: info for info in recorded(store)}
    old = finishing(store)
    live = [info for info in known.values() if store.is_alive(info.number)]
    answers = store.ask_workers(timeout) if live or old else {}
    # A worker that did not answer may have stopped in the meantime.
    live = [info for info in live if info.number in answers or store.is_alive(info.number)]
    vitals = probes.recall(store, [*live, *old], answers) if patient else answers
    missing, in_use = _missing(workers_config, live), stats.slots_in_use(store)
    found = []
    for number in sorted({*known, *workers_config.numbers}):
        info, is_configured = known.get(number), number in workers_config.numbers
        threads, coroutines = in_use.get((number, False), 0), in_use.get((number, True), 0)
        slots = [(each, running_ids(store, each.session)) for each in old if each.number == number]
        of_old = {job_id: is_async for _, ids in slots for job_id, is_async in ids.items()}
        limit = threads + coroutines if of_old else max_jobs
        jobs = _jobs(store, number, limit) if max_jobs and (threads or coroutines) else ()
        old_workers = [
            Worker(
                **asdict(each),
                **_reported(vitals.get(each.address)),
                condition=Condition.FINISHING,
                configured=is_configured,
                missing=False,
                threads_in_use=len(ids) - sum(ids.values()),
                coroutines_in_use=sum(ids.values()),
                jobs=tuple(job for job in jobs if job.id in ids)[:max_jobs],
            )
            for each, ids in slots
        ]
        found.append(
            Worker(
                **(asdict(info) if info else _as_configured(workers_config.worker(number))),
                **_reported(vitals.get(number)),
                condition=_condition(info, info in live, vitals),
                configured=is_configured,
                missing=number in missing,
                threads_in_use=max(0, threads - sum(each.threads_in_use for each in old_workers)),
                coroutines_in_use=max(0, coroutines - sum(each.coroutines_in_use for each in old_workers)),
                jobs=tuple(job for job in jobs if job.id not in of_old)[:max_jobs],
                finishing=tuple(old_workers),
            )
        )
    return found


def abandoned_jobs() -> dict[str, int]:
    """The ids of the jobs that are stored as running although their worker has ended, each with its number."""
    store = get_store()
    return {job: number for number, session in stranded.dead_sessions(store) for job in running_ids(store, session)}


def live_workers() -> list[WorkerInfo]:
    """The workers that have their numbers. This does not wait for any of them to answer."""
    store = get_store()
    return [info for info in recorded(store) if store.is_alive(info.number)]


def takers(lane: Lane, live: Sequence[WorkerInfo]) -> list[int]:
    """Which of these workers can start a job in this lane."""
    numbers = [info.number for info in live if info.can_take(lane)]
    home = abs(lane.route)
    # The other schedulers take over only while the home worker is down.
    return [home] if home in numbers else numbers


def _missing(workers_config: WorkersConfig, live: Sequence[WorkerInfo]) -> set[int]:
    """The numbers of the configured workers that are down and have not been replaced.

    Replicas choose their own numbers. So each live worker with an unconfigured number replaces one
    configured worker whose work it can do.
    """
    if live and not workers_config.configured and len(workers_config.numbers) == 1:
        return set()  # The project has not said which workers it needs.
    extras = [info for info in live if info.number not in workers_config.numbers]
    missing = set()
    for number in sorted(set(workers_config.numbers) - {info.number for info in live}):
        if replacement := next((info for info in extras if _covers(info, workers_config.worker(number))), None):
            extras.remove(replacement)
        else:
            missing.add(number)
    return missing


def _covers(info: WorkerInfo, wanted: WorkerConfig) -> bool:
    """Whether the live worker takes all the work that the configured worker would take."""
    if wanted.schedules and not info.schedules:
        return False
    if wanted.queues is None:
        return info.queues is None
    return all(info.serves(queue) for queue in wanted.queues)


def _as_configured(config: WorkerConfig) -> dict[str, Any]:
    return {name: getattr(config, name) for name in ("number", "queues", "schedules", "threads", "coroutines")}


def _reported(answer: Vitals | None) -> dict[str, Any]:
    return answer._asdict() if answer else dict.fromkeys(Vitals._fields)


def _condition(info: WorkerInfo | None, alive: bool, vitals: Mapping[int, Vitals | None]) -> Condition:
    if info is None:
        return Condition.NEVER_STARTED
    if not alive:
        return Condition.STOPPED
    if info.format < versions.FORMAT:
        return Condition.OUTDATED
    if (answer := vitals.get(info.number)) is None:
        return Condition.WEDGED if info.number in vitals else Condition.SILENT
    # Report a stuck loop before the watchdog kills the worker, so that it can be inspected.
    return Condition.WEDGED if answer.silence > get_settings().watchdog / 3 else Condition.RUNNING


def _jobs(store: Store, number: int, limit: int) -> tuple[Job, ...]:
    return tuple(browse.page(store, browse.Filter(states=(State.RUNNING,), worker=number), limit).jobs)
