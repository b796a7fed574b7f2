"""The entries that are written in JOBS and JOBS_FILE, each validated by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..config.problems import Problem
from ..config.settings import Settings
from ..core.dotted_paths import path_of
from .declarations import Declaration
from .entries import Entry, read_entry
from .in_place import Declared

_JOBS_SETTING = "BACKGROUND['JOBS']"


@dataclass(frozen=True, slots=True)
class Written:
    """What the settings and the file say. Tasks that declare entries in place can come later."""

    declarations: Mapping[str, Declaration]  # the first of each name
    entries: Mapping[str, Entry]
    disabled: Mapping[str, Sequence[Problem]]
    problems: Sequence[Problem]  # those that belong to no entry
    pins: Mapping[str, int]
    _merged: dict[Declared, Entry | list[Problem]] = field(default_factory=dict)

    def unusable_sources(self) -> dict[str, Problem]:
        """The problem of JOBS or JOBS_FILE as a whole, by the setting's name."""
        return {"JOBS" if each.where == _JOBS_SETTING else "JOBS_FILE": each for each in self.problems}

    def needs_declared_entries(self) -> bool:
        """Whether something here can only refer to an entry that a task declares."""
        has_override = any(_has_no_target(each) for each in self.declarations.values())
        return has_override or not self.pins.keys() <= self.declarations.keys()

    def merge(self, declared: Declared) -> Entry | list[Problem] | None:
        """The declared entry with its override applied, or None if a written entry replaces it."""
        override = self.declarations.get(declared.name)
        if override and not self._overrides(override, declared):
            return None
        if declared not in self._merged:
            self._merged[declared] = read_entry(declared.with_override(override), self.pins)
        return self._merged[declared]

    def repaired_by(self, fresh: "Written", in_use: Mapping[str, Entry]) -> "Written":
        """Take everything from `fresh`, apart from what is written about the entries `in_use`."""
        declarations = {name: each for name, each in self.declarations.items() if name in in_use}
        declarations |= {name: each for name, each in fresh.declarations.items() if name not in in_use}
        entries = {name: each for name, each in self.entries.items() if name in in_use}
        entries |= {name: each for name, each in fresh.entries.items() if name not in in_use}
        disabled = {name: found for name, found in fresh.disabled.items() if name not in in_use}
        return Written(declarations, entries, disabled, fresh.problems, self.pins)

    def _overrides(self, written: Declaration, declared: Declared) -> bool:
        if any(problem.code in ("E102", "E103") for problem in self.disabled.get(declared.name, ())):
            return False
        if entry := self.entries.get(declared.name):
            return entry.func is declared.task.func
        fields = written.fields if isinstance(written.fields, Mapping) else {}
        return _has_no_target(written) or fields.get("task") == path_of(declared.task.func)


def read_written(settings: Settings) -> Written:
    """Read and validate every entry. This imports the tasks that the entries name."""
    problems: list[Problem] = []
    declarations = _read_jobs_setting(settings.jobs, problems)
    if settings.jobs_file:
        from .jobs_file import read_jobs_file  # Only a site with a jobs file spends time on importing PyYAML.

        declarations += read_jobs_file(settings.jobs_file, problems)

    first: dict[str, Declaration] = {}
    entries: dict[str, Entry] = {}
    disabled: dict[str, list[Problem]] = {}
    for declared in declarations:
        name = str(declared.name)
        if (earlier := first.setdefault(name, declared)) is not declared:
            message = f"The name is already used at {earlier.where()}. Rename or remove one."
            disabled.setdefault(name, []).append(declared.problem("E103", None, message))
        if isinstance(entry := read_entry(declared, settings.workers.pins), Entry):
            entries[name] = entry
        else:
            known = disabled.setdefault(name, [])
            known += [problem for problem in entry if problem not in known]
    valid = {name: entry for name, entry in entries.items() if name not in disabled}
    return Written(first, valid, disabled, problems, settings.workers.pins)


def _has_no_target(written: Declaration) -> bool:
    fields = written.fields
    return isinstance(fields, Mapping) and fields.get("task") is None and fields.get("command") is None


def _read_jobs_setting(jobs: object, problems: list[Problem]) -> list[Declaration]:
    if isinstance(jobs, Mapping):
        return [Declaration(name, fields, _JOBS_SETTING) for name, fields in jobs.items()]
    if jobs is not None:
        message = f"must be a dict of entries by name, not {type(jobs).__name__}."
        problems.append(Problem("E101", _JOBS_SETTING, message))
    return []
