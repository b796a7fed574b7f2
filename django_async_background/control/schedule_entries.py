"""Finding a schedule's entry, in the registry or in the queue, and the worker that its runs go to."""

from collections.abc import Sequence

from ..client.lookup import find_task
from ..config.problems import Problem
from ..config.settings import get_settings
from ..core.lanes import ANY_WORKER
from ..exceptions import suggestion
from ..registry.registry import Entry, complete_registry
from ..registry.stored import read_runtime_entry
from ..store.queries import schedules as stored
from ..store.selection import get_store
from .homes import Homes
from .workers import live_workers


class UnknownSchedule(LookupError):
    """No schedule has this name."""


class InvalidSchedule(ValueError):
    """A schedule cannot be set, removed or run. Each line of the message is a mistake."""


def schedule_names() -> list[str]:
    """The name of every schedule, sorted."""
    declared = {name for name, entry in complete_registry().entries.items() if entry.timing}
    return sorted(declared.union(stored.runtime_names(get_store())))


def entry_of(state: stored.ScheduleState) -> Entry | Sequence[Problem]:
    """The entry for this schedule, or the problems that disable the entry."""
    registry = complete_registry()
    entry = registry.entries.get(state.name)
    if entry and (entry.timing or state.definition is None):
        return entry
    if state.definition is not None:
        return read_runtime_entry(state.name, state.definition, find_task)
    if state.name in registry.disabled:
        return registry.disabled[state.name]
    raise unknown_schedule(state.name)


def route_of(entry: Entry) -> int:
    """A run goes to the entry's pin, or else to its home worker, or else to any worker."""
    if entry.worker:
        return entry.worker
    home_worker = Homes(get_store(), [entry.name], schedulers()).of(entry.name) if entry.timing else None
    return -home_worker if home_worker else ANY_WORKER


def schedulers() -> Sequence[int]:
    """The workers that take schedules. A live worker knows best: flags override the settings."""
    newest = max(live_workers(), key=lambda worker: worker.started, default=None)
    return newest.schedulers if newest and newest.schedulers else get_settings().workers.schedulers


def unknown_schedule(name: str) -> UnknownSchedule:
    return UnknownSchedule(f"No schedule is named {name!r}.{suggestion(name, schedule_names())}")
