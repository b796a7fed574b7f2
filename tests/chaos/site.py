"""A throw-away project on either store."""

import io
import tempfile
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings

from django_async_background.store.sqlite import SqliteStore
from tests.harness import Project
from tests.postgres_server import shared_server


@contextmanager
def site(kind, main="sqlite", **background):
    """The project and its store. Its processes' output is shown only if something goes wrong."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="background-chaos-")))
        project = Project(folder, SimpleNamespace())
        project.starts_warm = False
        if main == "postgres":
            project.databases["default"] = stack.enter_context(shared_server().database())
        if kind == "postgres":
            database = project.databases["queue"] = stack.enter_context(shared_server().database())
            from django_async_background.store.postgres import PostgresStore

            if not settings.configured:  # Django's backend reads them to say how to connect.
                settings.configure()
            del project.background["PATH"]
            store, background = PostgresStore(database), {**background, "DATABASE": "queue"}
        else:
            store = SqliteStore(project.path)
        project.configure(**background)
        stack.enter_context(closing(store))
        try:
            yield project, store
        except BaseException:
            project.close()
            raise
        with redirect_stdout(io.StringIO()):
            project.close()
