"""SQLite's and the system's errors, as errors that name the cause and the cure."""

import os
from contextlib import suppress
from pathlib import Path

import apsw

from ...exceptions import QueueBusy, QueueError
from ..base import DataRefused
from . import files


def explain(error: apsw.Error | OSError, path: Path) -> QueueError:
    if isinstance(error, apsw.BusyError):
        return QueueBusy(
            f"Another process has kept the queue {path} locked for too long. "
            "Look for a stopped or frozen process that has the file open."
        )
    if (
        isinstance(error, apsw.TooBigError | apsw.ConstraintError | apsw.MismatchError)
        or str(error) == "malformed JSON"
    ):
        return DataRefused(f"The queue {path} cannot store these values: {error}")
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return QueueError(
            f"The queue {path} is corrupt or is not a SQLite file ({error}). It has been left as it is. "
            "Stop the workers and the site, move it aside with its -wal and -shm files, and restore a backup."
        )
    if os.path.isdir(path):  # which, unlike Path.is_dir, does not raise when the folder is closed to this user
        return QueueError(f"The queue's path {path} is a folder. Name a file, such as {path / 'queue.sqlite3'}.")
    if problem := files.access_problem(path):
        return QueueError(problem)
    with suppress(OSError):
        if isinstance(error, apsw.FullError) or not os.statvfs(path.parent).f_bavail:
            return QueueError(f"The disk that holds the queue {path} is full.")
    return QueueError(f"Cannot use the queue {path}: {error}")
