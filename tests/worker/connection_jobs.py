import asyncio
import threading
import time

from asgiref.sync import sync_to_async
from django.core.cache import caches
from django.db import connection, transaction

from django_async_background import task
from tests.app.models import Counter
from tests.worker.everywhere import sql

asql = sync_to_async(sql)
_meetings = {}
_kept = threading.local()


async def meet(name, size):
    await _meetings.setdefault(name, asyncio.Barrier(size)).wait()


@task
async def query_and_meet(number, size):
    """Needs all `size` jobs to be between two queries at once."""
    seen = []
    connection.tenant = number
    connection.execute_wrappers.append(lambda run, *args: seen.append(args[-1]["connection"].tenant) or run(*args))
    await Counter.objects.acount()
    await meet("queries", size)
    await Counter.objects.filter(value__in=[1, 2]).afirst()
    return seen


@task
async def keep_in_thread_local(number, size):
    await sync_to_async(setattr)(_kept, "tenant", number)
    await Counter.objects.acount()
    await meet("locals", size)
    return await sync_to_async(getattr)(_kept, "tenant")


@task
async def count_orm_threads():
    return sum(thread.name.startswith("background-orm") for thread in threading.enumerate())


@task
async def keep_querying():
    """Always wants a connection, until a job of `use_state` has ended."""
    while "done" not in _meetings:
        await Counter.objects.acount()
        await asyncio.sleep(0.01)


@task
async def use_state(rows):
    found = []
    for set_up, look, clean_up in rows:
        await asql(set_up)
        await asyncio.sleep(0.05)
        found.append((await asql(look))[0])
        await asql(clean_up)
        await sync_to_async(lambda: connection.close())()
    await Counter.objects.abulk_create(Counter() for _ in range(3))
    found.append(len([await asyncio.sleep(0.03) async for _ in Counter.objects.aiterator(chunk_size=1)]))
    _meetings["done"] = None
    return found


@task
async def hold_transaction():
    block = transaction.atomic()
    await sync_to_async(block.__enter__)()
    await meet("holding", 2)
    await meet("release", 2)
    await sync_to_async(block.__exit__)(None, None, None)


@task
async def attend(name):
    await meet(name, 2)


@task(timeout=1)
async def count_in_time():
    return await Counter.objects.acount()


@task(timeout=0.1)
async def slow_query():
    try:
        await asql("SELECT pg_sleep(2.5)")
    finally:
        await Counter.objects.acreate(value=9)


@task
def leave_iterator():
    Counter.objects.bulk_create(Counter() for _ in range(3))
    _kept.iterator = Counter.objects.iterator(chunk_size=1)
    next(_kept.iterator)
    return sql("SELECT pg_backend_pid()")


@task
def drop_iterator():
    with transaction.atomic():
        sql("SELECT 1")
        del _kept.iterator
        return sql("SELECT pg_backend_pid()")


@task
def set_path_on_another_thread():
    """That thread uses the pool as a web request does beside an embedded worker."""
    seen = sql("SHOW search_path")
    connection.close()
    thread = threading.Thread(target=lambda: (sql("SET search_path = acme"), connection.close()))
    thread.start()
    thread.join()
    return seen


_all_threads = threading.Barrier(8)


@task
def query_on_every_thread():
    sql("SELECT 1")
    _all_threads.wait(30)


@task
def use_playwright():
    from playwright.sync_api import sync_playwright

    if not hasattr(_kept, "playwright"):
        _kept.playwright = sync_playwright().start()
    _kept.playwright.request.new_context().dispose()
    return "used"


@task
def count():
    return Counter.objects.count()


@task
def add_row():
    sql("CREATE TABLE IF NOT EXISTS numbers (n int)")
    sql("INSERT INTO numbers VALUES (1)")
    return sql("SELECT count(*) FROM numbers")[0]


def _cache_client():
    return vars(caches["default"]).setdefault("made_at", time.monotonic_ns())


@task
def cache_client():
    return _cache_client()


@task
async def acache_client(size):
    await meet(f"cache {size}", size)
    return await sync_to_async(_cache_client)()


@task
async def leave_querying_task():
    """The asyncio task that this starts goes on querying while the job's connections are closed."""

    async def query():
        return [await Counter.objects.acount() for _ in range(10)]

    _kept.outliving = asyncio.create_task(query())
    await Counter.objects.acount()


@task
async def await_querying_task():
    return await _kept.outliving


@task
def backend():
    return sql("SELECT pg_backend_pid()")[0]


@task
async def abackend():
    return (await asql("SELECT pg_backend_pid()"))[0]
