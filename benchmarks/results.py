"""Measurements as plain data, judged against their targets, and the file that keeps the latest of each row."""

import json
import os
import platform
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from .driver import Measurement
from .plan import Row, Target

LATEST = Path(__file__).parent / "results" / "latest.json"

Result = dict[str, Any]


def summarise(row: Row, measurements: list[Measurement], *, quick: bool) -> Result:
    cases = {each.case.label: _case(each) for each in measurements}
    return {
        "title": row.title,
        "measured": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": f"{len(os.sched_getaffinity(0))} cores, {platform.platform()}, Python {platform.python_version()}",
        "quick": quick,
        "cases": cases,
        "targets": [verdict for target in row.targets if (verdict := _judge(target, cases))],
    }


def load() -> dict[str, Result]:
    return json.loads(LATEST.read_text()) if LATEST.exists() else {}


def save(name: str, result: Result) -> None:
    """A row is replaced whole: figures from different runs do not compare."""
    LATEST.parent.mkdir(exist_ok=True)
    LATEST.write_text(json.dumps(load() | {name: result}, indent=2) + "\n")


def _case(measurement: Measurement) -> dict[str, Any]:
    runs = [] if measurement.error else measurement.runs
    samples = {metric: [run[metric] for run in runs] for metric in runs[0]} if runs else {}
    return {
        "system": measurement.case.system.name,
        "workers": str(measurement.crew or ""),
        "crash": measurement.case.system.crash,
        "error": measurement.error,
        "figures": {metric: {"median": median(values), "runs": values} for metric, values in samples.items()},
    }


def _judge(target: Target, cases: dict[str, Any]) -> dict[str, Any] | None:
    """None unless the case and all its peers were measured, and there is a ratio to take."""
    try:
        medians = {label: cases[label]["figures"][target.metric]["median"] for label in (target.case, *target.peers)}
    except KeyError:
        return None
    higher_wins = target.at_least is not None
    peer = (max if higher_wins else min)(target.peers, key=medians.get, default=None)
    if peer and not medians[peer]:
        return None
    value = medians[target.case] / medians[peer] if peer else medians[target.case]
    return {
        "case": target.case,
        "metric": target.metric,
        "peer": peer,
        "value": value,
        "goal": f"at least {target.at_least:g}" if higher_wins else f"at most {target.at_most:g}",
        "met": value >= target.at_least if higher_wins else value <= target.at_most,
    }
