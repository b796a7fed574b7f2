"""Searching past the end of one page, and reading what a list shows of each job."""

import json
import time
from collections.abc import Sequence
from math import inf
from typing import Unpack

from ..core.jobs import Job
from ..core.text import storable
from ..masking import masked_arguments
from ..store.queries import browse
from ..store.queries.browse import Scan
from ..store.queries.jobs import is_job_id, jobs_by_id
from ..store.selection import get_store
from .jobs import Filters, to_filter

_JOBS_IN_A_PAGE = 1000
_FIRST_BUDGET = 5000  # A short search must be able to stop soon.
_LONGEST_PAYLOAD = 5000


def search(*, limit: int = 50, cursor: str | None = None, seconds: float = inf, **filters: Unpack[Filters]) -> Scan:
    """Read pages until `limit` jobs are found, the list ends, or about `seconds` have passed."""
    store, wanted, deadline = get_store(), to_filter(filters), time.monotonic() + seconds
    found: list[Job] = []
    scanned = 0
    while True:
        page = browse.scan(store, wanted, min(_JOBS_IN_A_PAGE, limit - len(found)), cursor, max(_FIRST_BUDGET, scanned))
        found += page.jobs
        cursor, scanned = page.cursor, scanned + page.scanned
        if cursor is None or len(found) >= limit or time.monotonic() > deadline:
            return Scan(found, cursor, scanned)


def jobs_with_arguments(ids: Sequence[str]) -> list[Job]:
    """Those of these jobs that exist, in this order. Each has its `payload`, unless that is large."""
    found = jobs_by_id(get_store(), [job_id for job_id in ids if is_job_id(job_id)], _LONGEST_PAYLOAD)
    return [found[job_id] for job_id in ids if job_id in found]


def arguments_in_brief(job: Job, width: int = 200) -> str | None:
    """The job's masked arguments on one line, or None if the job was read without them."""
    if job.payload is None:
        return None
    line = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in masked_arguments(job))
    return storable(line if len(line) <= width else f"{line[: width - 1]}…")
