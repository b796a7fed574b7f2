"""Turns the ticks of schedules into jobs.

Several workers may offer the same tick to the store, which accepts only the first offer.
"""

import logging
from collections.abc import Callable, Iterable
from contextvars import Context
from dataclasses import dataclass
from functools import cache

from ..client import backend, lookup, scheduled_runs
from ..client.writer import Prepared
from ..config.workers import WorkersConfig
from ..control.homes import Homes
from ..control.schedule_runs import move_stranded_runs
from ..registry.registry import Entry, get_registry
from ..registry.stored import read_runtime_entry
from ..store.base import Store, Tick
from ..store.queries import schedules, watchers
from ..store.queries.schedules import ScheduleState
from ..store.queries.sql import BATCH
from ..timing import Interval, Timing, head_start, home, is_worth_running
from .clock import Clock
from .due_heap import DueHeap

logger = logging.getLogger(__package__)


@dataclass(slots=True)
class _Schedule:
    entry: Entry
    timing: Timing
    state: ScheduleState  # as last read
    tick: float = 0  # the earliest tick that is not yet recorded


class ScheduleEnqueuer:
    """Tracks when each schedule is due, and fires it. The methods block, and are for one thread."""

    def __init__(self, store: Store, workers_config: WorkersConfig, number: int, clock: Clock) -> None:
        self._store = store
        self._number = number
        self._clock = clock
        self._schedulers = workers_config.schedulers
        self._takes_schedules = workers_config.worker(number).schedules
        self._schedules: dict[str, _Schedule] = {}
        # The schedules added at run time, by name and definition. An invalid one is None.
        self._runtime: dict[tuple[str, str], Entry | None] = {}
        self._due_heap = DueHeap()
        self.find_task: Callable[[str], object] = lookup.find_task  # A worker has a safer way.

    @property
    def has_invalid(self) -> bool:
        """Whether a stored schedule is disabled, for example because its task does not import."""
        return None in self._runtime.values()

    def concerns(self, entry: Entry) -> bool:
        """Whether this worker watches the entry.

        Every worker that takes schedules watches every unpinned entry. No tick is missed, then,
        when workers disagree about an entry's home.
        """
        return entry.timing is not None and (entry.worker == self._number if entry.worker else self._takes_schedules)

    def home_of(self, entry: Entry) -> int:
        """The number of the worker that should run the entry, if that worker has it."""
        return entry.worker or home(entry.name, self._schedulers) or self._number

    def until_due(self) -> float:
        """Seconds until the next schedule is due. Negative if one is overdue."""
        return self._due_heap.peek() - self._clock.wall()

    def load(self) -> None:
        """Read the schedules from the registry and the store. Unchanged ones keep their times."""
        now = self._now()
        states = schedules.states(self._store)
        entries = {entry.name: entry for entry in self._entries(states) if self.concerns(entry)}
        watchers.record(self._store, self._number, {name for name, entry in entries.items() if not entry.worker})
        homes = self._homes(entry for name, entry in entries.items() if name in states and states[name].busy)
        new_timings = [
            (name, entry.timing_key, now)
            for name, entry in entries.items()
            if self._has_new_timing(entry, states.get(name))
        ]
        if new_timings:
            schedules.register(self._store, new_timings)
            states = schedules.states(self._store)
        for name in [name for name in self._schedules if name not in entries or name not in states]:
            self._forget(name)
        for name, entry in entries.items():
            state = states.get(name)
            if not (state and entry.timing):
                continue
            if not self._is_loaded(entry) or _position(self._schedules[name].state) != _position(state):
                if state.busy:
                    move_stranded_runs(self._store, name, self._route(entry, homes))
                self._schedules[name] = _Schedule(entry, entry.timing, state)
                self._plan(self._schedules[name], self._now())

    def fire_due(self) -> None:
        """Offer one batch of due ticks to the store. If that fails, the ticks stay due."""
        now = self._now()
        due = [self._schedules[name] for name in self._due_heap.take(now, BATCH)]
        try:
            to_fire = self._ticks_to_fire(due, now)
            homes = self._homes(schedule.entry for schedule in to_fire)
            routes = [(schedule, self._route(schedule.entry, homes)) for schedule in to_fire]
            offers = [offer for schedule, route in routes if (offer := self._offer(schedule, route, now))]
            if not offers:
                return
            self._store.fire([tick for tick, _ in offers])
            states = schedules.states(self._store, [tick.name for tick, _ in offers])
        except Exception:
            for schedule in due:
                self._due_heap.put(schedule.entry.name, schedule.tick + schedule.entry.start_delay)
            raise
        now = self._now()
        # A schedule is missing if it was removed in the meantime, or if the queue was replaced.
        missing = {tick.name for tick, _ in offers if tick.name not in states or not states[tick.name].timing}
        for tick, prepared in offers:
            if tick.name in missing:
                self._forget(tick.name)
            else:
                self._after_offer(self._schedules[tick.name], states[tick.name], tick, prepared, now)
        if missing:
            self.load()
        for tick, _ in offers:
            if (offered := self._schedules.get(tick.name)) and offered.state.skips_in_a_row:
                move_stranded_runs(self._store, tick.name, self._route(offered.entry, homes))

    def _homes(self, entries: Iterable[Entry]) -> Homes:
        return Homes(self._store, [entry.name for entry in entries], self._schedulers)

    def _route(self, entry: Entry, homes: Homes) -> int:
        if entry.worker:
            return entry.worker
        is_ours = self.home_of(entry) == self._number  # This is the usual case, and it needs no query.
        return -(self._number if is_ours else homes.of(entry.name) or self._number)

    def _entries(self, states: dict[str, ScheduleState]) -> list[Entry]:
        keys = [(name, state.definition) for name, state in states.items() if state.definition is not None]
        if self.has_invalid:
            read_runtime_entry.cache_clear()
        self._runtime = {key: self._runtime.get(key) or self._read_entry(*key) for key in keys}
        return [*get_registry().entries.values(), *filter(None, self._runtime.values())]

    def _read_entry(self, name: str, definition: str) -> Entry | None:
        entry = read_runtime_entry(name, definition, self.find_task)
        if isinstance(entry, Entry):
            return entry
        if (name, definition) not in self._runtime:
            for problem in entry:
                logger.error("%s It is disabled.", problem)
        return None

    def _has_new_timing(self, entry: Entry, state: ScheduleState | None) -> bool:
        if state is None or not state.timing:
            return True
        # A worker records a timing only when it first loads the entry. Otherwise two workers with
        # different timings would keep overwriting each other.
        return state.timing != entry.timing_key and not self._is_loaded(entry)

    def _forget(self, name: str) -> None:
        del self._schedules[name]
        self._due_heap.drop(name)

    def _is_loaded(self, entry: Entry) -> bool:
        return entry.name in self._schedules and self._schedules[entry.name].entry is entry

    def _now(self) -> float:
        """The wall time. If the clock has jumped, this also corrects the schedules."""
        now, jump = self._clock.read()
        if not jump:
            return now
        for schedule in self._schedules.values():
            if isinstance(schedule.timing, Interval):
                # An interval counts elapsed time, so its next tick moves with the clock.
                self._set_next_tick(schedule, round(schedule.tick + jump, 6))
            elif jump < 0:
                self._plan(schedule, now)
        return now

    def _plan(self, schedule: _Schedule, now: float) -> None:
        self._set_next_tick(schedule, schedule.entry.first_owed(schedule.state.since, schedule.state.last_tick, now))

    def _set_next_tick(self, schedule: _Schedule, tick: float) -> None:
        schedule.tick = tick
        if schedule.entry.enabled and not schedule.state.paused:
            self._due_heap.put(schedule.entry.name, tick + schedule.entry.start_delay)
        else:
            self._due_heap.drop(schedule.entry.name)

    def _ticks_to_fire(self, due: list[_Schedule], now: float) -> list[_Schedule]:
        """The due schedules of this worker, and those that their homes have failed to fire."""
        is_alive = cache(self._store.is_alive)
        ours, others = [], []
        for schedule in due:
            owner = self.home_of(schedule.entry)
            take_over_at = schedule.tick + schedule.entry.start_delay + head_start(schedule.timing)
            if owner == self._number:
                ours.append(schedule)
            elif now < take_over_at and is_alive(owner):
                self._due_heap.put(schedule.entry.name, take_over_at)
            else:
                others.append(schedule)
        states = schedules.states(self._store, [schedule.entry.name for schedule in others])
        for schedule in others:
            if (state := states.get(schedule.entry.name)) and state.ticks > schedule.state.ticks:
                schedule.state = state
                self._plan(schedule, self._now())
            else:
                ours.append(schedule)
        return ours

    def _offer(self, schedule: _Schedule, route: int, now: float) -> tuple[Tick, Prepared | None] | None:
        """The latest due tick, with its job unless the tick is too old.

        Returns None if the job cannot be built.
        """
        entry = schedule.entry
        tick = schedule.timing.latest(schedule.tick, now - entry.start_delay)
        if not is_worth_running(now - entry.start_delay - tick, entry.catch_up, self._clock.uptime()):
            return Tick(entry.name, schedule.state.ticks + 1, tick, None), None
        try:
            # A tick has no caller. In the scheduler's context, middleware would put every tick in one trace.
            prepared = Context().run(scheduled_runs.prepare_entry, entry, route)
        except BaseException:
            # The tick stays unrecorded, so that the health check reports the schedule as overdue.
            logger.exception("Schedule %r could not make its job.", entry.name)
            self._set_next_tick(schedule, schedule.timing.following(tick))
            return None
        return Tick(entry.name, schedule.state.ticks + 1, tick, prepared.job), prepared

    def _after_offer(
        self, schedule: _Schedule, state: ScheduleState, tick: Tick, prepared: Prepared | None, now: float
    ) -> None:
        """Plan the next tick, and announce or log what the store did with this one."""
        before, schedule.state = schedule.state, state
        self._plan(schedule, now)
        if prepared and state.last_job == prepared.job.id:
            try:
                backend.announce(prepared)
            except BaseException:
                logger.exception("A receiver of task_enqueued failed for schedule %r.", tick.name)
        elif state.ticks == tick.number and not prepared:
            logger.info("Schedule %r missed a tick, which is too old for its catch_up.", tick.name)
        elif state.ticks == tick.number and state.skips > before.skips:
            logger.warning("Schedule %r skipped a tick: job %s has not finished.", tick.name, state.last_job)


def _position(state: ScheduleState) -> tuple[object, ...]:
    return state.since, state.ticks, state.paused
