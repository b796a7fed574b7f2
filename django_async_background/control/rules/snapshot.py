"""The facts that the rules share."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from ...core.lanes import Lane
from ...registry.registry import complete_registry
from ...store.base import WorkerInfo
from ...store.queries import backlog, pauses
from ...store.queries import schedules as stored
from ...store.queries.workers import finishing
from ...store.selection import get_store
from ..probes import ANSWER_TIMEOUT
from ..schedules import Schedule, schedules
from ..workers import Worker, live_workers, takers, workers


@dataclass
class Snapshot:
    """Each fact is read from the queue at most once, when a rule first needs it."""

    timeout: float = ANSWER_TIMEOUT  # How long a worker has to answer.
    patient: bool = False  # If true, a worker that does not answer in time is asked again in the background.

    @cached_property
    def live(self) -> list[WorkerInfo]:
        return live_workers()

    @cached_property
    def finishing(self) -> list[WorkerInfo]:
        return finishing(get_store())

    @cached_property
    def workers(self) -> list[Worker]:
        """Every known worker with its condition. Reading this can take as long as `timeout`."""
        return workers(self.timeout, max_jobs=0, patient=self.patient)

    @cached_property
    def paused_queues(self) -> set[str]:
        return pauses.paused_queues(get_store())

    @cached_property
    def backlogs(self) -> list[backlog.Backlog]:
        """The backlogs of the queues that are not paused."""
        return [each for each in backlog.backlogs(get_store()) if each.lane.queue not in self.paused_queues]

    @cached_property
    def schedules(self) -> list[Schedule]:
        """The schedules that are not paused."""
        return [each for each in schedules(next=0) if not each.paused]

    @cached_property
    def unserved_lanes(self) -> list[Lane]:
        """The lanes that have due jobs and are not paused, but that no live worker can take."""
        held = backlog.held_waits(get_store())
        lanes = {each.lane for each in self.backlogs}
        lanes.update(lane for lane in held if lane.queue not in self.paused_queues)
        return [lane for lane in lanes if not takers(lane, self.live)]

    @cached_property
    def unserved_entries(self) -> dict[int | None, list[str]]:
        """The unpaused entries that no live worker runs, by pin. None means unpinned."""
        served_pins: set[int | None] = {info.number for info in self.live}
        if any(info.schedules for info in self.live):
            served_pins.add(None)
        unserved = {name: pin for name, pin in _entry_pins().items() if pin not in served_pins}
        paused = {name for name, state in stored.states(get_store(), list(unserved)).items() if state.paused}
        names_by_pin = defaultdict(list)
        for name, pin in unserved.items():
            if name not in paused:
                names_by_pin[pin].append(name)
        return dict(names_by_pin)


def _entry_pins() -> dict[str, int | None]:
    """The pin of each enabled entry that is scheduled or pinned, including run-time schedules."""
    declared = complete_registry().entries.values()
    pins = {entry.name: entry.worker for entry in declared if entry.enabled and (entry.timing or entry.worker)}
    if runtime_names := stored.runtime_names(get_store()):
        for schedule in schedules(next=0, names=runtime_names):
            if schedule.enabled:
                pins[schedule.name] = schedule.worker if schedule.pinned else None
    return pins
