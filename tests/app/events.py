"""How jobs in other processes tell a test what they are doing, and how it lets them go on. See `harness.Project`."""

import asyncio
import json
import os
import time
from pathlib import Path

from django.conf import settings


def record(event, **details):
    line = json.dumps({"event": event, "pid": os.getpid(), "at": time.time(), **details})
    with Path(settings.BASE_DIR, "events").open("a") as file:
        file.write(line + "\n")


def is_released(name):
    return Path(settings.BASE_DIR, f"released-{name}").exists()


def block(name):
    while not is_released(name):
        time.sleep(0.01)


async def ablock(name):
    while not is_released(name):
        await asyncio.sleep(0.01)
