"""Jobs with steps, for real workers."""

import asyncio
import os
import signal
import time

from django_async_background import current_job, steps, task
from django_async_background.steps.exits import CHECK_INTERVAL
from tests.app.events import ablock, block, record
from tests.app.tasks import echo


@task
def fulfil(place):
    steps.run("first", record, "first", place=place)
    for item in steps.each("items", ["a", "stop", "kill", "b"]):
        record("item", place=place, item=item)
        if len(item) > 1:
            block(item)
            time.sleep(CHECK_INTERVAL)
    steps.sleep("pause", 0.05)
    parts = steps.wait("parts", steps.run("split", lambda: [echo.enqueue(place).id]))
    return [*parts, steps.receive("review", timeout="1h")]


@task
async def afulfil(place):
    await steps.arun("first", record, "first", place=place)
    async for item in steps.aeach("items", ["a", "stop", "kill", "b"]):
        record("item", place=place, item=item)
        if len(item) > 1:
            await ablock(item)
            await asyncio.sleep(CHECK_INTERVAL)
    await steps.asleep("pause", 0.05)
    parts = await steps.await_jobs("parts", await steps.arun("split", lambda: [echo.enqueue(place).id]))
    return [*parts, await steps.areceive("review")]


@task
def endless(place):
    for item in steps.each("items", range(10**9)):
        if item == 0:
            record("looping", place=place)
        time.sleep(0.001)


@task
async def aendless(place):
    async for item in steps.aeach("items", range(10**9)):
        if item == 0:
            record("looping", place=place)
        await asyncio.sleep(0.001)


@task(process=True)
def dies_after_each_step(times):
    for number in range(times):
        steps.run("work", record, "work", number=number)
        if current_job().attempt == number + 1:
            os.kill(os.getpid(), signal.SIGKILL)


@task
def listen():
    return steps.receive("go")
