"""Copying the queue."""

import os
from pathlib import Path

from ..config.queue import get_store
from ..exceptions import QueueError


def backup(target: str | os.PathLike[str]) -> Path:
    """Write a consistent copy of the queue to a new file while workers and enqueues carry on, and return its path."""
    path = Path(target).expanduser().absolute()
    if os.path.lexists(path):
        raise QueueError(f"{path} already exists. Give the name of a new file: a backup overwrites nothing.")
    if not (os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)):
        raise QueueError(f"Cannot write the backup {path}: {path.parent} is not a folder that this user can write to.")
    get_store().backup(path)
    return path
