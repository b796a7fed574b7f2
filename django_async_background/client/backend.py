"""The django.tasks backend."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from asgiref.sync import sync_to_async

from ..compat.asgiref import sync_side_may_be_in_transaction
from ..compat.commit import open_transactions
from ..compat.receivers import has_effect, may_block
from ..compat.tasks import BaseTaskBackend, TaskResult, TaskResultDoesNotExist, signals
from ..registry.registry import get_registry, registry_is_loaded
from ..store.queries.jobs import get_stored_job
from ..store.selection import get_store
from . import commit_hooks, transactions
from .lookup import find_queued_task
from .middleware import get_middleware
from .pending_commits import PendingCommit
from .preparation import Call, prepare
from .results import stored_result
from .task import BackgroundTask, adopt, altered, dated
from .writer import Prepared, awrite, write


class BackgroundBackend(BaseTaskBackend):
    """Stores jobs in the project's queue. Name this class in TASKS.

    Django makes instances freely, so an instance keeps no state and opens nothing.
    """

    task_class = BackgroundTask
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, {"QUEUES": [], **params})

    def validate_task(self, task: Any) -> None:
        """Apply Django's checks to the task, allowing a timedelta as `run_after`."""
        super().validate_task(dated(task))

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "TaskResult[Any, Any]":
        """Store one job: now, or when the open transactions commit."""
        return self.enqueue_many(task, [(args, kwargs)])[0]

    def enqueue_many(self, task: Any, calls: Iterable[Call]) -> "list[TaskResult[..., Any]]":
        """Store a job for each pair of args and kwargs: all of them, or none."""
        if batch := self.prepare(task, calls):
            store = get_store()
            if connections := open_transactions():
                transactions.add_at_commit(PendingCommit(store, batch, announce), connections)
            else:
                write(store, batch)
                for prepared in batch:
                    announce(prepared)
        return [result for _, result in batch]

    async def aenqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "TaskResult[Any, Any]":
        """Like `enqueue`, without blocking the event loop."""
        if sync_side_may_be_in_transaction():
            return await sync_to_async(self.enqueue)(task, args, kwargs)
        await load_configuration()
        if get_middleware().on_enqueue_may_block:
            [prepared] = await sync_to_async(self.prepare)(task, [(args, kwargs)])
        else:
            [prepared] = self.prepare(task, [(args, kwargs)])
        await awrite(get_store(), prepared)
        if may_block(signals.task_enqueued, BackgroundBackend):
            await signals.task_enqueued.asend(BackgroundBackend, task_result=prepared.result)
        else:
            announce(prepared)
        return prepared.result

    def prepare(self, task: Any, calls: Iterable[Call]) -> list[Prepared]:
        """Check and copy the arguments, and make the jobs. Nothing is stored yet."""
        if type(task) is not BackgroundTask:
            self.validate_task(task)
            task = adopt(task)
        return prepare(task, calls, self.alias, self.queues)

    def get_result(self, result_id: str) -> "TaskResult[..., Any]":
        """Return the job's current result. Raises TaskResultDoesNotExist."""
        # Look at the pending jobs first, so that a job that is being written is not missed.
        if isinstance(result_id, str) and (pending := commit_hooks.pending_result(result_id)):
            return deepcopy(pending)
        if (job := get_stored_job(get_store(), result_id)) is None:
            raise TaskResultDoesNotExist(result_id)
        task = find_queued_task(job.task)
        return stored_result(task if task.backend == self.alias else altered(task, backend=self.alias), job)

    async def aget_result(self, result_id: str) -> "TaskResult[..., Any]":
        """Like `get_result`, without blocking the event loop."""
        return await asyncio.to_thread(self.get_result, result_id)


def announce(prepared: Prepared) -> None:
    """Send `task_enqueued` for a job that has been stored."""
    if has_effect(signals.task_enqueued, logging.DEBUG):
        signals.task_enqueued.send(BackgroundBackend, task_result=prepared.result)


async def load_configuration() -> None:
    """Load the registry and the store on a thread, since that reads files and imports modules."""
    if not (registry_is_loaded() and get_middleware.cache_info().currsize):
        await asyncio.to_thread(lambda: (get_registry(), get_store(), get_middleware()))
