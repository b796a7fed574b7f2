"""Turning calls of a task into jobs that are ready to be stored."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..compat.task_result import new_result
from ..compat.tasks import InvalidTask
from ..core.jobs import Constraints, NewJob, new_job_id, next_job_id
from ..core.metadata import encode_metadata
from ..core.payload import decode_value, encode_arguments
from ..exceptions import InvalidArguments, suggestion
from ..store.encoding import handler_row
from .definitions import definition_of
from .handlers import find_handler
from .middleware import get_middleware
from .naming import stored_name
from .outgoing import run_on_enqueue
from .plans import Plan, get_plan
from .results import AnyTask, moment
from .task import altered, dated
from .writer import Prepared

MAX_BULK_JOBS = 1_000_000
MAX_BULK_SIZE = 256 * 1024 * 1024
MAX_BULK_EDGES = 2_000_000  # jobs times parents

# Builds a named tuple faster than its own constructor, which is a Python function.
_make = tuple.__new__

Call = tuple[Sequence[Any], Mapping[str, Any]]


def prepare(task: AnyTask, calls: Iterable[Call], alias: str, queues: Collection[str]) -> list[Prepared]:
    """Make a job for each call, for the backend with this alias and these queues."""
    plan = _storable_plan(task)
    name, lane, spec, signature, policy = plan.name, plan.lane, plan.spec, plan.signature, plan.policy
    if queues and policy.queue_name not in queues:
        raise InvalidTask(
            f"Queue {policy.queue_name!r} is not valid for backend.{suggestion(policy.queue_name, queues)}"
        )
    if (task.priority, task.queue_name, task.backend) != (policy.priority, policy.queue_name, alias):
        task = altered(task, priority=policy.priority, queue_name=policy.queue_name, backend=alias)
    has_constraints = plan.has_constraints or task.run_after is not None or task.parents
    has_metadata = task.meta or task.parents or get_middleware().on_enqueue
    result_task = dated(task) if has_constraints else task
    now = time.time()
    enqueued_at = moment(now)
    batch, size, meta, scope, job_id = [], 0, "", "", ""
    max_jobs = min(MAX_BULK_JOBS, MAX_BULK_EDGES // len(task.parents)) if task.parents else MAX_BULK_JOBS
    for args, kwargs in calls:
        signature.check(args, kwargs)
        payload = encode_arguments(name, signature.positional, args, kwargs, task.json_only)
        job_id = next_job_id(job_id) if job_id else new_job_id(now)
        result = new_result(result_task, job_id, decode_value(payload), enqueued_at)
        if has_metadata:
            meta, scope = run_on_enqueue(plan, result.id, (result.args, result.kwargs), task.meta)
            payload += encode_metadata(meta, scope, task.parents)
        constraints = None
        if has_constraints:
            constraints = _constraints(task, plan, result.id, (result.args, result.kwargs), meta, scope)
            size += len(constraints.on_failure or "")
        job = _make(NewJob, (result.id, name, lane, policy.priority, spec, payload, now, constraints))
        batch.append(_make(Prepared, (job, result)))
        size += len(payload)
        if size > MAX_BULK_SIZE or len(batch) > max_jobs:
            raise InvalidArguments(
                f"One call can enqueue at most {MAX_BULK_JOBS:,} jobs, with {MAX_BULK_SIZE:,} bytes of arguments "
                f"and {MAX_BULK_EDGES:,} links to parents in all. Divide the work among several calls."
            )
    return batch


def _storable_plan(task: AnyTask) -> Plan:
    plan = task.plan
    if plan.has_name:
        return plan
    # This raises InvalidTask, unless the task has got a name since its plan was made.
    stored_name(definition_of(task))
    get_plan.cache_clear()
    return task.plan


def _constraints(task: AnyTask, plan: Plan, job_id: str, call: Call, meta: str, scope: str) -> Constraints:
    constraints = plan.constraints(*call, scope, task)
    if not plan.policy.on_failure:
        return constraints
    # The handler's job is stored with this job, so that the store can add it without any code.
    handler = find_handler(plan.policy.on_failure)
    handler_plan = _storable_plan(handler)
    handler_constraints = None
    if handler_plan.has_constraints or handler.run_after is not None:
        handler_constraints = _constraints(handler, handler_plan, job_id, ([job_id], {}), meta, scope)
    job = NewJob(
        "",
        handler_plan.name,
        handler_plan.lane,
        handler_plan.policy.priority,
        handler_plan.spec,
        "",
        0,
        handler_constraints,
    )
    return constraints._replace(on_failure=handler_row(job, encode_metadata(meta, scope)))
