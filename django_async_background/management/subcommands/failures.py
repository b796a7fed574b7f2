from argparse import ArgumentParser

from ... import control
from ...core.text import counted
from .arguments import add_filters, filters
from .base import Options, Report, Subcommand
from .terminal import PROGRESS_EVERY, table
from .values import attributes, moment


class Failures(Subcommand):
    """Count the failed jobs by task, exception and kind of message."""

    name = "failures"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_filters(parser, with_state=False)

    def run(self, options: Options) -> Report:
        count, where = control.FailureCount(), filters(options)
        while not count.advance(PROGRESS_EVERY, **where):
            self.terminal.progress(f"Counted {counted(count.jobs, 'failed job')} so far.")
        data = [
            {**attributes(group, "jobs task exception error_kind message"), "latest": moment(group.latest)}
            for group in count.groups
        ]
        rows = [
            [*(each[name] for name in ("jobs", "latest", "task", "exception", "error_kind")), _message(group)]
            for each, group in zip(data, count.groups, strict=True)
        ]
        headings = ["jobs", "latest", "task", "exception", "kind", "message"]
        return Report(data, table(headings, rows) if rows else ["No failed jobs match."])


def _message(group: control.FailureGroup) -> str:
    return group.message if group.error_kind else "(various other messages)"
