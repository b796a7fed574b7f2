"""The default store: one SQLite file in WAL mode, with a lock and a socket for each worker beside it."""

from .store import SqliteStore

__all__ = ["SqliteStore"]
