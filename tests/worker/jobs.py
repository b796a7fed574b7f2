"""Tasks for the worker's tests, many of which misbehave on purpose."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextvars import ContextVar

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.utils import timezone, translation

from django_async_background import Fail, Retry, check_cancelled, progress, task
from tests.app.events import ablock, block, is_released, record
from tests.app.models import Counter

left_behind = ContextVar("left_behind", default=None)


def not_a_task():
    record("ran")


@task
def where():
    return {"pid": os.getpid(), "loop": asyncio._get_running_loop() is not None, "thread": threading.get_ident()}


@task
async def awhere():
    return {"pid": os.getpid(), "loop": True, "thread": threading.get_ident()}


def _read_then_change_context():
    seen = [left_behind.get(), translation.get_language(), timezone.get_current_timezone_name()]
    left_behind.set("from a job")
    translation.activate("de")
    timezone.activate("Asia/Tokyo")
    return seen


@task
def change_context():
    return _read_then_change_context()


@task
async def achange_context():
    return _read_then_change_context()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no")


ODDITIES = {
    "exit": lambda: sys.exit(3),
    "interrupt": lambda: _raise(KeyboardInterrupt()),
    "cancelled": lambda: _raise(asyncio.CancelledError()),
    "generator exit": lambda: _raise(GeneratorExit()),
    "unprintable": lambda: _raise(Unprintable()),
    "surrogate": lambda: _raise(ValueError("\ud800 \0")),
    "huge error": lambda: _raise(ValueError("x" * 5_000_000)),
    "nested class": lambda: _raise(Counter.DoesNotExist()),
    "object": object,
    "huge result": lambda: "x" * 5_000_000,
}


def _raise(error):
    raise error


@task
def odd(kind):
    return ODDITIES[kind]()


@task
async def aodd(kind):
    return ODDITIES[kind]()


@task
async def exit_in_subtask():
    await asyncio.gather(aodd.acall("exit"))


@task(takes_context=True)
def postpone(context, times, delay):
    record("try")
    if context.attempt <= times:
        raise Retry(delay)


@task(max_attempts=5)
def give_up():
    raise Fail("for good")


@task(max_attempts=2, backoff=lambda failures: record("backoff", failures=failures) or 0)
def custom_backoff():
    raise ValueError


@task
def kill_own_process():
    record("killer")
    block("killer")
    os.kill(os.getpid(), signal.SIGKILL)


@task
def run_away(how):
    try:
        record("start", name=how)
        if how == "sleep":
            time.sleep(600)
        elif how == "transaction":
            with transaction.atomic():
                Counter.objects.create()
                record("in transaction")
                time.sleep(600)
        elif how == "regex":
            re.match(r"(a*)*b", "a" * 64)
        elif how == "c call":
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            ctypes.PyDLL(None).sleep(600)  # keeps the GIL
        elif how == "subprocess":
            others = [subprocess.Popen(["sleep", "600"], start_new_session=alone) for alone in (False, True)]
            record("subprocesses", pids=[each.pid for each in others])
            others[0].wait()
    finally:
        record("unwound", name=how)


@task
def start_subprocess():
    record("subprocess", child=subprocess.Popen(["sleep", "600"]).pid)
    block("job")


@task
async def resist(how):
    record("start", name=how)
    while not is_released(how):
        if how == "block":
            block(how)
        elif how == "block in subtask":
            await asyncio.gather(resist.acall("block"))
        elif how == "orm thread":
            await sync_to_async(block)(how)
        elif how == "to_thread":
            await asyncio.to_thread(block, how)
        else:
            try:
                await ablock(how)
            except asyncio.CancelledError:
                record("swallowed")


@task
def report(steps):
    for step in range(1, steps + 1):
        progress(step, steps + 1, f"step {step}")
    block("job")
    progress(steps + 1, steps + 1, "done")


@task
async def areport(steps):
    for step in range(1, steps + 1):
        progress(step, steps + 1, f"step {step}")
    await ablock("job")
    progress(steps + 1, steps + 1, "done")


@task
def cooperate():
    record("start")
    block("check")
    check_cancelled()


@task
async def slow_query():
    def query():
        Counter.objects.count()
        record("querying")
        block("query")

    await sync_to_async(query)()


@task
async def acount():
    return await Counter.objects.acount()


_in_sync_code = set()


@task
async def count_jobs_in_sync_code():
    def count():
        _in_sync_code.add(threading.get_ident())
        time.sleep(0.02)
        at_once = len(_in_sync_code)
        _in_sync_code.remove(threading.get_ident())
        return at_once

    await Counter.objects.acount()
    await asyncio.sleep(0.01)
    return await sync_to_async(count)()


@task
def query_log():
    Counter.objects.count()
    return len(connection.queries_log)


@task
def leave_transaction_open():
    transaction.atomic().__enter__()
    Counter.objects.create()


@task
def count():
    return [Counter.objects.count(), connection.in_atomic_block]


@task
def backend_pid():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@task
def log():
    logging.getLogger("shop").warning("from a job", extra={"job_id": "mine"})


@task
def grow(megabytes):
    sys.modules[__name__].ballast = b"x" * megabytes * 2**20
    return os.getpid()


@task
def setting(name):
    from django.conf import settings

    return [getattr(settings, name, None), getattr(sys, "customised", None)]


@task
def leave_orphan():
    subprocess.run("sleep 0.1 &", shell=True, check=True)
    return os.getppid()


@task
def terminate_a_fork():
    """Terminate a forked process, as `multiprocessing.Pool` does when its block ends."""
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    process.start()
    process.terminate()
    process.join()
    return process.exitcode


def _fork_and_wait(ending):
    if (pid := os.fork()) == 0:
        return {"exit": lambda: sys.exit(3), "raise": lambda: 1 / 0, "return": lambda: None}[ending]()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@task
def fork(ending):
    return _fork_and_wait(ending)


@task
async def afork(ending):
    return _fork_and_wait(ending)


@task
def take_over_the_alarm():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


@task
async def fail_to_clean_up():
    record("start")
    try:
        await ablock("job")
    except asyncio.CancelledError as error:
        raise ConnectionError from error


@task
async def afail():
    raise ValueError("boom")


@task
def command_line():
    return [os.getpid(), sys.orig_argv[1:]]


@task
def wait_for_switch_interval(seconds):
    while sys.getswitchinterval() != seconds:
        time.sleep(0.005)


_two_threads = threading.Barrier(2)


@task
def meet_on_threads():
    _two_threads.wait(30)
