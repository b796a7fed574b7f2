"""How entries are spread, over workers and over time. Every process reaches the same answer on its own."""

from collections.abc import Sequence
from zlib import crc32


def home(name: str, schedulers: Sequence[int]) -> int | None:
    """The worker that an unpinned entry prefers, among those that take schedules."""
    return schedulers[crc32(name.encode()) % len(schedulers)] if schedulers else None


def share(name: str, spread: float) -> float:
    """This entry's part of a jitter: at least zero, and less than `spread`."""
    return round(crc32(name.encode()) / 2**32 * spread, 6)
