"""Marks that show which worker's job started a process, and killing the processes by their mark.

A session, a process group and a parent can all be left, but a mark is inherited for good. On Linux
it is the soft limit on file locks, which the kernel no longer enforces, and which survives `exec`
and an emptied environment. An environment variable serves where that limit cannot.

A guardian runs this file as a script, so it imports nothing from the package.
"""

import logging
import os
import resource
import sys
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Self

import psutil

logger = logging.getLogger(__name__)

VARIABLE = "_BACKGROUND_STARTED_BY"

_RLIMIT_LOCKS = 10
_PID_BITS, _WORKER_BITS, _NAMESPACE_BITS = 22, 27, 13
_LONGEST_WAIT = 5.0


class Mark(NamedTuple):
    """Who started a process."""

    worker: int  # from `worker_key`
    owner: int  # the pid of the worker or the child that ran the job

    def encode(self) -> int:
        """The mark as one number, which is valid only in this pid namespace."""
        return (_namespace() << _WORKER_BITS | self.worker) << _PID_BITS | self.owner

    @classmethod
    def decode(cls, number: int) -> Self | None:
        """The mark, or None if the number is not a mark from this pid namespace."""
        rest, owner = divmod(number, 1 << _PID_BITS)
        namespace, worker = divmod(rest, 1 << _WORKER_BITS)
        return cls(worker, owner) if namespace == _namespace() else None


def worker_key(queue: str, session: int) -> int:
    """A number for this worker's session on this queue, which any process on the host can work out."""
    return (zlib.crc32(os.fsencode(queue)) + session) % (1 << _WORKER_BITS)


def set_mark(pid: int, mark: Mark | None) -> bool:
    """Mark a process and all that it starts from now on. Returns whether the system allowed it."""
    if sys.platform == "linux":
        limits = (mark.encode() if mark else resource.RLIM_INFINITY, resource.RLIM_INFINITY)
        with suppress(OSError, ValueError, OverflowError):
            resource.prlimit(pid, _RLIMIT_LOCKS, limits)
            return resource.prlimit(pid, _RLIMIT_LOCKS) == limits
    return False


def find(matches: Callable[[Mark], bool]) -> list[psutil.Process]:
    """The running processes that have a matching mark. An owner never matches its own mark."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            mark = _read_mark(pid)
            if mark and pid not in (mark.owner, os.getpid()) and matches(mark) and _is_running(pid):
                found.append(psutil.Process(pid))
    return found


def kill(matches: Callable[[Mark], bool]) -> None:
    """Kill the processes that have a matching mark, and wait until they have ended."""
    deadline = time.monotonic() + _LONGEST_WAIT
    killed: set[psutil.Process] = set()
    # Search again after each round, because a process may have started another just in time.
    while found := {*find(matches), *(each for each in killed if each.is_running() and _is_running(each.pid))}:
        if time.monotonic() > deadline:
            # A process that is stuck in the kernel will run none of its own code again.
            logger.warning("Processes that a job started have not ended: %s", sorted(each.pid for each in found))
            break
        killed = _with_descendants(found)
        kill_all(killed)
        time.sleep(0.005)


def kill_all(processes: Collection[psutil.Process]) -> None:
    """Kill these processes, and do not wait."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_started_by(owners: Collection[int]) -> None:
    """Kill what jobs have started in the workers or children that have these pids."""
    kill(lambda mark: mark.owner in owners)


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Add the descendants, since one that has only the variable's mark can lose it."""
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
    family = list(processes)
    for process in family:
        family += children.pop(process.pid, ())
    return {process for process in family if process.pid != os.getpid()}


def _read_mark(pid: int) -> Mark | None:
    text = ""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            if mark := Mark.decode(resource.prlimit(pid, _RLIMIT_LOCKS)[0]):
                return mark
        # This is several times faster than psutil, and a recovery waits for it.
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            _, _, rest = (b"\0" + file.read()).partition(f"\0{VARIABLE}=".encode())
            text = rest.partition(b"\0")[0].decode(errors="replace")
    else:
        with suppress(OSError):
            text = psutil.Process(pid).environ().get(VARIABLE, "")
    return Mark.decode(int(text)) if text.isdecimal() and len(text) < 20 else None


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # A process shows as a zombie once its first thread has ended, even if others still run.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


@cache
def _namespace() -> int:
    """Tells a container's pids from its host's. The top bit keeps ordinary limits from matching."""
    inode = 0
    with suppress(OSError):
        inode = os.stat("/proc/self/ns/pid").st_ino
    return 1 << _NAMESPACE_BITS | inode % (1 << _NAMESPACE_BITS)


def _clean_up_after(ended: Mark) -> None:
    """Kill what a worker and its children have left, but nothing of the worker's successor."""
    # The worker's pipe closes just before it ends, and its children end just after it.
    for pause in (0, 0.1, 1):
        time.sleep(pause)
        kill(lambda mark: mark.worker == ended.worker and not _is_running(mark.owner))
        if not find(lambda mark: mark.worker == ended.worker):
            return


if __name__ == "__main__":
    _clean_up_after(Mark(*map(int, sys.argv[1:])))
