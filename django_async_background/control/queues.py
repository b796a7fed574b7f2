"""Where the jobs are stored, and each queue's backlog and workers."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ..config.settings import get_settings
from ..core.jobs import State
from ..core.lanes import Lane
from ..store.base import Store
from ..store.queries import backlog, pauses
from ..store.selection import get_store
from .workers import live_workers, takers


@dataclass(frozen=True, slots=True, kw_only=True)
class Queue:
    """A named queue: its backlog, whether it is paused, and the live workers that serve it."""

    name: str
    depth: int  # ready jobs, counted no further than the cap
    age: float | None  # seconds since its oldest due job came due, apart from held jobs; None if none is due
    held: int = 0  # jobs that are due and wait for room under a limit, counted no further than the cap
    held_age: float | None = None  # like `age`, for the held jobs
    cap: int | None = None
    paused: bool
    workers: tuple[int, ...]  # includes workers that take only its pinned or scheduled jobs

    @property
    def longest_wait(self) -> float | None:
        """The greater of `age` and `held_age`."""
        return max((age for age in (self.age, self.held_age) if age is not None), default=None)


def location() -> str:
    """Where the jobs are stored, for people to read. This opens no file and no connection."""
    return get_store().location


def queues(cap: int | None = None, *, total_cap: int | None = None) -> list[Queue]:
    """Every queue that has due jobs, is paused, is named by a worker or was used recently.

    The queues are sorted by name. Each count goes no further than `cap`, nor than an equal share of `total_cap`.
    """
    store, live = get_store(), live_workers()
    paused, expired = pauses.paused_queues(store), backlog.expired(store)
    ready = _by_queue((each.lane, each.wait) for each in backlog.backlogs(store))
    held = _by_queue(backlog.held_waits(store).items())
    if total_cap is not None:
        share = total_cap // max(1, len(ready) + len(held))
        cap = share if cap is None else min(cap, share)

    def count(state: State, lanes: Collection[Lane]) -> int:
        counted = 0
        for lane in lanes:
            counted += backlog.count(store, state, lane, None if cap is None else cap - counted)
        return counted if counted == cap else max(0, counted - sum(expired.get((state, lane), 0) for lane in lanes))

    named_by_workers = {name for info in live for name in info.queues or ()}
    found = []
    for name in sorted({*ready, *held, *paused, *named_by_workers, *_configured_names(), *_recent_names(store)}):
        serving = {info.number for info in live if info.serves(name)}
        serving.update(number for lane in {*ready[name], *held[name]} for number in takers(lane, live))
        held_jobs = count(State.HELD, held[name])
        found.append(
            Queue(
                name=name,
                depth=count(State.READY, ready[name]),
                age=max(ready[name].values(), default=None),
                held=held_jobs,
                held_age=max(held[name].values()) if held_jobs else None,
                cap=cap,
                paused=name in paused,
                workers=tuple(sorted(serving)),
            )
        )
    return found


def _by_queue(waits: Iterable[tuple[Lane, float]]) -> defaultdict[str, dict[Lane, float]]:
    """The longest wait in each lane of each queue."""
    found = defaultdict[str, dict[Lane, float]](dict)
    for lane, wait in waits:
        found[lane.queue][lane] = max(wait, found[lane.queue].get(lane, 0))
    return found


def _configured_names() -> set[str]:
    settings = get_settings()
    names = {settings.defaults.get("queue_name", "default")}
    for number in settings.workers.numbers:
        names.update(settings.workers.worker(number).queues or ())
    return names


def _recent_names(store: Store) -> set[str]:
    # The backlogs already cover the ready and the held jobs.
    states = [state for state in State if state not in (State.READY, State.HELD, State.PENDING)]
    return {lane.queue for state in states for lane in backlog.recent_lanes(store, state)}
