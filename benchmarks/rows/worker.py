"""Schedules and child processes."""

from ..plan import Case, Crew, Row, Target
from ..systems import OURS

US = OURS.label
_TICK = "benchmarks.project.features.tick"
_SPREAD_OUT = {"task": _TICK, "every": 60, "jitter": 60}
_LEAP_DAYS = {"task": _TICK, "cron": "0 3 29 2 *"}

ROWS = [
    Row(
        "schedules",
        "10,000 entries, their ticks spread over each minute",
        "schedules:firing",
        (Case(OURS, {"seconds": 5}, registry=(10_000, _SPREAD_OUT)),),
        (Target(US, "seconds to the first run", at_most=3), Target(US, "started late p99 ms", at_most=5)),
    ),
    Row(
        "schedules-idle",
        "A worker with no entry due",
        "schedules:waiting",
        (
            Case(OURS, {"seconds": 10}, variant="1 entry", registry=(1, _LEAP_DAYS)),
            Case(OURS, {"seconds": 10}, variant="10,000 entries", registry=(10_000, _LEAP_DAYS)),
        ),
        (Target("10,000 entries", "CPU %", ("1 entry",), at_most=1),),
        runs=1,
    ),
    Row(
        "process-overhead",
        "A no-op job in a warm child process, and in a thread",
        "running:process_overhead",
        (Case(OURS, {"count": 2000}, (Crew("--threads 1"),)),),
        (Target(US, "added ms", at_most=1),),
    ),
    Row(
        "process-cores",
        "Two CPU-bound jobs in child processes",
        "running:two_cpu_bound",
        (Case(OURS, {"seconds": 1}),),
        (Target(US, "cores used", at_least=1.8),),
    ),
]
