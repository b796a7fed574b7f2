"""OpenTelemetry spans for each enqueue and each attempt, by the conventions for messaging."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context, propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode

from ..client.middleware import OutgoingJob
from ..core import errors
from ..core.current_job import CurrentJob, current_run
from ..masking import masker_for
from .failures import is_failure
from .names import MESSAGING_SYSTEM


class OpenTelemetryMiddleware:
    """Makes a producer span at the enqueue. Each attempt's consumer span is its child, and links to it."""

    may_block = False

    def __init__(self) -> None:
        self._tracer = trace.get_tracer(MESSAGING_SYSTEM)  # This follows a provider that is set later.

    def on_enqueue(self, job: OutgoingJob) -> None:
        carrier: dict[str, str] = {}
        name, attributes = f"send {job.queue_name}", _attributes(job, "send")
        with self._tracer.start_as_current_span(name, kind=SpanKind.PRODUCER, attributes=attributes):
            propagate.inject(carrier)
        if carrier:
            job.meta["opentelemetry"] = carrier

    @contextmanager
    def around(self, job: CurrentJob) -> Iterator[None]:
        token = context.attach(propagate.extract(job.meta.get("opentelemetry", {}), Context()))
        producer = trace.get_current_span().get_span_context()
        span = self._tracer.start_span(
            f"process {job.queue_name}",
            kind=SpanKind.CONSUMER,
            attributes={**_attributes(job, "process"), "messaging.django_async_background.attempt": job.attempt},
            links=[Link(producer)] if producer.is_valid else [],
        )
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield
        except BaseException as error:
            if span.is_recording() and is_failure(job, error):
                _record(span, error)
            raise
        finally:
            span.end()
            context.detach(token)


def _attributes(job: OutgoingJob | CurrentJob, operation: str) -> dict[str, str]:
    return {
        "messaging.system": MESSAGING_SYSTEM,
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": job.queue_name,
        "messaging.message.id": job.id,
        "messaging.django_async_background.task": job.task,
    }


def _record(span: Span, error: BaseException) -> None:
    """Like `Span.record_exception`, with the job's secrets masked."""
    run = current_run.get()
    assert run
    mask = masker_for(run.job).text
    kind, message = errors.class_of(error).removeprefix("builtins."), mask(errors.message_of(error))
    details = {"type": kind, "message": message, "stacktrace": mask(errors.traceback_of(error))}
    span.add_event("exception", {f"exception.{name}": value for name, value in details.items()})
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message)
