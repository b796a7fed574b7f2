"""Results as Markdown."""

from typing import Any

from .results import Result


def render(result: Result, *, tall: bool) -> str:
    cases = result["cases"]
    metrics = list(dict.fromkeys(metric for case in cases.values() for metric in case["figures"]))
    columns = {metric: [_figure(case["figures"].get(metric)) for case in cases.values()] for metric in metrics}
    for key, heading in {"workers": "Workers", "crash": "Lost in a crash"}.items():
        if len({case[key] for case in cases.values() if case[key]}) > 1:
            columns[heading] = [case[key] for case in cases.values()]
    lines = [["", *cases], *([heading, *cells] for heading, cells in columns.items())]
    parts = [f"### {result['title']}", _table(lines if tall else [list(line) for line in zip(*lines, strict=True)])]
    parts += [f"**{label} failed:** {case['error']}" for label, case in cases.items() if case["error"]]
    if result["targets"]:
        parts.append(_table([["Target", "Against", "Goal", "Measured", ""], *map(_verdict, result["targets"])]))
    return "\n\n".join(parts) + "\n"


def number(value: float) -> str:
    """Three significant digits, never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{round(rounded, 4):g}"


def _figure(figure: dict[str, Any] | None) -> str:
    if figure is None:
        return ""
    low, high = min(figure["runs"]), max(figure["runs"])
    return number(figure["median"]) + (f" ({number(low)} to {number(high)})" if low != high else "")


def _verdict(target: dict[str, Any]) -> list[str]:
    times = "\N{MULTIPLICATION SIGN}" if target["peer"] else ""
    return [
        f"{target['case']}: {target['metric']}",
        target["peer"] or "",
        target["goal"] + times,
        number(target["value"]) + times,
        "met" if target["met"] else "**missed**",
    ]


def _table(lines: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
