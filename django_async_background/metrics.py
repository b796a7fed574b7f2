"""Prometheus metrics.

They are read from the queue at each scrape, so any web process can report on every worker.
Nothing else imports this module, since it needs the `metrics` extra.
"""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ImproperlyConfigured
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from . import control
from .config.settings import get_settings
from .dashboard.pages import can_view
from .exceptions import QueueError

try:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
    from prometheus_client.exposition import choose_encoder
    from prometheus_client.registry import Collector
except ModuleNotFoundError as error:
    raise ImproperlyConfigured('The metrics need an extra: pip install "django-async-background[metrics]"') from error

__all__ = ["BackgroundCollector", "metrics_view"]

logger = logging.getLogger(__name__)

COUNT_CAP = 1_000_000  # Keeps a scrape fast, however long the queue is.
WORKER_TIMEOUT = 1.0

_COUNTERS = {
    "runs": "Attempts that have ended, in any way.",
    "successes": "Attempts that succeeded.",
    "failures": "Attempts that raised, timed out or crashed.",
    "timeouts": "Attempts that ran past their timeout.",
    "skips": "Ticks that were skipped because the previous run had not finished.",
}


class BackgroundCollector(Collector):
    """Collects the queue's metrics. Register it if the project has its own Prometheus registry."""

    def describe(self) -> list[Metric]:
        return []  # Without this, registering would open the queue.

    def collect(self) -> list[Metric]:
        """An exception here would fail the whole scrape, with the project's own metrics."""
        try:
            return [_up(True), *_read_queue()]
        except (QueueError, ImproperlyConfigured) as error:
            logger.error("The metrics cannot be read: %s", error)
            return [_up(False)]


@dataclass(frozen=True)
class _Collected(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@login_not_required
@non_atomic_requests
@never_cache
@require_safe
def metrics_view(request: HttpRequest) -> HttpResponse:
    """Serve the metrics to requests with METRICS_TOKEN, and to users who may view jobs."""
    if not (_has_token(request) or can_view(request)):
        advice = "Send BACKGROUND['METRICS_TOKEN'] as a bearer token, or log in as a user who may view jobs.\n"
        return HttpResponse(advice, status=403, content_type="text/plain")
    metrics = BackgroundCollector().collect()
    if metrics == [_up(False)]:
        # Only the queue's metrics are served here, so Prometheus's own `up` can report the outage.
        return HttpResponse("The queue cannot be read. The log says why.\n", status=503, content_type="text/plain")
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return HttpResponse(encode(_Collected(metrics)), content_type=content_type)


def _has_token(request: HttpRequest) -> bool:
    # A token that was read from a file may end in a newline.
    token = (get_settings().metrics_token or "").strip()
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return bool(token) and scheme.lower() == "bearer" and constant_time_compare(given.strip(), token)


def _up(is_up: bool) -> Metric:
    return GaugeMetricFamily("background_up", "1 if the queue can be read.", value=is_up)


def _read_queue() -> Iterator[Metric]:
    yield from _attempts(control.worker_task_stats())
    states = control.counts(COUNT_CAP)
    yield _gauge("jobs", "Stored jobs in each state.", "state", {str(state): n for state, n in states.items()})
    yield from _queues(control.queues(COUNT_CAP))
    yield from _workers(control.workers(WORKER_TIMEOUT, max_jobs=0))
    yield from _warnings(control.diagnose(control.Severity.WARNING))
    yield _gauge("task_failing", "1 while the task keeps failing.", "task", dict.fromkeys(control.failing_tasks(), 1))


def _attempts(stats: Mapping[tuple[int, str], control.Stats]) -> Iterator[Metric]:
    labels = ["worker", "task"]
    counters = {
        name: CounterMetricFamily(f"background_{name}", description, labels=labels)
        for name, description in _COUNTERS.items()
    }
    active = GaugeMetricFamily("background_active_jobs", "Jobs that are running.", labels=labels)
    durations = HistogramMetricFamily("background_duration_seconds", "How long attempts ran.", labels=labels)
    for (worker, task), each in stats.items():
        values = [str(worker), task]
        for name, counter in counters.items():
            counter.add_metric(values, getattr(each, name))
        active.add_metric(values, each.active)
        buckets = [("+Inf" if math.isinf(bound) else str(float(bound)), runs) for bound, runs in each.durations]
        durations.add_metric(values, buckets, each.seconds)
    yield from (*counters.values(), active, durations)


def _queues(queues: list[control.Queue]) -> Iterator[Metric]:
    yield _gauge("queue_depth", "Jobs that are ready to start.", "queue", {each.name: each.depth for each in queues})
    held = {each.name: each.held for each in queues}
    yield _gauge("queue_held", "Jobs that are due, and wait for room under a limit.", "queue", held)
    ages = {each.name: each.age or 0 for each in queues}
    yield _gauge("queue_wait_seconds", "How long the oldest due job has waited.", "queue", ages)
    yield _gauge("queue_paused", "1 if the queue is paused.", "queue", {each.name: each.paused for each in queues})


def _workers(workers: list[control.Worker]) -> Iterator[Metric]:
    # Leave out workers that were removed or replaced, or they would be reported as down forever.
    expected = [each for each in workers if each.alive or each.missing]
    up = {str(each.number): each.condition is control.Condition.RUNNING for each in expected}
    yield _gauge("worker_up", "1 if the worker is running and responds.", "worker", up)
    memory = {str(each.number): each.memory for each in expected if each.memory is not None}
    yield _gauge("worker_memory_bytes", "The worker's resident memory.", "worker", memory)


def _warnings(findings: list[control.Finding]) -> Iterator[Metric]:
    kinds = {str(each.kind): 1 for each in findings if each.severity is control.Severity.WARNING}
    yield _gauge("warning", "1 while there is a warning of this kind.", "kind", kinds)


def _gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"background_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], float(value))
    return gauge
