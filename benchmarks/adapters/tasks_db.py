from django.tasks import task
from django_tasks_db.models import DBTaskResult

from ..project import work

WORKER = ["-m", "django", "db_worker", "--no-startup-delay"]


@task
def noop():
    return work.noop()


@task
async def anoop():
    return work.noop()


@task
def stamp():
    return work.stamp()


@task
def spin(seconds):
    return work.spin(seconds)


def enqueue(task, *args):
    return task.enqueue(*args)


def aenqueue(task):
    return task.aenqueue()


def has_finished(count):
    return not DBTaskResult.objects.ready().exists() and DBTaskResult.objects.successful().count() >= count
