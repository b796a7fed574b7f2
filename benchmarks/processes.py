"""Child processes that cannot outlive their block, and what they consume."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class BenchmarkError(Exception):
    """A trial could not be measured."""


def exit_on_signals() -> None:
    """Leave through the `finally` blocks, which stop the children."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))


@contextmanager
def running(
    command: Sequence[object], log: Path, *, stop: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator[psutil.Popen]:
    with log.open("ab") as output:
        process = psutil.Popen(
            [str(part) for part in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # Even if this process is killed outright, the child is told to stop.
            preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            **options,
        )
    try:
        yield process
    finally:
        members = family([process])
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process.send_signal(stop)
            process.wait(5)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def family(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    members = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            members += [process, *process.children(recursive=True)]
    return members


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """From the processes' CPU clocks: the usual counters move in steps of 10 ms, more than an idle worker uses."""
    total = 0.0
    for member in family(processes):
        clock = ctypes.c_int()
        _libc.clock_getcpuclockid(member.pid, ctypes.byref(clock))
        total += time.clock_gettime(clock.value)
    return total


def pss_megabytes(processes: Sequence[psutil.Process]) -> float:
    return sum(member.memory_full_info().pss for member in family(processes)) / 2**20


def wait_until(
    condition: Callable[[], object], what: str, processes: Sequence[psutil.Popen] = (), timeout: float = 60
) -> float:
    """When the condition came true: midway between the last two looks, so that polling favours nobody."""
    start = previous = time.monotonic()
    while True:
        now = time.monotonic()
        if condition():
            return (previous + now) / 2
        if any(process.poll() is not None for process in processes):
            raise BenchmarkError(f"A process ended while waiting for {what}.")
        if now - start > timeout:
            raise BenchmarkError(f"Waited {timeout:g} s for {what}.")
        previous = now
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
