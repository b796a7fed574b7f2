"""Where a process that the supervisor or a worker started begins."""

import asyncio
import logging
import os
import signal
import socket
from typing import NoReturn

from django.core.exceptions import ImproperlyConfigured
from setproctitle import setproctitle

from ..config.queue import get_store
from ..config.settings import get_settings
from ..exceptions import QueueError
from ..forks import private
from . import link, logs, processes
from .child import ChildLoop
from .departure import Exit
from .exits import leave
from .processes import Role
from .worker import Host, Worker

logger = logging.getLogger(__name__)


def play(role: Role) -> NoReturn:
    code = Exit.FAILED
    try:
        for descriptor in role.descriptors:
            os.set_inheritable(descriptor, False)
        processes.die_with(role.descriptors[0])
        logs.show_on_console(role.details.get("verbosity", 1))
        if role.kind == "child":
            ChildLoop(role).serve()
            code = Exit.STOPPED
        else:
            code = _be_worker(role)
    except BaseException:
        logger.exception("The %s process has failed.", role.kind)
    finally:
        leave(code)


def _be_worker(role: Role) -> Exit:
    details, supervisor = role.details, private(socket.socket(fileno=role.descriptors[1]))

    def seated(number: int | None) -> None:
        setproctitle(f"runbackground: worker {number or 'on standby'}")
        link.send(supervisor, link.SEATED, number)

    host = Host(
        say=lambda text: print(f"{text}\n" * bool(details["verbosity"]), end="", flush=True),
        launch=lambda child: link.send(supervisor, link.CHILD, child.details, child.descriptors),
        replaceable=True,
        seated=seated,
        heartbeat=lambda: link.send(supervisor, link.BEAT),
        ended=leave,
    )
    try:
        fleet = get_settings().workers.with_flags(**details["flags"])
        numbers = fleet.candidates(details["number"], burst=details["burst"])
        if details["predecessor"]:
            get_store().bury(*details["predecessor"])
        worker = Worker(fleet, numbers, host, burst=details["burst"], starting=details["starting"])
        for number in processes.STOP_SIGNALS:
            # A repeat changes nothing: systemd signals this process too, and then so does the supervisor.
            signal.signal(number, lambda *_: worker.stop())
        return asyncio.run(_run_woken_by_signals(worker))
    except (QueueError, ImproperlyConfigured) as error:
        link.send(supervisor, link.FAILED, str(error))
        return Exit.FAILED


async def _run_woken_by_signals(worker: Worker) -> Exit:
    # The kernel may give a signal to any thread. Any handler on the loop makes that wake the main one.
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: None)
    return await worker.run()
