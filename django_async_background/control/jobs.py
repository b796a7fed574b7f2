"""Reading jobs."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypedDict, Unpack

from ..client import commit_hooks
from ..client.task import adopt
from ..compat.tasks import TaskResultDoesNotExist, is_task
from ..core.jobs import Job, Progress, State
from ..core.payload import decode, encode_value
from ..core.text import storable
from ..exceptions import suggestion
from ..store.base import Store
from ..store.queries import browse
from ..store.queries.browse import Page
from ..store.queries.jobs import get_job, is_job_id, surviving_ids
from ..store.queries.matching import Filter
from ..store.queries.sql import batches
from ..store.selection import get_store


class Filters(TypedDict, total=False):
    """The keyword arguments that select jobs. A filter that is None is ignored."""

    state: State | str | Iterable[State | str] | None
    task: Any  # a Task, or the name that its jobs are stored under
    task_suffix: str | None  # the last parts of that dotted name
    queue: str | None
    worker: int | None
    exception: str | None  # the dotted path of the latest error's class
    error_kind: str | None  # from a FailureGroup
    search: str | None  # part of the latest error, or the start of an id
    argument: Any  # a whole value among the arguments, at any depth; never a masked one
    anywhere: str | None  # what either `search` or `argument` finds
    since: datetime | None  # compared with the job's finish, or else start, or else due time
    until: datetime | None


def job(job_id: str) -> Job:
    """The whole job, with its attempts. Raises TaskResultDoesNotExist."""
    if (found := get_job(get_store(), job_id)) is None:
        raise TaskResultDoesNotExist(job_id)
    return found


def get_progress(job_id: str) -> Progress | None:
    """What the job last reported, if anything. Raises TaskResultDoesNotExist."""
    return None if commit_hooks.pending_result(job_id) else job(job_id).progress


def jobs(*, limit: int = 50, cursor: str | None = None, **filters: Unpack[Filters]) -> Page:
    """One page of jobs. To get the next page, pass this page's `cursor`, until that is None."""
    if limit < 1:
        raise ValueError(f"limit must be 1 or more, not {limit}.")
    return browse.page(get_store(), to_filter(filters), limit, cursor)


def counts(cap: int | None = None) -> dict[State, int]:
    """How many jobs are in each state, counting no further than `cap`."""
    store = get_store()
    return {state: browse.count(store, state, cap) for state in State}


def to_filter(filters: Filters) -> Filter:
    """Check the filters, and convert them to the values that the store compares."""
    values: dict[str, Any] = {}
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            raise TypeError(f"There is no filter {name!r}.{suggestion(name, Filters.__annotations__)}")
        if value is None:
            continue
        if name == "state":
            values["states"] = _states(value)
        elif name == "argument":
            values[name] = _argument_as_text(value)
        elif is_task(value):
            values[name] = adopt(value).plan.name
        elif isinstance(value, datetime):
            values[name] = value.timestamp()
        else:
            values[name] = storable(value) if isinstance(value, str) else value
    return Filter(**values)


def to_selection(states: Sequence[State], jobs: Sequence[Any], filters: Filters) -> Filter | None:
    """The filter for an action on jobs in these states, or None if the action is on the given jobs."""
    # With no jobs and no filters, nothing changes: `delete(*[])` must not delete every job.
    if all(value in (None, "") for value in filters.values()):
        return None
    if jobs:
        raise TypeError("Give either jobs or filters, not both.")
    wanted = to_filter(filters)
    return replace(wanted, states=tuple(each for each in states if each in wanted.states), enqueued_before=time.time())


def given_ids(store: Store, jobs: Sequence[Any]) -> Iterator[Sequence[str]]:
    """The ids of results or ids, in batches. A job that was folded gives the job that does its work."""
    given = [getattr(each, "id", each) for each in jobs]
    if wrong := [each for each in given if not isinstance(each, str)]:
        raise TypeError(f"Give each job as its result or its id, not as {wrong[0]!r:.80}.")
    for ids in batches([job_id for job_id in given if is_job_id(job_id)]):
        survivors = surviving_ids(store, ids)
        yield [survivors.get(job_id, job_id) for job_id in ids]


def _argument_as_text(value: object) -> str:
    stored = decode(encode_value(value, "The argument to look for"))
    if isinstance(stored, dict | list):
        raise TypeError(f"The argument to look for must be a single value. Give one of those in {stored!r:.80}.")
    return stored if isinstance(stored, str) else json.dumps(stored)


def _states(given: Any) -> tuple[State, ...]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in tuple(State):
            raise ValueError(f"There is no state {name!r}.{suggestion(name, map(str, State))}")
    return tuple(map(State, names))
