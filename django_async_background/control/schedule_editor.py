"""Changing a run-time schedule without seeing its secrets, or undoing someone else's change."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from ..client.lookup import find_task
from ..core.text import storable
from ..masking.placeholders import LostSecret, Placeholders
from ..registry.declarations import Declaration
from ..registry.entries import Entry, read_entry
from ..registry.stored import read_definition, read_runtime_entry
from ..store.queries import schedules as stored
from ..store.selection import get_store
from .schedule_actions import encode_definition
from .schedule_blockers import existing_workers
from .schedule_calls import Argument, Call
from .schedule_entries import InvalidSchedule, UnknownSchedule, route_of
from .schedule_runs import move_stranded_runs
from .schedules import forecast

RUNS_PREVIEWED = 5
_TIMING_KEYS = ("every", "cron", "timezone", "jitter")


class ScheduleChanged(InvalidSchedule):
    """Someone else has added, changed or removed the schedule since it was read."""


class Mistake(NamedTuple):
    """Why a draft cannot be saved."""

    key: str | None  # the keyword of `set_schedule` that is at fault
    text: str


class Draft(NamedTuple):
    """What saving some changes would give. Each part is known even if another has a mistake."""

    name: str
    definition: Mapping[str, Any]  # with its real secrets
    mistakes: list[Mistake]
    arguments: list[Argument]
    timing: str  # in words
    next: tuple[datetime, ...]


class ScheduleEditor:
    """Edits the run-time schedule with this name, or without a name a new one.

    `shown` has the keywords of `set_schedule`, with stars for the secrets. `version` changes
    whenever the stored definition does. Raises UnknownSchedule.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        states = {} if name is None else stored.states(get_store(), [storable(name)])
        self._state = states.get(name or "") or stored.ScheduleState("")
        if name is not None and self._state.definition is None:
            raise UnknownSchedule(f"No schedule named {name!r} was added at run time.")
        self._stored = read_definition(self._state.definition) or {}
        self._call = Call({"task": "", **self._stored})
        self._placeholders = _placeholders(self._call)
        self.shown = {
            **self._stored,
            **{key: each.shown for key, each in self._placeholders.items() if key in self._stored},
        }
        # The digest is keyed, so that nobody can use it to test guesses of a secret.
        self.version = salted_hmac(__name__, self._state.definition or "", algorithm="sha256").hexdigest()

    def draft(self, changes: Mapping[str, Any]) -> Draft:
        """Apply `changes` to `shown`. None removes a key, and a new schedule needs a `name`.

        Named arguments are added to the entry's, unless the schedule already replaces those.
        """
        fields = {key: value for key, value in {**self._stored, **changes}.items() if key != "name"}
        fields = {"task": "", **{key: value for key, value in fields.items() if changes.get(key, key) is not None}}
        if "kwargs" not in fields:
            fields.pop("merge_kwargs", None)
        elif "kwargs" not in self._stored or self._is_another_task(fields["task"]):
            fields["merge_kwargs"] = True
        name = self.name or changes.get("name") or ""
        arguments: list[Argument] = []
        try:
            encode_definition(name, fields)  # This refuses values that are too deep to be searched.
            lost = list(self._restore_secrets(fields, changes))
            call = Call(fields)
            mistakes = [*lost, *self._mistakes(name, fields, call)]
            arguments = [] if lost else call.arguments()
        except InvalidSchedule as error:
            mistakes = [Mistake("kwargs", str(error).removeprefix(f"Schedule {name!r}: "))]
        mistakes = [Mistake(key, storable(text)) for key, text in mistakes]
        return Draft(name, fields, mistakes, arguments, *self._preview(name, fields))

    def save(self, draft: Draft) -> None:
        """Store the draft. Raises InvalidSchedule, or ScheduleChanged if someone else was first."""
        if draft.mistakes:
            raise InvalidSchedule("\n".join(each.text for each in draft.mistakes))
        store, definition = get_store(), encode_definition(draft.name, draft.definition)
        if not stored.replace(store, draft.name, self._state.definition, definition):
            raise ScheduleChanged(f"Someone else has changed the schedule {draft.name!r}. Nothing was saved.")
        if isinstance(entry := read_runtime_entry(draft.name, definition, find_task), Entry):
            move_stranded_runs(store, draft.name, route_of(entry))

    def _is_another_task(self, task: str) -> bool:
        """A task that replaces an unknown task is taken for the same task under a new name."""
        return task != self._stored.get("task") and self._call.params is not None

    def _restore_secrets(self, fields: dict[str, Any], changes: Mapping[str, Any]) -> Iterator[Mistake]:
        restored = {}
        for key, placeholders in self._placeholders.items():
            if key in fields:
                try:
                    fields[key], restored[key] = placeholders.restore(changes.get(key, self.shown.get(key)))
                except LostSecret as error:
                    yield Mistake(key, str(error))
        if self._call.params is None:
            restored.pop("args", None)  # They were all hidden only because their names were unknown.
        for key, placeholders in _placeholders(Call(fields)).items():
            try:
                placeholders.require_hidden(restored.get(key, []))
            except LostSecret as error:
                yield Mistake(key, str(error))

    def _mistakes(self, name: str, fields: Mapping[str, Any], call: Call) -> Iterator[Mistake]:
        entry = read_runtime_entry(name, encode_definition(name, fields), find_task)
        if not isinstance(entry, Entry):
            yield from (Mistake(each.key, call.masker.text(each.message)) for each in entry)
        pin, existing = fields.get("worker"), existing_workers()
        if pin and pin != self._stored.get("worker") and pin not in existing:
            text = _("There is no worker %(number)s, so the schedule would never run. The workers are: %(existing)s.")
            yield Mistake("worker", text % {"number": pin, "existing": ", ".join(map(str, sorted(existing)))})

    def _preview(self, name: str, fields: Mapping[str, Any]) -> tuple[str, tuple[datetime, ...]]:
        timing = Declaration(name or "new", {key: fields[key] for key in _TIMING_KEYS if key in fields})
        entry = read_entry(timing, {}, {"task": _any_task})
        if not (isinstance(entry, Entry) and entry.timing):
            return "", ()
        now = time.time()
        return entry.words, forecast(entry, self._state, RUNS_PREVIEWED, now, now)[0]


def _placeholders(call: Call) -> dict[str, Placeholders]:
    return {
        "args": Placeholders(call.own_args or [], call.masker, call.labels),
        "kwargs": Placeholders(call.own_kwargs or {}, call.masker),
    }


def _any_task() -> None:
    """Stands in for the task, so that a timing can be previewed before the task is right."""
