"""One connection to the queue file."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import apsw

from ...exceptions import QueueError
from .. import versions
from ..base import LOCK_TIMEOUT
from . import files, schema
from .presence import Presence

_FIXED_SQLITE = (3, 51, 3)
_CHECKPOINT_FRAMES = 2000
_OVERGROWN_FRAMES = 16000
_WAL_KEPT_BYTES = 32 * 1024 * 1024  # syncing a block that exists is cheaper than syncing a new one

# NORMAL even without FSYNC: a connection with OFF would checkpoint everyone's jobs without syncing them.
_PRAGMAS = f"""
    PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}
"""


class Connection:
    """Use it only through a `Pool`, which keeps forks and closes of -shm out of each call."""

    def __init__(self, path: Path) -> None:
        if tuple(map(int, apsw.sqlite_lib_version().split("."))) < _FIXED_SQLITE:
            raise QueueError(
                f"APSW is built on SQLite {apsw.sqlite_lib_version()}, which can corrupt a queue. "
                "Install its wheel, which carries a fixed one: pip install --force-reinstall --only-binary apsw apsw"
            )
        self._path = str(path)
        self._frames = 0
        self._checkpoint_at = _CHECKPOINT_FRAMES
        self._waiting_since = 0.0
        self.lock_timeout: float | None = None  # in place of LOCK_TIMEOUT
        if not path.exists():
            _create(path)
        self._presence = Presence(path)
        self.inode = self._presence.inode
        with ExitStack() as on_failure:
            opened = ExitStack()
            on_failure.callback(self._presence.leave, opened.close)
            self._presence.lock_main_file()
            self.db = apsw.Connection(self._path, flags=apsw.SQLITE_OPEN_READWRITE)
            opened.callback(self.db.close, True)
            self.db.set_busy_handler(self._wait_for_lock)
            if self.db.readonly("main"):
                raise apsw.ReadOnlyError("the file is read-only")
            if versions.needs_upgrade(schema.stored_version(self.db)):
                with files.setup_lock(path):
                    schema.upgrade(self.db)
            self._presence.lock_main_file()  # A file that was empty is in WAL mode only now.
            self._presence.lock_shm()
            self.db.execute(_PRAGMAS).fetchall()
            self._cursor = self.db.cursor()
            self.db.set_wal_hook(self._note_frames)
            for suffix in ("wal", "shm"):
                files.share(files.sibling(path, suffix))
            self._wal_path = self.db.filename_wal
            self._wal = os.open(self._wal_path, os.O_RDWR)
            on_failure.pop_all()

    def run(self, sql: str, params: Any = None) -> list[Any]:
        # Reading to the end also ends the statement: a half-read cursor would pin the WAL.
        return self._cursor.execute(sql, params).fetchall()

    def sync(self) -> None:
        """Make every commit so far durable. The write lock is free meanwhile, so writers share the disk's time."""
        files.sync_data(self._wal)

    def is_stale(self) -> bool:
        """Whether the file was deleted or replaced. SQLite would go on writing to the old one."""
        try:
            # Not a stat of the WAL: on Linux that makes the next write stamp its inode, and the sync a third slower.
            return os.stat(self._path).st_ino != self.inode or not os.access(self._wal_path, os.F_OK)
        except FileNotFoundError:
            return True

    def trim_wal(self, eagerly: bool = False) -> None:
        """Checkpoint if it is time. Workers do it eagerly, so that an enqueue seldom has to."""
        if self._frames * (2 if eagerly else 1) < self._checkpoint_at:
            return
        frames, self._frames = self._frames, 0
        self._checkpoint_at = frames + max(500, frames // 8)
        # The jobs are safe in the WAL, so a checkpoint that fails is no reason to fail the write before it.
        with suppress(apsw.BusyError, apsw.FullError, apsw.IOError):
            self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)
            # Steady writers keep a passive checkpoint from ever catching up. This one blocks them while it copies
            # the rest, so it waits in C, without the GIL, and not for long.
            self.db.set_busy_timeout(200 if frames > _OVERGROWN_FRAMES else 10)
            try:
                self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_RESTART)
            finally:
                self.db.set_busy_handler(self._wait_for_lock)

    def close(self, *, checkpoint: bool = True) -> None:
        if not checkpoint:
            self.db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self._presence.leave(lambda: self.db.close(True), self._empty_wal if checkpoint else None)
        os.close(self._wal)

    def _empty_wal(self) -> None:
        self.db.set_busy_handler(None)  # A client that has just arrived will do this when it closes.
        with suppress(apsw.Error):
            self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def _note_frames(self, db: apsw.Connection, name: str, frames: int) -> int:
        if frames < self._frames or (not self._frames and frames < _CHECKPOINT_FRAMES // 2):
            self._checkpoint_at = _CHECKPOINT_FRAMES
        self._frames = frames
        return apsw.SQLITE_OK

    def _wait_for_lock(self, tries: int) -> bool:
        """SQLite's own handler backs off to 100 ms, so new writers would overtake the one that has waited longest."""
        if tries == 0:
            self._waiting_since = time.monotonic()
        waited = time.monotonic() - self._waiting_since
        time.sleep(0.00002 if waited < 0.05 else 0.001)
        return waited < (self.lock_timeout or LOCK_TIMEOUT)


def _create(path: Path) -> None:
    files.make_folder(path.parent)
    with files.setup_lock(path):
        if path.exists():
            return
        # Processes still attached to a deleted queue hold these, and must not share them with the new one.
        for suffix in ("wal", "shm"):
            files.sibling(path, suffix).unlink(missing_ok=True)
        draft = files.sibling(path, "new")
        for leftover in (draft, files.sibling(draft, "wal"), files.sibling(draft, "shm")):
            leftover.unlink(missing_ok=True)
        db = apsw.Connection(str(draft))
        try:
            files.share(draft)
            schema.upgrade(db)
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        finally:
            db.close(True)
        draft.rename(path)
        files.sync_folder(path.parent)
