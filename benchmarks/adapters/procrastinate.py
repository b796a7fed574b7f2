from django.db import connection
from procrastinate.contrib.django import app

from ..project import work

WORKER = ["-m", "django", "procrastinate", "worker"]


@app.task
def noop():
    return work.noop()


@app.task
async def anoop():
    return work.noop()


@app.task
def stamp():
    return work.stamp()


def enqueue(task):
    return task.defer()


def enqueue_many(task, count):
    return task.batch_defer(*[{}] * count)


def has_finished(count):
    with connection.cursor() as cursor:
        # Jobs run oldest first, so the newest is a cheap sign that counting is worth while.
        cursor.execute("SELECT status FROM procrastinate_jobs ORDER BY id DESC LIMIT 1")
        if cursor.fetchone() != ("succeeded",):
            return False
        cursor.execute("SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'")
        return cursor.fetchone()[0] >= count
