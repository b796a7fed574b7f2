"""Carrying Sentry's trace from the caller to each attempt."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sentry_sdk

from ...client.middleware import OutgoingJob
from ...core.current_job import CurrentJob
from ..failures import is_failure
from ..names import MESSAGING_SYSTEM
from .scopes import keep_scopes, new_scopes

_OPERATION = "queue.process"
_ORIGIN = "auto.queue.django_async_background"

# The two major versions have different functions for tracing.
_sdk: Any = sentry_sdk
_IS_VERSION_2 = sentry_sdk.VERSION.startswith("2.")


class SentryMiddleware:
    """Gives each attempt its own scope and span. It always comes first, and needs no line in MIDDLEWARE."""

    may_block = False

    def on_enqueue(self, job: OutgoingJob) -> None:
        if sentry_sdk.is_initialized() and (parent := sentry_sdk.get_traceparent()):
            job.meta["sentry"] = {"sentry-trace": parent, "baggage": sentry_sdk.get_baggage() or ""}

    @contextmanager
    def around(self, job: CurrentJob) -> Iterator[None]:
        if not sentry_sdk.is_initialized():
            yield
            return
        other_exit = None
        with new_scopes(job.task, job.meta), _start_span(job):
            try:
                yield
            except BaseException as error:
                keep_scopes(job.id)
                if is_failure(job, error):
                    raise
                other_exit = error  # A span counts every exception that passes through it as an error.
        if other_exit is not None:
            raise other_exit


def _start_span(job: CurrentJob) -> Any:
    data = {
        "messaging.system": MESSAGING_SYSTEM,
        "messaging.destination.name": job.queue_name,
        "messaging.message.id": job.id,
        "messaging.message.retry.count": job.attempt - 1,
    }
    if _IS_VERSION_2 and sentry_sdk.get_client().options.get("trace_lifecycle") != "stream":
        transaction = _sdk.continue_trace(job.meta.get("sentry", {}), op=_OPERATION, name=job.task, source="task")
        transaction.origin = _ORIGIN
        transaction.set_status("ok")
        for name, value in data.items():
            transaction.set_data(name, value)
        return _sdk.start_transaction(transaction)
    data |= {"sentry.op": _OPERATION, "sentry.origin": _ORIGIN, "sentry.segment.name.source": "task"}
    return _sdk.traces.start_span(name=job.task, attributes=data, parent_span=None)
