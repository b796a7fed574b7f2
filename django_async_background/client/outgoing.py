"""Showing a job to the middleware's `on_enqueue`."""

from collections.abc import Sequence
from typing import Any

from ..core.metadata import encode_meta
from ..core.payload import decode_value
from .middleware import OutgoingJob, get_middleware
from .plans import Plan


def run_on_enqueue(plan: Plan, job_id: str, call: Sequence[Any], meta: str) -> tuple[str, str]:
    """`call` is the args and the kwargs. Returns the job's encoded `meta`, and its scope."""
    if not (hooks := get_middleware().on_enqueue):
        return meta, ""
    job = OutgoingJob(
        id=job_id,
        task=plan.name,
        queue_name=plan.policy.queue_name,
        args=call[0],
        kwargs=call[1],
        meta=decode_value(meta) if meta else {},
    )
    for hook in hooks:
        hook(job)
    return encode_meta(job.meta), job.scope
