"""The store for several hosts: a schema in a PostgreSQL database, with NOTIFY to wake and advisory locks for seats."""

from .address import Timeouts
from .store import PostgresStore

__all__ = ["PostgresStore", "Timeouts"]
