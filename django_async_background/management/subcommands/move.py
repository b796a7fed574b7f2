from argparse import ArgumentParser

from ... import control
from ...core.text import counted
from .arguments import text
from .base import Options, Report, Subcommand


class Move(Subcommand):
    """Move every job, its history and the schedules' state to another queue. Stop the workers first."""

    name = "move"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        place = "An alias in DATABASES, or the path of a queue file. By default, the configured queue."
        parser.add_argument("--from", dest="source", type=text, metavar="QUEUE", help=place)
        parser.add_argument("--to", dest="target", type=text, metavar="QUEUE", help=place)

    def run(self, options: Options) -> Report:
        if not (options["source"] or options["target"]):
            raise ValueError("Name the other queue, with --from or --to.")
        moved = control.move(
            options["source"],
            options["target"],
            on_batch=lambda count: self.terminal.progress(f"Copied {counted(count, 'job')} so far."),
        )
        lines = [
            f"Moved {counted(sum(moved.jobs.values()), 'job')} and {counted(moved.schedules, 'schedule')} "
            f"from {moved.source} to {moved.target}. The counts agree.",
            *(f"  {state}: {count:,}" for state, count in moved.jobs.items() if count),
        ]
        if moved.already_there:
            lines.append(f"The target had {counted(moved.already_there, 'job')} already, from an interrupted move.")
        return Report(moved._asdict(), lines)
