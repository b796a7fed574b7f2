"""What a visitor feels."""

import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

from ..plan import Figures
from ..processes import BenchmarkError, free_port, is_listening, running, wait_until
from ..project.models import Order
from . import workers
from .timing import lasting, sized, spread, timed
from .workers import adapter

VISITORS = 4
_UVICORN = "uvicorn --log-level warning --port {port}"
SERVERS = {
    "uvicorn": f"{_UVICORN} benchmarks.project.asgi:application",
    "gunicorn": "gunicorn --no-control-socket -b 127.0.0.1:{port} --threads 4 django.core.wsgi:get_wsgi_application()",
    "embedded": f"{_UVICORN} benchmarks.project.embedded:application",
}


def enqueue_in_view(server: str) -> Figures:
    """One view with and without an enqueue, in the same traffic, while a worker keeps a core busy."""
    Order.objects.create()
    with serving(server) as port, workers.warmed_up():
        for _ in range(sized(600)):
            adapter.enqueue(adapter.spin, 0.005)
        plain, enqueuing = map(spread, visit(port, ["/plain", "/enqueue"], 2))
    added = {f"added {metric}": enqueuing[metric] - plain[metric] for metric in plain}
    return {f"view {metric}": value for metric, value in plain.items()} | added


@contextmanager
def serving(server: str) -> Iterator[int]:
    port = free_port()
    with running([sys.executable, "-m", *SERVERS[server].format(port=port).split()], workers.LOG) as process:
        wait_until(lambda: is_listening(port), server, [process])
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            _get(connection, "/plain")
        yield port


def visit(port: int, paths: list[str], seconds: float) -> list[list[float]]:
    """Each path's response times. Visitors pause between requests: a saturated server would only show its queue."""
    samples: dict[str, list[float]] = {path: [] for path in paths}
    end = time.monotonic() + lasting(seconds)

    def visitor(seed: int) -> None:
        pauses = random.Random(seed)
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            for path in paths:
                _get(connection, path)
            while True:
                for path in paths:
                    time.sleep(pauses.uniform(0.005, 0.015))
                    samples[path].append(timed(partial(_get, connection, path)))
                if time.monotonic() > end:
                    return

    with ThreadPoolExecutor(VISITORS) as pool:
        list(pool.map(visitor, range(VISITORS)))
    return list(samples.values())


def _get(connection: HTTPConnection, path: str) -> None:
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    if response.status != 200:
        raise BenchmarkError(f"{path} answered {response.status}.")
