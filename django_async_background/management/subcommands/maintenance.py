from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from ... import control
from ...core.text import counted
from ...durations import parse_duration
from ..argument_types import argparse_type
from .arguments import text
from .base import Options, Report, Subcommand
from .terminal import PROGRESS_EVERY


class Prune(Subcommand):
    """Delete old finished jobs now, as the workers do by themselves."""

    name = "prune"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        age = argparse_type(parse_duration)
        parser.add_argument("--succeeded", type=age, metavar="AGE", help="Such as 1h, in place of KEEP_SUCCEEDED.")
        parser.add_argument("--failed", type=age, metavar="AGE", help="In place of KEEP_FAILED. Cancelled jobs too.")

    def run(self, options: Options) -> Report:
        pruned = control.prune(
            succeeded=options["succeeded"],
            failed=options["failed"],
            on_batch=lambda count: self.terminal.progress(f"Pruned {counted(count, 'job')} so far."),
        )
        return Report({"pruned": pruned}, [f"Pruned {counted(pruned, 'job')}."])


class Backup(Subcommand):
    """Write a consistent copy of the queue to a new file, while it is in use."""

    name = "backup"

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=text, metavar="FILE")

    def run(self, options: Options) -> Report:
        # The backup is a single call that reports no progress, so watch the file's size instead.
        with ThreadPoolExecutor(1) as thread:
            copying = thread.submit(control.backup, options["file"])
            while not wait([copying], PROGRESS_EVERY).done:
                with suppress(OSError):
                    self.terminal.progress(f"Copied {_megabytes(Path(options['file']).stat().st_size)} so far.")
        path, source = copying.result(), control.location()
        size = path.stat().st_size
        line = f"Copied {source} to {path} ({_megabytes(size)})."
        return Report({"location": source, "path": str(path), "bytes": size}, [line])


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MB"
