"""Offers each schedule's ticks to the store, which accepts one offer of each. Blocking, and for one thread."""

import logging
from dataclasses import dataclass
from functools import cache

from .. import backend
from ..config.registry import Entry, get_registry
from ..config.runtime import read_runtime_entry
from ..config.workers import Fleet
from ..enqueueing.writing import Prepared
from ..lookup import find_task
from ..schedule import Agenda, Interval, Timing, head_start, home, is_worth_running
from ..store import schedules
from ..store.base import Store, Tick
from ..store.schedules import ScheduleState
from ..store.sql import BATCH
from .clock import Clock

logger = logging.getLogger("django_async_background.scheduler")


@dataclass(slots=True)
class _Slot:
    entry: Entry
    timing: Timing
    state: ScheduleState  # as last read
    tick: float = 0  # the first one owed


class Ticker:
    def __init__(self, store: Store, fleet: Fleet, number: int, clock: Clock) -> None:
        self._store = store
        self._number = number
        self._clock = clock
        self._schedulers = fleet.schedulers
        self._takes_schedules = fleet.worker(number).schedules
        self._slots: dict[str, _Slot] = {}
        self._runtime: dict[tuple[str, str], Entry | None] = {}  # by name and definition; None if it is bad
        self._agenda = Agenda()

    def concerns(self, entry: Entry) -> bool:
        """Every worker that takes schedules watches every unpinned entry, so that none depends on an agreement."""
        return entry.timing is not None and (entry.worker == self._number if entry.worker else self._takes_schedules)

    def home_of(self, entry: Entry) -> int:
        return entry.worker or home(entry.name, self._schedulers) or self._number

    def until_due(self) -> float:
        return self._agenda.peek() - self._clock.wall()

    def load(self) -> None:
        """Bring the agenda in line with the registry and the store. What has not changed keeps its time."""
        now = self._now()
        states = schedules.states(self._store)
        entries = {entry.name: entry for entry in self._entries(states) if self.concerns(entry)}
        # A timing is recorded once, when it is first seen: workers that disagree must not take turns at it.
        unseen = [
            (name, entry.timing_key, now)
            for name, entry in entries.items()
            if not (recorded := name in states and states[name].timing)
            or (recorded != entry.timing_key and not self._holds(entry))
        ]
        if unseen:
            schedules.register(self._store, unseen)
            states = schedules.states(self._store)
        for name in [name for name in self._slots if name not in entries or name not in states]:
            del self._slots[name]
            self._agenda.drop(name)
        for name, entry in entries.items():
            state = states.get(name)
            if not (state and entry.timing):
                continue
            if not self._holds(entry) or _progress(self._slots[name].state) != _progress(state):
                self._slots[name] = _Slot(entry, entry.timing, state)
                self._plan(self._slots[name], self._now())

    def fire_due(self) -> None:
        now = self._now()
        due = [self._slots[name] for name in self._agenda.take(now, BATCH)]
        try:
            offers = [offer for slot in self._left_to_us(due, now) if (offer := self._offer(slot, now))]
            if not offers:
                return
            self._store.fire([tick for tick, _ in offers])
            states = schedules.states(self._store, [tick.name for tick, _ in offers])
        except Exception:
            for slot in due:
                self._agenda.put(slot.entry.name, slot.tick + slot.entry.start_delay)
            raise
        now = self._now()
        lost = [tick.name for tick, _ in offers if not states.get(tick.name, ScheduleState("")).timing]
        for tick, prepared in offers:
            if tick.name in lost:
                del self._slots[tick.name]
                self._agenda.drop(tick.name)
            else:
                self._follow_up(self._slots[tick.name], states[tick.name], tick, prepared, now)
        if lost:  # removed meanwhile, or the queue is a new one
            self.load()

    def _entries(self, states: dict[str, ScheduleState]) -> list[Entry]:
        keys = [(name, state.definition) for name, state in states.items() if state.definition is not None]
        self._runtime = {key: self._runtime[key] if key in self._runtime else _read(*key) for key in keys}
        return [*get_registry().entries.values(), *filter(None, self._runtime.values())]

    def _holds(self, entry: Entry) -> bool:
        return entry.name in self._slots and self._slots[entry.name].entry is entry

    def _now(self) -> float:
        """The wall time. If it has jumped, intervals move with it, since they count only the time that passes."""
        now, jump = self._clock.read()
        for slot in self._slots.values() if jump else ():
            if isinstance(slot.timing, Interval):
                self._await(slot, round(slot.tick + jump, 6))
            elif jump < 0:
                self._plan(slot, now)
        return now

    def _plan(self, slot: _Slot, now: float) -> None:
        self._await(slot, slot.entry.first_owed(slot.state.since, slot.state.last_tick, now))

    def _await(self, slot: _Slot, tick: float) -> None:
        slot.tick = tick
        if slot.entry.enabled and not slot.state.paused:
            self._agenda.put(slot.entry.name, tick + slot.entry.start_delay)
        else:
            self._agenda.drop(slot.entry.name)

    def _left_to_us(self, due: list[_Slot], now: float) -> list[_Slot]:
        """This worker's own ticks, and those that their homes have had the chance to fire and have not."""
        is_alive = cache(self._store.is_alive)
        ours, others = [], []
        for slot in due:
            owner, turn = self.home_of(slot.entry), slot.tick + slot.entry.start_delay + head_start(slot.timing)
            if owner == self._number:
                ours.append(slot)
            elif now < turn and is_alive(owner):
                self._agenda.put(slot.entry.name, turn)
            else:
                others.append(slot)
        states = schedules.states(self._store, [slot.entry.name for slot in others])
        for slot in others:
            if (state := states.get(slot.entry.name)) and state.ticks > slot.state.ticks:
                slot.state = state
                self._plan(slot, self._now())
            else:
                ours.append(slot)
        return ours

    def _offer(self, slot: _Slot, now: float) -> tuple[Tick, Prepared | None] | None:
        entry = slot.entry
        tick = slot.timing.latest(slot.tick, now - entry.start_delay)
        if not is_worth_running(now - entry.start_delay - tick, entry.catch_up, self._clock.uptime()):
            return Tick(entry.name, slot.state.ticks + 1, tick, None), None
        try:
            prepared = backend.prepare_entry(entry, entry.worker or -self.home_of(entry))
        except Exception:
            # The tick stays unrecorded, so that health finds the schedule overdue.
            logger.exception("Schedule %r could not make its job.", entry.name)
            self._await(slot, slot.timing.following(tick))
            return None
        return Tick(entry.name, slot.state.ticks + 1, tick, prepared.job), prepared

    def _follow_up(self, slot: _Slot, state: ScheduleState, tick: Tick, prepared: Prepared | None, now: float) -> None:
        before, slot.state = slot.state, state
        self._plan(slot, now)
        if prepared and state.last_job == prepared.job.id:
            backend.announce(prepared)
        elif state.ticks == tick.number and not prepared:
            logger.info("Schedule %r missed a tick, which is too old for its catch_up.", tick.name)
        elif state.ticks == tick.number and state.skips > before.skips:
            logger.warning("Schedule %r skipped a tick: job %s has not finished.", tick.name, state.last_job)


def _progress(state: ScheduleState) -> tuple[object, ...]:
    return state.since, state.ticks, state.paused


def _read(name: str, definition: str) -> Entry | None:
    entry = read_runtime_entry(name, definition, find_task)
    if isinstance(entry, Entry):
        return entry
    for problem in entry:
        logger.error("%s It is disabled.", problem)
    return None
