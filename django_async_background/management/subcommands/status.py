import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import control
from ...compat.settings import settings_module
from ...core.text import counted
from .base import Options, Report, Subcommand
from .health import health_data, without_repeats
from .terminal import fields, table
from .values import attributes, duration, moment

_TIMEOUT = 1.0  # seconds for the workers to answer
_COUNTS = "runs successes failures timeouts skips active"
_QUEUE = "name depth age held held_age longest_wait paused workers"


class Status(Subcommand):
    """Show where the queue is, its jobs, queues, workers and tasks, and what needs attention."""

    name = "status"

    def run(self, options: Options) -> Report:
        workers, by_worker = control.workers(_TIMEOUT), control.worker_stats()
        findings = control.diagnose(timeout=_TIMEOUT)
        totals, tasks, failing = control.totals(), control.task_stats(), control.failing_tasks()
        data: dict[str, Any] = {
            "location": control.location(),
            "settings": settings_module(),
            "health": health_data(control.Health.from_findings(findings)),
            "warnings": [str(each) for each in findings if each.severity is control.Severity.WARNING],
            "counts": totals.states,
            "abandoned": totals.abandoned,
            "expired": totals.expired,
            "queues": [attributes(queue, _QUEUE) for queue in control.queues()],
            "workers": [_worker(worker) | _stats(by_worker.get(worker.number)) for worker in workers],
            "tasks": [{"name": name, "failing": name in failing, **_stats(each)} for name, each in tasks.items()],
        }
        return Report(data, _lines(data, findings))


def _worker(worker: control.Worker) -> dict[str, Any]:
    names = """number condition alive died stopping configured missing host pid queues schedules threads
        threads_in_use coroutines coroutines_in_use memory problems"""
    return {
        **attributes(worker, names),
        "started": moment(worker.started),
        "jobs": [job.id for job in worker.jobs],
        "finishing": [_worker(each) for each in worker.finishing],
    }


def _stats(stats: control.Stats | None) -> dict[str, Any]:
    if stats is None:
        return {**dict.fromkeys(_COUNTS.split(), 0), "mean_duration": None, "mean_wait": None}
    return attributes(stats, f"{_COUNTS} mean_duration mean_wait")


def _lines(data: Mapping[str, Any], findings: Sequence[control.Finding]) -> Iterator[str]:
    counts = {**data["counts"], "abandoned": data["abandoned"], "expired": data["expired"]}
    jobs = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    health = "healthy" if data["health"]["ok"] else "unhealthy"
    if data["health"]["ok"] and data["warnings"]:
        health = f"healthy, with {counted(len(data['warnings']), 'warning')}"
    yield from fields(
        [("Queue", data["location"]), ("Settings", data["settings"]), ("Jobs", jobs or "none"), ("Health", health)]
    )
    yield from (f"  ! {finding}" for finding in without_repeats(findings))
    yield ""
    yield from table(["queue", "ready", "held", "oldest due", "workers", "state"], map(_queue_row, data["queues"]))
    yield ""
    headings = ["worker", "state", "host", "pid", "up", "memory", "queues", "threads", "coroutines"]
    yield from table(headings, (_worker_row(each) for row in data["workers"] for each in (row, *row["finishing"])))
    yield from _stats_table("worker", "number", data["workers"])
    yield from _stats_table("task", "name", data["tasks"])


def _stats_table(heading: str, key: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A table of the rows that have any activity. `key` names the value in the first column."""
    active = [row for row in rows if row["runs"] or row["skips"] or row["active"]]
    if active:
        headings = [heading, *_COUNTS.split(), "mean run", "mean wait"]
        yield ""
        yield from table(headings, (_stats_row(row, key) for row in active))


def _queue_row(queue: Mapping[str, Any]) -> Sequence[object]:
    workers = ", ".join(map(str, queue["workers"])) or "none"
    state = "paused" if queue["paused"] else "open"
    return queue["name"], queue["depth"], queue["held"], duration(queue["longest_wait"]), workers, state


def _worker_row(worker: Mapping[str, Any]) -> Sequence[object]:
    return (
        str(worker["number"]),
        "dead" if worker["died"] else "stopping" if worker["stopping"] else worker["condition"],
        worker["host"],
        str(worker["pid"]) if worker["alive"] else None,
        duration(max(0, time.time() - worker["started"].timestamp())) if worker["alive"] else None,
        worker["memory"] and f"{worker['memory'] / 2**20:,.0f} MB",
        "all" if worker["queues"] is None else ", ".join(worker["queues"]) or "none",
        f"{worker['threads_in_use']}/{worker['threads']}",
        f"{worker['coroutines_in_use']}/{worker['coroutines']}",
    )


def _stats_row(row: Mapping[str, Any], key: str) -> Sequence[object]:
    counts = (row[name] for name in _COUNTS.split())
    return str(row[key]), *counts, duration(row["mean_duration"]), duration(row["mean_wait"])
