"""Tasks that use django-async-background's options."""

import asyncio
import time

from django.db.models import F

from django_async_background import task

from . import work
from .models import Order


@task
def echo(payload: object) -> int:
    return work.noop()


@task
async def nap(seconds: float) -> None:
    await asyncio.sleep(seconds)


@task
def read_order() -> int:
    work.noop()
    return Order.objects.get().total


@task
async def aread_order() -> int:
    work.noop()
    return (await Order.objects.aget()).total


@task
def write_order() -> int:
    work.noop()
    return Order.objects.update(total=F("total") + 1)


@task(takes_context=True, max_attempts=2, backoff=0, retry_on=ConnectionError)
def fail_once(context) -> int:
    work.noop()
    if context.attempt == 1:
        raise ConnectionError("The first attempt fails.")
    return 1


@task(unique=True)
def unique(number: int) -> int:
    return work.noop()


@task(debounce=0.01)
def debounced(number: int) -> int:
    return work.noop()


@task(max_running=4)
def four_at_once() -> int:
    return work.noop()


@task(max_running=1, key="{account}")
def one_per_account(account: int) -> int:
    return work.noop()


@task(rate="1000000/s")
def rated() -> int:
    return work.noop()


@task(rate="1/1d")
def daily() -> None:
    """All but the first of these are held."""


@task(timeout=60)
def timed() -> int:
    return work.noop()


@task(timeout=60)
async def atimed() -> int:
    return work.noop()


@task(process=True)
def noop_in_process() -> int:
    return work.noop()


@task(process=True)
def spin_in_process(seconds: float) -> int:
    return work.spin(seconds)


@task
def named(number: int) -> int:
    return work.noop()


@task
def tick() -> float:
    return time.time()
