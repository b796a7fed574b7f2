from django_async_background import task


@task
def greet(name="world"):
    return f"Hello, {name}"


@task(queue_name="mail", max_attempts=2, backoff=3600, timeout=30)
def send(address, password=None, **extra):
    pass


@task(max_running=1)
def export():
    pass
