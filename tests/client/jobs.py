from functools import wraps
from importlib import import_module

from django_async_background import task
from django_async_background.compat.tasks import Task

djangos_task = import_module(Task.__module__).task


@task
def anything(*args, **kwargs):
    return [args, kwargs]


@task(priority=5, queue_name="mail", max_attempts=4)
def mail(to, subject="Hello"):
    pass


@task(unique=True)
def rebuild(account_id, full=False):
    return account_id


@task(unique=True)
def relay(target, /, *args, **kwargs):
    pass


def takes_a_tenant(function):
    @wraps(function)
    def wrapper(model, tenant):
        return function(model)

    return wrapper


@task(unique=True)
@takes_a_tenant
def reindex(model):
    pass


@task(debounce=60, unique_key="{account_id}")
def save_draft(account_id, text):
    return text


@task(max_running=1, key=lambda account_id, **_: account_id // 10)
def sync(account_id, note=""):
    pass


@task
def spawn(depth):
    if depth:
        spawn.enqueue(depth - 1)
    return depth


@djangos_task(priority=3)
def stock(value):
    return value


def plain(first, second=2):
    return [first, second]
