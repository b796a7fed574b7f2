import os

from django.http import HttpResponse

from tests.app import tasks


async def ping(request):
    return HttpResponse(str(os.getpid()))


def enqueue(request):
    return HttpResponse(tasks.echo.enqueue(os.getpid()).id)


async def aenqueue(request):
    return HttpResponse((await tasks.aecho.aenqueue(os.getpid())).id)


def count(request):
    return HttpResponse(str(tasks.increment.call()))
