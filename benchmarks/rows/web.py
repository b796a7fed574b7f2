"""In front of visitors."""

from ..plan import Case, Row
from ..systems import HUEY_REDIS, HUEY_SQLITE, OURS
from .peers import cases

ROWS = [
    *(
        Row(
            server,
            f"What one enqueue adds to a view under {server}, with a busy worker",
            "web:enqueue_in_view",
            cases(OURS, HUEY_SQLITE, HUEY_REDIS, server=server),
        )
        for server in ("uvicorn", "gunicorn")
    ),
    Row(
        "embedded",
        "A view's response time under uvicorn, with and without the embedded worker",
        "running:embedded",
        (
            Case(OURS, {"server": "uvicorn"}, variant="no worker"),
            Case(OURS, {"server": "embedded"}, variant="embedded, idle"),
            Case(OURS, {"server": "embedded", "busy": True}, variant="embedded, 1,000 async jobs a second"),
        ),
    ),
]
