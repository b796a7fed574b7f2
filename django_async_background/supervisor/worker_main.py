"""A worker's process under a supervisor: it runs the worker, and reports to the supervisor."""

import asyncio
import signal
import socket
from typing import NoReturn

from django.core.exceptions import ImproperlyConfigured
from setproctitle import setproctitle

from ..config.settings import get_settings
from ..exceptions import QueueError
from ..process import spawn
from ..process.descriptors import private
from ..process.exits import exit_after_time_limit, exit_cleanly, exit_now
from ..process.fork_signals import default_signals_in_forks
from ..process.spawn import Role
from ..store.selection import get_store
from ..worker import logs
from ..worker.host import Host, Identity
from ..worker.runners.child import Launch
from ..worker.shutdown import Exit
from ..worker.worker import Worker
from . import channel, fork_server
from .preload import broken, preload


def serve(role: Role, launch: Launch) -> Exit:
    """Run the worker to its end. `launch` starts the child that tries the imports."""
    details = role.details
    supervisor = private(socket.socket(fileno=role.descriptors[1]))

    def say(text: str) -> None:
        if details["verbosity"]:
            # One write, so that the lines of several workers do not mix.
            print(f"{text}\n", end="", flush=True)

    def started(identity: Identity | None) -> None:
        setproctitle(f"runbackground: worker {identity.number if identity else 'on standby'}")
        channel.send(supervisor, channel.STARTED, identity)

    def finishing() -> None:
        setproctitle(f"runbackground: worker {logs.worker_number()} finishing")
        channel.send(supervisor, channel.FINISHING)

    host = Host(
        say=say,
        launch=lambda child: channel.send(supervisor, channel.CHILD, child.details, child.descriptors),
        replaceable=True,
        owns_process=True,
        started=started,
        finishing=finishing,
        heartbeat=lambda: channel.send_heartbeat(supervisor),
        ended=exit_after_time_limit,  # The main thread exits sooner, unless the loop is blocked.
        ended_with_running_jobs=lambda reason: exit_with_running_jobs(reason, reason),
    )
    try:
        workers_config = get_settings().workers.with_flags(**details["flags"])
        numbers = workers_config.candidates(details["number"], burst=details["burst"])
        if details["predecessor"]:
            get_store().mark_dead(*details["predecessor"])
        if not details.get(fork_server.PRELOADED):
            preload(launch)
        for name in broken:
            channel.send(supervisor, channel.BROKEN, name)
        replaces = details["replaces"] and Identity(*details["replaces"])
        worker = Worker(
            workers_config, numbers, host, burst=details["burst"], starting=details["starting"], replaces=replaces
        )
        for number in spawn.STOP_SIGNALS:
            # A second signal changes nothing, because systemd and the supervisor may each send one.
            signal.signal(number, lambda *_: worker.stop())
        # The loop is not closed, because closing would wait for whatever the jobs have left on it.
        with default_signals_in_forks(signal.SIGHUP):
            return asyncio.Runner().run(_run_supervised(worker, supervisor))
    except (QueueError, ImproperlyConfigured) as error:
        channel.send(supervisor, channel.FAILED, str(error))
        return Exit.FAILED


def exit_with_running_jobs(reason: Exit, code: int) -> NoReturn:
    """End a worker's process, because nothing else can stop its jobs."""
    if reason is Exit.FAILED:
        exit_after_time_limit(code)  # A job may hold the lock of a log handler.
        exit_now(code)  # The session may be lost, and another worker may be about to run the jobs.
    exit_cleanly(code, jobs_are_running=True)


async def _run_supervised(worker: Worker, supervisor: socket.socket) -> Exit:
    loop = asyncio.get_running_loop()

    def finish() -> None:
        loop.remove_reader(supervisor)
        worker.finish()

    loop.add_reader(supervisor, finish)  # The supervisor sends only `channel.FINISH`.
    supervisor.setblocking(True)  # uvloop switches blocking off for what it watches.
    # The kernel may deliver a signal to any thread, but Python runs handlers on the main thread.
    # Once the loop has a handler for some signal, every signal wakes the main thread.
    loop.add_signal_handler(signal.SIGWINCH, lambda: None)
    try:
        return await worker.run()
    finally:
        # A closing loop closes its wakeup socket first, and a signal would then be written to it.
        loop.remove_signal_handler(signal.SIGWINCH)
