"""On PostgreSQL, beside procrastinate on the same server."""

from ..plan import Case, Crew, Row, Target
from ..systems import OURS_POSTGRES, PROCRASTINATE
from .peers import cases, labels, pairs, twice

US, PEER = OURS_POSTGRES.label, labels(PROCRASTINATE)

ROWS = [
    Row(
        "postgres-drain",
        "PostgreSQL: sync no-op jobs, from a backlog",
        "drain:backlog",
        (
            Case(OURS_POSTGRES, {"count": 16_000}, pairs("--workers 2 --threads 100")),
            Case(PROCRASTINATE, {"count": 1_200}, twice("--concurrency 8", "--concurrency 32")),
        ),
        (Target(US, "jobs/s", PEER, at_least=10),),
    ),
    Row(
        "postgres-enqueue",
        "PostgreSQL: enqueue, one caller",
        "enqueue:one_caller",
        cases(OURS_POSTGRES, PROCRASTINATE),
        (Target(US, "enqueues/s", PEER, at_least=1.5),),
    ),
    Row(
        "postgres-latency",
        "PostgreSQL: from the enqueue call to the job's start",
        "idle:start_latency",
        cases(OURS_POSTGRES, PROCRASTINATE),
        (Target(US, "p50 ms", PEER, at_most=0.5),),
    ),
    Row(
        "postgres-workers",
        "PostgreSQL: 1 to 16 workers of 32 threads",
        "drain:backlog_and_connections",
        tuple(
            Case(OURS_POSTGRES, {"count": 16_000}, (Crew(f"--workers {count} --threads 32", count),), str(count))
            for count in (1, 2, 4, 8, 16)
        ),
        runs=1,
    ),
]
