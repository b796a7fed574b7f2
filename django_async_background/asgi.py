"""A worker inside the web server, on its event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextvars import Context
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured

from .client.backend import load_configuration
from .config.settings import get_settings
from .config.workers import parse_number
from .process.server_signals import on_stop_signal
from .registry.registry import get_registry
from .store.selection import get_store
from .worker import console

if TYPE_CHECKING:
    from .worker.worker import Worker

logger = logging.getLogger(__name__)

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Any, Any, Any], Awaitable[None]]

_RESTART_PAUSE = 1.0


def with_background(application: Application, *, workers: Iterable[int] | None = None) -> Application:
    """Wrap an ASGI application, so that each server process also runs a worker.

    A process takes the first free number in `workers`, which defaults to the configured workers.
    If every number is taken, the process stands by until one is free.
    """
    embedded = _Embedded(None if workers is None else [parse_number(number) for number in workers])

    async def application_with_background(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _lifespan(embedded, _InnerLifespan(application, scope), receive, send)
            return
        if embedded.task is None:
            logger.warning("This server sends no lifespan events. The worker starts now, and cannot drain at shutdown.")
            embedded.start(keep_trying=True)
        await application(scope, receive, send)

    return application_with_background


class _Embedded:
    """Keeps one worker running on the server's loop."""

    def __init__(self, numbers: list[int] | None) -> None:
        self.task: asyncio.Task[None] | None = None
        self._numbers = numbers
        self._worker: Worker | None = None
        self._stopping = False

    def start(self, *, keep_trying: bool = False) -> "asyncio.Future[None]":
        """Return a future that is done once the worker has a session or stands by.

        A failure before then is final and is set on the future, unless `keep_trying` is true.
        """
        started = asyncio.get_running_loop().create_future()
        self._stopping = False
        if keep_trying:
            started.set_result(None)
        self.task = asyncio.create_task(self._keep_running(started), context=Context())
        # A server sends the lifespan's shutdown only after its last request has ended.
        on_stop_signal(self._begin_stopping)
        return started

    def _begin_stopping(self) -> None:
        """Stop claiming, and start the grace period. Safe from a signal handler."""
        self._stopping = True
        if self._worker:
            self._worker.stop()

    async def stop(self) -> None:
        self._begin_stopping()
        if self._worker and self.task:
            from .worker.shutdown import longest_stop

            await asyncio.wait([self.task], timeout=longest_stop())
        if self.task:
            self.task.cancel()

    async def _keep_running(self, started: "asyncio.Future[None]") -> None:
        def on_started(identity: object) -> None:
            if not started.done():
                started.set_result(None)

        console.show()
        while not self._stopping:
            try:
                await load_configuration()
                get_store()  # Raises a clear error on Windows, before the Unix-only import.
                from .process.spawn import spawn
                from .supervisor.preload import preload
                from .worker.host import Host
                from .worker.worker import Worker

                if not started.done() and (problems := get_registry().problems):
                    raise ImproperlyConfigured("\n".join(map(str, problems)))
                if self._worker is None:
                    await asyncio.to_thread(preload, spawn)
                workers_config = get_settings().workers.with_flags()
                chosen = workers_config.chosen
                configured = workers_config.candidates(chosen) if chosen else workers_config.numbers
                numbers = self._numbers or configured
                self._worker = Worker(workers_config, numbers, Host(say=logger.info, started=on_started))
                if not self._stopping:
                    await self._worker.run()
            except Exception as error:
                if not started.done():
                    started.set_exception(error)
                    return
                logger.error("The worker cannot start, and will try again: %s", error)
                await asyncio.sleep(_RESTART_PAUSE * 4)
            if not self._stopping:
                await asyncio.sleep(_RESTART_PAUSE)
        on_started(None)  # A signal may have come before the worker started.


class _InnerLifespan:
    """Passes lifespan events to the wrapped application. Django's handler raises on them."""

    def __init__(self, application: Application, scope: Message) -> None:
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._replies: asyncio.Queue[Message | None] = asyncio.Queue()
        self._application, self._scope = application, scope
        self._task: asyncio.Task[None] | None = None

    async def failure_at(self, event: Message) -> Message | None:
        """Send the event to the application, and return its reply if that reports a failure."""
        self._events.put_nowait(event)
        self._task = self._task or asyncio.create_task(self._run())
        if self._task.done() and self._replies.empty():
            return None
        reply = await self._replies.get()
        return reply if reply and reply["type"].endswith(".failed") else None

    async def _run(self) -> None:
        try:
            await self._application(self._scope, self._events.get, self._replies.put)
        except Exception:
            # An application that raises before it reads an event does not support lifespan.
            has_read_event = self._events.empty()
            logger.log(logging.ERROR if has_read_event else logging.DEBUG, "Lifespan raised.", exc_info=True)
        finally:
            self._replies.put_nowait(None)


async def _lifespan(embedded: _Embedded, inner: _InnerLifespan, receive: Receive, send: Send) -> None:
    """Run jobs only while the application is started, as they may use its resources."""
    if failure := await inner.failure_at(await receive()):
        await send(failure)
        return
    try:
        await embedded.start()
    except Exception as error:
        await inner.failure_at({"type": "lifespan.shutdown"})
        await send({"type": "lifespan.startup.failed", "message": f"The background worker cannot start: {error}"})
        return
    await send({"type": "lifespan.startup.complete"})
    shutdown = await receive()
    await embedded.stop()
    await send(await inner.failure_at(shutdown) or {"type": "lifespan.shutdown.complete"})
