"""Which workers exist, and what each does.

A command-line flag overrides the environment, and the environment overrides the settings.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..core.lanes import MAX_WORKER_NUMBER
from ..core.options import parse_count, parse_flag, parse_queue_name
from ..exceptions import suggestion
from .cores import usable_cores
from .problems import Problem

DEFAULT_CONNECTIONS = 24


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerConfig:
    """The final options of one worker."""

    number: int
    queues: tuple[str, ...] | None = None  # None is every queue
    threads: int = 8
    coroutines: int = 100
    connections: int | None = None  # None leaves the choice to `orm_threads`
    schedules: bool = True
    max_jobs: int | None = None
    max_memory: int | None = None  # bytes, for the worker and for each of its children
    child_max_jobs: int | None = None

    def orm_threads(self, pool_limits: Iterable[int]) -> int:
        """Return how many threads async jobs can borrow. The default fits in Django's pools."""
        return self.connections or max(1, min([DEFAULT_CONNECTIONS, *pool_limits]))


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkersConfig:
    """The options of all workers, kept apart by where they came from."""

    numbers: tuple[int, ...] = (1,)  # the configured workers
    # One worker for each core. Only a process that starts workers counts the cores, in `with_flags`,
    # because any other may be in a container of another size.
    is_auto: bool = False
    chosen: int | Literal["auto"] | None = None  # the one worker that this process is to run
    configured: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    environment: Mapping[str, Any] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)
    isolated: frozenset[int] = frozenset()
    pins: Mapping[str, int] = field(default_factory=dict)  # by entry name

    def worker(self, number: int) -> WorkerConfig:
        """Return a worker's options. A number that is not configured gets the defaults."""
        isolated = {"queues": (), "schedules": True} if number in self.isolated else {}
        values: dict[str, Any] = {**self.configured.get(number, {}), **self.environment, **isolated, **self.flags}
        return WorkerConfig(number=number, **values)

    @property
    def schedulers(self) -> tuple[int, ...]:
        """The configured workers that take schedules."""
        return tuple(number for number in self.numbers if self.worker(number).schedules)

    def candidates(self, choice: int | str, *, burst: bool = False) -> Sequence[int]:
        """Return the worker numbers that a process should try to take, in order.

        A burst that was given no number may also take a number above the configured workers.
        Otherwise it would wait for ever behind a running worker.
        """
        every = range(1, MAX_WORKER_NUMBER + 1)
        if isinstance(choice, str):
            return every
        if burst and not self.chosen:
            unconfigured = every[max(self.numbers) :]
            return [choice, *unconfigured]
        return [choice]

    def with_flags(self, *, workers: int | str | None = None, worker: Any = None, **flags: Any) -> "WorkersConfig":
        """Return a copy with the flags of `runbackground` applied."""
        count = workers or ("auto" if self.is_auto else None)
        return replace(
            self,
            numbers=_first(usable_cores() if count == "auto" else int(count)) if count else self.numbers,
            chosen=worker or (None if workers else self.chosen),
            flags={name: value for name, value in flags.items() if value is not None},
        )


def read_workers_config(given: object, environ: Mapping[str, str], problems: list[Problem]) -> WorkersConfig:
    """Read WORKERS and the environment. Each bad value is added to `problems` and ignored."""

    def read(where: str, parse: Callable[[Any], Any], value: object) -> Any:
        try:
            return parse(value)
        except ValueError as error:
            is_variable = where.startswith("BACKGROUND_")
            problems.append(Problem("E005" if is_variable else "E004", where, str(error)))
            return None

    def variable(name: str, parse: Callable[[str], Any]) -> Any:
        text = environ.get(f"BACKGROUND_{name}", "").strip()
        return read(f"BACKGROUND_{name}", parse, text) if text else None

    where = "BACKGROUND['WORKERS']"
    configured: dict[int, dict[str, Any]] = {}
    if isinstance(given, Mapping):
        for key, options in given.items():
            number = read(where, parse_number, key)
            items = read(f"{where}[{key!r}]", _known_items, options) or ()
            parsed = {name: read(f"{where}[{key!r}][{name!r}]", _PARSERS[name], value) for name, value in items}
            if number:
                configured[number] = {name: value for name, value in parsed.items() if value is not None}
    elif given is not None:
        given = read(where, parse_choice, given) or 1
        configured = {number: {} for number in _first(given)} if isinstance(given, int) else {}

    count = variable("WORKERS", parse_choice)
    environment = {
        "queues": variable("QUEUES", parse_queue_list),
        "threads": variable("THREADS", parse_positive_int),
        "coroutines": variable("COROUTINES", parse_positive_int),
    }
    return WorkersConfig(
        numbers=_first(count) if isinstance(count, int) else tuple(sorted(configured)) or (1,),
        is_auto=(count or given) == "auto",
        chosen=variable("WORKER", parse_choice),
        configured=configured,
        environment={name: value for name, value in environment.items() if value is not None},
        isolated=variable("ISOLATED", lambda text: frozenset(map(parse_number, _split(text)))) or frozenset(),
        pins=variable("PIN", _pins) or {},
    )


def parse_positive_int(value: object) -> int:
    """Return a positive whole number, given as a number or as text."""
    return parse_count(int(value) if isinstance(value, str) and value.strip().isdecimal() else value)


def parse_number(value: object) -> int:
    """Return a worker's number, given as a number or as text."""
    if (number := parse_positive_int(value)) > MAX_WORKER_NUMBER:
        raise ValueError(f"must be at most {MAX_WORKER_NUMBER}, not {value!r}.")
    return number


def parse_choice(value: object) -> int | Literal["auto"]:
    """Return a worker's number or a count of workers, or "auto"."""
    try:
        return "auto" if value == "auto" else parse_number(value)
    except ValueError:
        raise ValueError(f"must be 'auto' or a whole number from 1 to {MAX_WORKER_NUMBER}, not {value!r}.") from None


def parse_queue_list(text: str) -> tuple[str, ...]:
    """Return the queue names in a comma-separated list."""
    return _queues(_split(text))


def parse_size(value: object) -> int:
    """Return the bytes in a size such as "500MB"."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([MG])I?B?", str(value).strip().upper())
    if not match or not float(match[1]):
        raise ValueError(f"must be a size such as '500MB' or '2GB', not {value!r}.")
    unit = 2**20 if match[2] == "M" else 2**30
    return int(float(match[1]) * unit)


def _first(count: int) -> tuple[int, ...]:
    return tuple(range(1, count + 1))


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _queues(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | set):
        raise ValueError(f"must be a list of queue names, such as ['default', 'mail'], not {value!r}.")
    return tuple(map(parse_queue_name, value))


def _pins(text: str) -> dict[str, int]:
    pairs = [part.rpartition("=") for part in _split(text)]
    if not all(name for name, _, _ in pairs):
        raise ValueError(f"must look like nightly_report=2,import=3, not {text!r}.")
    return {name.strip(): parse_number(number) for name, _, number in pairs}


def _known_items(options: object) -> Iterable[tuple[str, object]]:
    if not isinstance(options, Mapping):
        raise ValueError(f"must be a dict such as {{'queues': ['mail']}}, not {options!r}.")
    for name in options:
        if name not in _PARSERS:
            raise ValueError(f"has no key {name!r}.{suggestion(name, _PARSERS)}")
    return [(name, value) for name, value in options.items() if value is not None]


_PARSERS: dict[str, Callable[[object], object]] = {
    "queues": _queues,
    "threads": parse_positive_int,
    "coroutines": parse_positive_int,
    "connections": parse_positive_int,
    "schedules": parse_flag,
    "max_jobs": parse_positive_int,
    "max_memory": parse_size,
    "child_max_jobs": parse_positive_int,
}
