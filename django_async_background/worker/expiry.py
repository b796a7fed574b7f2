"""Cancelling expired jobs, a batch at a time."""

import time

from ..store.base import Store
from ..store.queries import expiry

# Seconds for which claims use the marked ranges. They are renewed much sooner, unless this process dies.
_RANGES_LAST = 30.0


class Expirer:
    """Expires jobs, and marks the ranges of live jobs so that claims can skip a large backlog of expired ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mark_at = 0.0
        self._has_marked = False

    def expire_some(self) -> bool:
        """Cancel one batch. Returns False if no job has expired."""
        if (began := time.monotonic()) >= self._mark_at:
            self._renew_ranges()
            self._mark_at = began + max(1, 5 * (time.monotonic() - began))
        return bool(expiry.expire_some(self._store))

    def _renew_ranges(self) -> None:
        had_marked, self._has_marked = self._has_marked, expiry.has_large_backlog(self._store)
        if self._has_marked:
            expiry.mark_live_ranges(self._store, _RANGES_LAST)
        elif had_marked:
            expiry.forget_live_ranges(self._store)
        if had_marked:
            self._store.wake()
